"""Rounds weights to 8-bit levels that are small enough for AVX2 to add up a whole group's products in 16 bits.

AVX2 adds the products of inputs 0 and 1 of every four into one 16-bit lane, and those of 2 and 3 into another. If the
weights that meet in a lane have a Euclidean norm of at most 181, and so have the activations, then their sum is below
181 ** 2 < 2 ** 15 by the Cauchy-Schwarz inequality. The rounding error is about 1.4 times that of plain 8 bits.
To every other target these are ordinary 8-bit weights.
"""

import numpy as np

from nano.arrays import Array
from nano.weights.layout import MatrixFormat, unpack
from nano.weights.quantize import GROUP, Quantized, round_with_scales

LARGEST_NORM = 181
NORM_BEFORE_ROUNDING = LARGEST_NORM - 2.1
"""Rounding a lane's 16 values adds at most 2 to their norm."""
_LARGEST_PAIR = 128
"""The most that two neighbours of one sign add up to. Their products with 255 must fit in 16 bits too."""
_ROWS_AT_ONCE = 256


def _norms_and_pairs(matrix: Array) -> tuple[Array, Array]:
    """Returns for each group the larger of its two lanes' norms, and the largest magnitude in or of a pair."""
    by_place = np.ascontiguousarray(matrix.reshape(-1, GROUP).T, np.float32)  # numpy reduces a first axis quickest
    first, second = by_place[0::2], by_place[1::2]
    squares = (first * first + second * second).reshape(GROUP // 4, 2, -1).sum(0)
    pairs = np.maximum(np.abs(first + second).max(0), np.abs(by_place).max(0))
    return np.sqrt(squares.max(0)).reshape(len(matrix), -1), pairs.reshape(len(matrix), -1)


def round_bounded(weights: Array) -> Quantized:
    norms, pairs = _norms_and_pairs(weights)
    exact = np.maximum(norms / NORM_BEFORE_ROUNDING, pairs / (_LARGEST_PAIR - 1))
    scales = exact.astype(np.float16)
    scales = np.where(scales < exact, np.nextafter(scales, np.float16(np.inf)), scales)
    return round_with_scales(weights, scales, -127, 127)


def is_bounded(data: Array, form: MatrixFormat) -> bool:
    """Whether a packed 8-bit matrix is within the bounds that `round_bounded` keeps to."""
    for first in range(0, form.rows, _ROWS_AT_ONCE):
        rows = np.arange(first, min(first + _ROWS_AT_ONCE, form.rows))
        norms, pairs = _norms_and_pairs(unpack(data, form, rows).levels)
        if norms.max() > LARGEST_NORM or pairs.max() > _LARGEST_PAIR:
            return False
    return not form.zero_points
