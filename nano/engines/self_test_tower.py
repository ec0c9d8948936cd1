"""A vision tower's part of the self-test."""

import numpy as np

from nano.architectures.spec import VisionTower
from nano.arrays import Array
from nano.engines.compiled import CompiledEngine
from nano.engines.self_test_decoder import Outputs
from nano.engines.towers import TowerRunner

_ROW_RANGES = (8, 32)
"""The row counts at which the GPU changes to another kernel for a matrix product."""


def _pixels(size: int) -> Array:
    y, x, channel = np.indices((size, size, 3))
    return np.asarray(np.sin(x / (11 + 5 * channel)) * np.cos(y / 17 + channel), np.float32)


def _tile_rows(engine: CompiledEngine, tower: VisionTower, side: int) -> Array:
    engine.encode_tile(_pixels(side))
    rows = engine.read_tile()
    if tower.feeds_decoder:  # a step gets its rows by way of the media store
        engine.store_tile(range(len(rows)))
        rows = engine.read_media(range(len(rows)))
    return rows[:, : tower.head.out_width * (1 + len(tower.taps))]  # without the coordinate fields


def _small_sides(tower: VisionTower, largest: int) -> list[int]:
    """Returns the sides of the small tiles that bring in the kernels for few rows, in the layers or in the head."""
    if tower.position_rule == "fixed":
        return []
    sides: dict[tuple[str, int], int] = {}
    for cells in (3, 2, 1):  # Each cell of merged patches is one row for the head.
        for part, rows in {"layers": (cells * tower.merge) ** 2, "head": cells**2}.items():
            if rows <= _ROW_RANGES[-1]:
                sides[part, min(end for end in _ROW_RANGES if rows <= end)] = cells * tower.merge * tower.patch_size
    return sorted({side for side in sides.values() if side < largest})


def tower_outputs(engine: CompiledEngine, tower: VisionTower) -> Outputs:
    side = tower.image_size
    if tower.view not in ("square", "padded", "tiles"):
        side = min(side, 8 * tower.patch_size * tower.merge)
    name = f"the {tower.name} tower"
    if tower.detects:  # Each output is checked apart, or the few values of the boxes would be lost among the rest.
        engine.encode_tile(_pixels(side))
        predictions = engine.runner(TowerRunner).read_predictions()._asdict()
        return {f"{name}'s output of {part.replace('_', ' ')}": values.T for part, values in predictions.items()}
    sides = {name: side} | {f"{name} at {small} pixels": small for small in _small_sides(tower, side)}
    return {name: _tile_rows(engine, tower, side) for name, side in sides.items()}
