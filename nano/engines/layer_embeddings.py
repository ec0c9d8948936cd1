"""Reads Gemma 4's embeddings for each layer from the weights file, a token at a time.

The table is larger than all the layers together, and a token needs one row of it. So it is never loaded.
"""

import os
from collections.abc import Sequence

import numpy as np

from nano.architectures.spec import Decoder
from nano.arrays import Array
from nano.errors import ModelError
from nano.runtime.protocol import Runtime
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.row_table import LAYER_EMBEDDINGS, unpack_rows


def table_rows(decoder: Decoder, ids: Sequence[int]) -> Array:
    """Returns the table's row for each of a step's ids, of which a negative one is no token."""
    assert decoder.layer_embeddings
    return np.where(np.less(ids, 0), decoder.layer_embeddings.picture_token, ids)


def write_layer_numbers(runtime: Runtime, decoder: Decoder) -> None:
    """Tells each layer which part of a row is its own."""
    for number in range(len(decoder.stack.layers)):
        runtime.write(f"decoder.{number}.number", [number])


class LayerEmbeddingTable:
    """Holds the weights file open, so that it can be read even if the bundle is deleted."""

    def __init__(self, bundle: Bundle, decoder: Decoder) -> None:
        assert decoder.layer_embeddings
        entry = bundle.manifest.tensors[LAYER_EMBEDDINGS]
        self._decoder = decoder
        self._width = len(decoder.stack.layers) * decoder.layer_embeddings.width
        self._offset = entry.offset
        self._row_bytes = entry.nbytes // decoder.vocab_size
        self._file = (bundle.folder / WEIGHTS).open("rb", buffering=0)
        # Verifying the bundle has just put the table in the page cache, and reading ahead would bring it back.
        os.posix_fadvise(self._file.fileno(), entry.offset, entry.nbytes, os.POSIX_FADV_DONTNEED)
        os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)

    def read(self, ids: Sequence[int]) -> Array:
        """Returns float32 [rows, layers * width]."""
        rows, places = np.unique(table_rows(self._decoder, ids), return_inverse=True)
        data = np.empty((len(rows), self._row_bytes), np.uint8)
        for row, target in zip(rows.tolist(), data, strict=True):
            if os.preadv(self._file.fileno(), [target.data], self._offset + row * self._row_bytes) != len(target):
                raise ModelError(f"{self._file.name} has been cut short while the model was running.")
        return np.asarray(unpack_rows(data, self._width)[places])

    def close(self) -> None:
        self._file.close()
