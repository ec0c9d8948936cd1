"""Rounds to 4 bits, searching for each group's scale that best preserves the matrix's outputs."""

import numpy as np

from nano.arrays import Array
from nano.weights.quantize import GROUP, Quantized, round_with_scales

_PEAK_LEVELS = (-8.0, -8.6, -9.2, -7.4, -6.8, 7.2)
"""The levels on which to try putting a group's largest weight. The first is plain rounding, and those past -8 clip."""
_VALUES_AT_ONCE = 1 << 16  # so that the many passes stay in the processor's cache


def _best_scales(weights: Array, importance: Array) -> Array:
    """Returns each group's best scale. `weights` is [GROUP, groups], so a sum over a group adds long vectors."""
    lowest = weights.min(0)
    highest = weights.max(0)
    largest = np.where(highest > -lowest, highest, lowest)
    relative = weights / np.where(largest == 0, 1, largest)
    weighted = weights * importance
    levels = np.empty_like(weights)
    best = largest / -8
    best_gain = np.zeros_like(largest)
    for peak_level in _PEAK_LEVELS:
        np.multiply(relative, peak_level, out=levels)
        np.rint(levels, out=levels)
        np.clip(levels, -8, 7, out=levels)
        overlap = np.einsum("ig,ig->g", levels, weighted)
        # For fixed levels, least squares gives the scale, and the error falls by overlap * scale.
        scale = overlap / (np.einsum("ig,ig,ig->g", levels, levels, importance) + 1e-30)
        gain = overlap * scale
        best = np.where(gain > best_gain, scale, best)
        best_gain = np.maximum(gain, best_gain)
    return np.asarray(best)


def search_4bit(weights: Array, importance: Array) -> Quantized:
    """Quantizes to 4 bits, with scales chosen to make the sum of importance[column] * error ** 2 small."""
    step = max(_VALUES_AT_ONCE // weights.shape[1], 1)
    relative_importance = importance.reshape(-1, GROUP).T / (importance.mean() + 1e-30)
    relative_importance = np.tile(relative_importance, step).astype(np.float32, order="C")
    blocks = (weights[start : start + step].reshape(-1, GROUP).T.copy() for start in range(0, len(weights), step))
    scales = np.concatenate([_best_scales(block, relative_importance[:, : block.shape[1]]) for block in blocks])
    return round_with_scales(weights, scales.reshape(len(weights), -1), -8, 7)
