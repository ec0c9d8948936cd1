"""Runs the towers of a CLIP or SigLIP bundle."""

import numpy as np

from nano.architectures.spec import ClipSpec
from nano.arrays import Array, ceil_div
from nano.engines.buffers import as_in_buffer, cut_patches, whole_blocks
from nano.runtime.protocol import Runtime
from nano.weights.program import PAGE


class ClipEngine:
    """For one thread at a time. Its results are not normalized."""

    def __init__(self, spec: ClipSpec, runtime: Runtime) -> None:
        self.spec, self._runtime = spec, runtime
        count = spec.patches + 1
        order = list(range(count))
        if spec.is_siglip:  # the probe has no position, and its keys go where they are not seen
            ids, slots, seen = [0, *order[:-1]], [order[-1], *order[:-1]], spec.patches
        else:
            ids, slots, seen = order, order, count
        self._describe("image", ids, slots, [seen] * count)
        self._runtime.write("image.first_row", [0] + [-1] * spec.patches)

    def _describe(self, tower: str, ids: list[int], slots: list[int], visible: list[int]) -> None:
        tables = whole_blocks(range(ceil_div(len(ids), PAGE)))
        inputs = {"rows": [len(ids)], "outputs": [1], "ids": ids, "slots": slots, "visible": visible, "tables": tables}
        for name, values in inputs.items():
            self._runtime.write(f"{tower}.{name}", values)

    def embed_pixels(self, pixels: Array) -> Array:
        """From normalized float32 [size, size, 3]."""
        patches = np.pad(cut_patches(pixels, self.spec.patch_size), [(1, 0), (0, 0)])
        self._runtime.write("image.patches", as_in_buffer(patches))
        self._runtime.run("image")
        return self._runtime.read("image.x" if self.spec.is_siglip else "image.features", 0, self.spec.dimensions)

    def embed_tokens(self, tokens: list[int]) -> Array:
        """The last token stands for the text. Only SigLIP's tokens see those that follow them."""
        order = list(range(len(tokens)))
        self._describe("text", tokens, order, [len(tokens) if self.spec.is_siglip else row + 1 for row in order])
        self._runtime.write("text.selected", order[-1:])
        self._runtime.run("text")
        return self._runtime.read("text.features", 0, self.spec.dimensions)

    def close(self) -> None:
        self._runtime.close()
