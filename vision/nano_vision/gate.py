"""Decides whether a frame is worth a model's time."""

import math

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano_vision.zones import Region, crop

_GRID = (64, 48)
"""Frames are compared on this grid. Each cell is the mean of many pixels, which takes out sensor noise."""
_MIN_CHANGE = 10.0
_NOISE_MARGIN = 7.0
_DRIFT_SECONDS = 20.0
_STILL_SECONDS = 1.0


class Gate:
    """Passes one camera's frames when `min_area` of the picture has changed, or after `max_age` seconds.

    Each frame is compared with the last that passed, so slow movement adds up until it counts. With a region, the
    picture is the region's view, so a zone gets the whole grid, and what is masked never counts.
    """

    def __init__(self, min_area: float = 0.003, max_age: float = 60.0, region: Region | None = None) -> None:
        self._region = region or Region()
        self._watched = self._watched_cells()
        self.min_area = min_area
        self.max_age = max_age
        self._reference: Array | None = None
        self._passed_at = self._seen_at = 0.0
        self._moved_at = -math.inf
        self.onset = False
        """Whether the last frame was the first change after a still spell."""

    def _watched_cells(self) -> Array:
        """Returns which cells have any of the region. The others are left out, or they would pass for calm."""
        watched = crop(self._region.coverage(_GRID[0] * 10, _GRID[1] * 10), self._region.bounds)
        return np.asarray(Image.fromarray(watched.astype(np.float32)).resize(_GRID, Image.Resampling.BOX)) > 0

    def passes(self, pixels: Array, time: float) -> bool:
        grid = Image.fromarray(self._region.view(pixels)).resize(_GRID, Image.Resampling.BOX)
        cells = np.asarray(grid, np.float32)[self._watched]
        elapsed = time - self._seen_at
        self._seen_at = time
        self.onset = False
        # A clock that has been set back must not silence the camera until it catches up.
        if self._reference is not None and 0 <= time - self._passed_at < self.max_age:
            difference = np.abs(cells - self._reference).max(axis=1)
            typical = float(np.median(difference))
            noise = min(typical, _MIN_CHANGE / 2)  # more than that is a change of scene
            changed = difference > max(_MIN_CHANGE, _NOISE_MARGIN * noise)
            if changed.sum() < self.min_area * self._watched.size and typical < _MIN_CHANGE:
                self._follow_light(self._reference, cells, elapsed)
                return False
            self.onset = time - self._moved_at > _STILL_SECONDS
            self._moved_at = time
        self._reference = cells
        self._passed_at = time
        return True

    @staticmethod
    def _follow_light(reference: Array, cells: Array, elapsed: float) -> None:
        """Adapts the reference in place: at once to the whole scene's brightness, and slowly to anything else."""
        reference *= np.median((cells + 1) / (reference + 1), axis=0)
        reference += (cells - reference) * min(max(elapsed, 0) / _DRIFT_SECONDS, 0.05)
