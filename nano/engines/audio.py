"""Runs a compiled audio encoder, which leaves the keys and values that the decoder's cross-attention reads."""

import numpy as np

from nano.architectures.spec import AudioEncoder
from nano.arrays import Array
from nano.engines.buffers import as_in_buffer, page_table, read_activation, write_inputs
from nano.runtime.protocol import Runtime
from nano.weights.program import MAX_ROWS


class AudioEncoderRunner:
    """Runs the encoder on one sound at a time. All of the decoder's steps attend to the latest one."""

    def __init__(self, encoder: AudioEncoder, runtime: Runtime) -> None:
        self._encoder = encoder
        self._runtime = runtime
        self._rows = 0

    def encode(self, features: Array) -> None:
        """Runs the encoder on float32 [mel bins, frames]. The decoder's cached rows are void afterwards."""
        name = self._encoder.name
        frames = features.shape[1]
        self._rows = rows = frames // self._encoder.stride
        write_inputs(
            self._runtime,
            name,
            frames=[frames],
            rows=[rows],
            slots=np.arange(rows),
            visible=np.full(rows, rows),
            tables=page_table(rows),
            features=as_in_buffer(features.T),
        )
        write_inputs(self._runtime, "decoder", cross_visible=np.full(MAX_ROWS, rows))
        self._runtime.run(name)

    def read_hidden_state(self) -> Array:
        """Returns the latest sound's rows, before the final norm."""
        return read_activation(self._runtime, f"{self._encoder.name}.x", self._rows, self._encoder.stack.width)
