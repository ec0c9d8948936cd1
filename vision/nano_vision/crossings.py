"""Tells when a track has crossed a line. What crosses is the centre of its box."""

import numpy as np

from nano.arrays import Array
from nano_vision.motion import changes_shape
from nano_vision.zones import Box, Line, Region

_MARGIN = 0.15
"""How far past the line an object must be, as a share of its own extent across the line."""
_LEAST_MARGIN = 0.01
_COASTING_SECONDS = 0.5


def _centre(box: Box) -> Array:
    return np.array([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2])


class LineSide:
    """The side of a line that one track is on. It changes only once the track is clear of the line."""

    def __init__(self, line: Line, region: Region, box: Box) -> None:
        self._line = line
        self._region = region
        self._start = np.array(line.start)
        self._along = np.array(line.end) - self._start
        normal = np.array([-self._along[1], self._along[0]]) / np.linalg.norm(self._along)
        axis = 1 if line.directions[0] == "down" else 0
        self._normal = normal * np.sign(normal[axis])
        """It points in the first of the line's directions."""
        self._box = box
        self._is_beyond = self._distance(box) > 0
        self._net_crossings = 0
        """The passages through the segment itself since the side last changed. One that goes back cancels one."""

    def move_to(self, box: Box) -> str | None:
        """Returns the direction of the crossing that this step completes, if it completes one."""
        before = self._distance(self._box)
        after = self._distance(box)
        has_changed_sides = (before > 0) != (after > 0)
        if has_changed_sides:
            point = _centre(self._box) + (_centre(box) - _centre(self._box)) * before / (before - after)
            if self._is_counted_at(point):
                self._net_crossings += 1 if after > 0 else -1
        # A box around only a part of the object has its centre elsewhere, so the next look must bear this one out.
        may_be_part = abs(self._extent(box) - self._extent(self._box)) > abs(after - before)
        is_doubtful = has_changed_sides and may_be_part and changes_shape(self._box, box)
        self._box = box
        return None if is_doubtful else self._settle(after)

    def finish(self, velocity: Array) -> str | None:
        """Returns the direction of a crossing that the track was completing when it was last seen."""
        distance = self._distance(self._box)
        ahead = distance + float(velocity @ self._normal) * _COASTING_SECONDS
        return self._settle(ahead) if (ahead > 0) == (distance > 0) else None

    def _settle(self, distance: float) -> str | None:
        if abs(distance) < max(_MARGIN * self._extent(self._box), _LEAST_MARGIN):
            return None
        has_crossed = self._is_beyond != (distance > 0) and self._net_crossings * distance > 0
        self._is_beyond = distance > 0
        self._net_crossings = 0
        return self._line.directions[0 if self._is_beyond else 1] if has_crossed else None

    def _distance(self, box: Box) -> float:
        return float((_centre(box) - self._start) @ self._normal)

    def _extent(self, box: Box) -> float:
        left, top, right, bottom = box
        return float(np.abs(self._normal) @ (right - left, bottom - top))

    def _is_counted_at(self, point: Array) -> bool:
        place = (point - self._start) @ self._along / (self._along @ self._along)
        return 0 <= place <= 1 and self._region.contains((point[0], point[1]))
