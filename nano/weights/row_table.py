"""A table that stays in the weights file, and of which the host reads one row at a time.

A matrix's tiles would spread a row over 32 times as many bytes. Here a row is all in one place: its int8 levels, and
then a float16 scale for each group of 32. A table that is not rounded has float16 values instead.
"""

import numpy as np

from nano.arrays import Array
from nano.weights.quantize import GROUP, Quantized, round_8bit

LAYER_EMBEDDINGS = "decoder.layer_embeddings"
"""The name of the only such table."""


def row_bytes(width: int, rounded: bool) -> int:
    return width + 2 * (width // GROUP) if rounded else 2 * width


def pack_rows(values: Array, rounded: bool) -> Array:
    """Returns the bytes of each row."""
    if not rounded:
        return values.astype("<f2").view(np.uint8)
    quantized = round_8bit(values)
    return np.hstack([quantized.levels.view(np.uint8), quantized.scales.astype("<f2").view(np.uint8)])


def unpack_rows(data: Array, width: int) -> Array:
    """Returns float32 [rows, width], given the bytes of each row."""
    if data.shape[1] == row_bytes(width, rounded=False):
        return data.view("<f2").astype(np.float32)
    return Quantized(data[:, :width].view(np.int8), data[:, width:].view("<f2")).values()
