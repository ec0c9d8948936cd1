"""Runs the vision tower of a vision-language model."""

from collections.abc import Callable

import numpy as np

from nano.architectures.spec import VisionTower
from nano.arrays import Array, ceil_div
from nano.engines.buffers import as_in_buffer, cut_patches, read_activation, whole_blocks, write_inputs, write_rotaries
from nano.engines.coordinates import picture_fields
from nano.runtime.protocol import Runtime
from nano.weights.program import PAGE


def _stretch(table: Array, length: int) -> Array:
    """Along the first axis, linearly, keeping both ends."""
    places = np.linspace(0, len(table) - 1, length, dtype=np.float32)
    before = places.astype(int)
    share = (places - before.astype(np.float32))[:, None, None]
    return np.asarray(table[before] * (1 - share) + table[np.minimum(before + 1, len(table) - 1)] * share)


class Tower:
    def __init__(self, values: Callable[[str], Array], spec: VisionTower, text_width: int, runtime: Runtime) -> None:
        """`values` reads a whole tensor by its name, as float32."""
        self._spec, self._text_width, self._runtime = spec, text_width, runtime
        self._table = values("vision.position_embedding")[: spec.rows]
        if spec.class_embedding:
            self._table[0] += values("vision.class").ravel()
        self._grid: tuple[int, ...] = ()
        projectors = ["projector", *(f"tap{number}" for number in range(len(spec.taps)))]
        self.outputs = [f"vision.{name}.features" for name in projectors]
        """The buffers with the projected rows: those for the decoder's input, then those for each injection."""
        write_rotaries(runtime, "vision", spec.stack)

    def _describe(self, down: int, across: int) -> None:
        """Each row sees all the others. This is the same for all of a camera's frames."""
        merge, leading, table = self._spec.merge, self._spec.rows - self._spec.patches, self._table
        patches = np.arange(down * across).reshape(down // merge, merge, across // merge, merge).swapaxes(1, 2).ravel()
        self._order = np.concatenate([np.arange(leading), patches + leading])
        side = self._spec.image_size // self._spec.patch_size
        if self._spec.view == "tiles":  # a smaller tile's patches take the positions in which their corners lie
            table = table.reshape(side, side, -1)[np.ix_(*(np.arange(n) * side // n for n in (down, across)))]
            table = table.reshape(down * across, -1)
        if self._spec.view == "native":
            columns = _stretch(table.reshape(side, side, -1), down).swapaxes(0, 1)
            table = _stretch(columns, across).swapaxes(0, 1).reshape(down * across, -1)
            self._runtime.write("vision.positions", np.stack(np.divmod(patches, across), 1).ravel())
        self._position_rows, count = table[self._order].ravel(), len(self._order)
        write_inputs(
            self._runtime,
            "vision",
            rows=[count],
            outputs=[count // merge**2],
            slots=np.arange(count),
            visible=[count] * count,
            tables=whole_blocks(range(ceil_div(count, PAGE))),
        )
        self._grid = (down, across)

    def encode(self, pixels: Array) -> None:
        spec, runtime = self._spec, self._runtime
        down, across = (length // spec.patch_size for length in pixels.shape[:2])
        if self._grid != (down, across):
            self._describe(down, across)
        patches = cut_patches(pixels, spec.patch_size, spec.frames)
        patches = np.pad(patches, [(1, 0), (0, 0)]) if spec.class_embedding else patches
        runtime.write("vision.patches", as_in_buffer(patches[self._order]))
        runtime.write("vision.hidden" if spec.first_norm else "vision.x", self._position_rows)
        runtime.run("encode")

    @property
    def prompt_rows(self) -> range:
        """The rows of the output buffers that the latest tile gives to the prompt."""
        return range(self._spec.skipped_rows, len(self._order) // self._spec.merge**2)

    def fields(self) -> Array:
        """Returns the coordinate fields of the latest tile's prompt rows. Only a native view has any."""
        if self._spec.view != "native":
            return np.empty((len(self.prompt_rows), 0), np.float32)
        down, across = self._grid
        return picture_fields(down // self._spec.merge, across // self._spec.merge)

    def read_rows(self) -> Array:
        """Returns the latest tile's prompt rows: the outputs side by side, and then the coordinate fields."""
        rows = self.prompt_rows
        outputs = [read_activation(self._runtime, name, rows.stop, self._text_width) for name in self.outputs]
        return np.hstack([*(output[rows.start :] for output in outputs), self.fields()])

    def read_hidden_state(self) -> Array:
        """Returns the latest tile's last hidden state, with its patches in reading order."""
        stack = self._spec.stack
        buffer = "vision.hidden" if stack.final_norm else "vision.x"
        return read_activation(self._runtime, buffer, len(self._order), stack.width)[np.argsort(self._order)]
