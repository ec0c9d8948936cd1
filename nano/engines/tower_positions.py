"""Fits a tower's position embedding to the grid of one tile."""

import numpy as np

from nano.architectures.spec import VisionTower
from nano.arrays import Array


def _nearest(table: Array, length: int) -> Array:
    """Resamples the first axis as SmolVLM does: a patch takes the position in which its corner lies."""
    return table[np.arange(length) * len(table) // length]


def _linear(table: Array, length: int) -> Array:
    """Resamples the first axis linearly, keeping both of its ends."""
    places = np.linspace(0, len(table) - 1, length, dtype=np.float32)
    before = places.astype(int)
    share = (places - before.astype(np.float32))[:, None, None]
    return np.asarray(table[before] * (1 - share) + table[np.minimum(before + 1, len(table) - 1)] * share)


def _antialiased(table: Array, length: int) -> Array:
    """Resamples the first axis as a picture is resized: with a triangle filter, which widens when it shrinks."""
    step = len(table) / length
    distances = np.abs(np.arange(len(table)) + 0.5 - step * (np.arange(length)[:, None] + 0.5))
    weights = np.maximum(1 - distances / max(step, 1), 0).astype(np.float32)
    return np.tensordot(weights / weights.sum(1, keepdims=True), table, axes=1)


_RESAMPLERS = {"nearest": _nearest, "linear": _linear, "antialiased": _antialiased}


def position_embeddings(tower: VisionTower, table: Array, down: int, across: int) -> Array:
    """Returns the position embedding of each row of a tile with so many patches, in reading order."""
    if tower.position_rule == "fixed":
        return table
    if tower.position_rule == "by_axis":
        of_x, of_y = np.split(table, 2)
        grid = of_y[:down, None] + of_x[None, :across]
    else:
        resample = _RESAMPLERS[tower.position_rule]
        side = tower.position_side or tower.side
        grid = resample(table.reshape(side, side, -1), down)
        grid = resample(grid.swapaxes(0, 1), across).swapaxes(0, 1)
    return np.asarray(grid.reshape(down * across, -1))
