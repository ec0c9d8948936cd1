"""Runs a compiled text encoder."""

from collections.abc import Callable

import numpy as np

from nano.architectures.spec import TextEncoder
from nano.arrays import Array
from nano.engines.buffers import page_table, write_inputs
from nano.runtime.protocol import Runtime


class TextEncoderRunner:
    """Runs a text encoder on one text at a time."""

    def __init__(self, encoder: TextEncoder, read_tensor: Callable[[str], Array], runtime: Runtime) -> None:
        self._encoder = encoder
        self._runtime = runtime
        self.logit_scale = float(np.exp(read_tensor("logit_scale")[0]))
        """The factor that turns the cosine of a text's vector and a picture's into a logit."""

    def encode(self, tokens: list[int]) -> Array:
        """Returns the text's vector, not normalized. It is the projection of the last token."""
        encoder = self._encoder
        count = len(tokens)
        write_inputs(
            self._runtime,
            encoder.name,
            rows=[count],
            outputs=[1],
            ids=tokens,
            slots=np.arange(count),
            visible=np.arange(1, count + 1) if encoder.causal else [count] * count,
            tables=page_table(count),
            selected=[count - 1],
        )
        self._runtime.run(encoder.name)
        return self._runtime.read(f"{encoder.name}.features", 0, encoder.head.out_width)
