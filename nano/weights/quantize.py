"""Rounds weights to integers, with one scale per group of inputs."""

from dataclasses import dataclass

import numpy as np

from nano.arrays import Array

GROUP = 32


@dataclass(frozen=True)
class Quantized:
    """A matrix as `(levels - zeros) * scales`, the form that every layout packs and unpacks exactly."""

    levels: Array
    """The integer weights, int8 [rows, columns]: from -8 to 7 for 4 bits, and from -128 to 127 for 8."""
    scales: Array
    """Each group's scale, float16 [rows, columns / GROUP]."""
    zeros: Array | None = None
    """Each group's zero point, as int8 in the range of the levels. None stands for 0."""

    def values(self) -> Array:
        """Returns the dequantized matrix, as float32."""
        steps = self.levels.reshape(*self.scales.shape, GROUP)
        if self.zeros is not None:
            steps = steps - self.zeros.astype(np.int16)[..., None]
        return np.asarray((steps * self.scales.astype(np.float32)[..., None]).reshape(self.levels.shape))


def _groups(weights: Array) -> Array:
    return weights.reshape(len(weights), -1, GROUP)


def _levels(groups: Array, scales: Array, low: int, high: int) -> Array:
    divisor = np.where(scales == 0, np.inf, scales).astype(np.float32)
    return np.asarray(np.clip(np.rint(groups / divisor[..., None]), low, high))


def round_with_scales(weights: Array, scales: Array, low: int, high: int) -> Quantized:
    scales = scales.astype(np.float16)
    return Quantized(_levels(_groups(weights), scales, low, high).astype(np.int8).reshape(weights.shape), scales)


def round_4bit(weights: Array) -> Quantized:
    """Rounds to 16 levels. The scale's sign puts each group's largest weight on -8, as llama.cpp's Q4_0 does."""
    groups = _groups(weights)
    lowest = groups.min(-1)
    highest = groups.max(-1)
    largest = np.where(highest > -lowest, highest, lowest)
    return round_with_scales(weights, largest / -8, -8, 7)


def round_8bit(weights: Array) -> Quantized:
    return round_with_scales(weights, np.abs(_groups(weights)).max(-1) / 127, -127, 127)


def round_mlc_groups(weights: Array) -> Quantized:
    """Rounds to 15 levels as MLC's q4f16_1 does. It works in float16 as MLC does, to give exactly the same levels."""
    groups = _groups(weights.astype(np.float16))
    scales = np.abs(groups).max(-1) / np.float16(7)
    shifted = groups / np.where(scales == 0, np.float16(np.inf), scales)[..., None] + np.float16(7)
    levels = np.clip(np.rint(shifted), 0, 14) - 7
    return Quantized(levels.astype(np.int8).reshape(weights.shape), scales)


def round_mlc_rows(weights: Array) -> Quantized:
    """Rounds with one scale for a whole row, as MLC's q4f16_ft does."""
    scales = np.abs(weights).max(-1, keepdims=True) / 7
    return round_with_scales(weights, scales.repeat(weights.shape[1] // GROUP, 1), -8, 7)
