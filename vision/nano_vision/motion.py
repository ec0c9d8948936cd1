"""Predicts where a box goes next, from looks that are far apart and irregular."""

import math

import numpy as np

from nano.arrays import Array
from nano_vision.zones import Box

_EDGE = 0.02
"""A box that ends this near to the frame's edge is taken to be cut by it."""
_SMALLEST_SIDE = 0.01
_LEAST_SPEED = 0.2
"""An object that covers less of its own size in a second is taken to stand still."""

# These are standard deviations. Lengths are in sizes of the object, so that near and far ones are treated alike.
_JITTER = 0.08
_FIRST_SPEED = 1.0
_FIRST_SPEED_IN_FRAMES = 0.15
_ACCELERATION = 0.5
_LOG_SIDE_CHANGE = 0.25


def _sides(boxes: Array) -> Array:
    sides: Array = np.maximum(boxes[..., 2:] - boxes[..., :2], _SMALLEST_SIDE)
    return sides


def _is_cut(boxes: Array) -> Array:
    """Returns whether the frame cuts each box, across and down."""
    is_cut: Array = (boxes[..., :2] < _EDGE) | (boxes[..., 2:] > 1 - _EDGE)
    return is_cut


def _whole_centres(boxes: Array, sides: Array) -> Array:
    """Returns the centres of objects that have these sides, of which the frame may show only a part."""
    hidden = sides - _sides(boxes)
    outwards = (boxes[..., 2:] > 1 - _EDGE).astype(float) - (boxes[..., :2] < _EDGE)
    centres: Array = (boxes[..., :2] + boxes[..., 2:] + outwards * hidden) / 2
    return centres


def _growth(before: Array, after: Array) -> Array:
    """Returns the log of the growth of each side, or 0 where the frame may have cut the smaller box."""
    growth = np.log(_sides(after) / _sides(before))
    return np.where(np.where(growth > 0, _is_cut(before), _is_cut(after)), 0, growth)


def changes_shape(before: Box, after: Box) -> bool:
    """Returns whether a box has grown or shrunk by more than is usual between two looks."""
    return bool((np.abs(_growth(np.array(before), np.array(after))) > _LOG_SIDE_CHANGE).any())


def overlap(first: Box, second: Box) -> bool:
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


class Motion:
    """The last box of an object, and a Kalman filter of its velocity in frames a second."""

    def __init__(self, box: Box, time: float) -> None:
        self._box = np.array(box)
        self._time = time
        self._size = math.sqrt(_sides(self._box).prod())
        self.velocity = np.zeros(2)
        self._speed_variance = (_FIRST_SPEED * self._size + _FIRST_SPEED_IN_FRAMES) ** 2

    def surprise(self, boxes: Array, time: float) -> Array:
        """Returns the negative log likelihood of each box as the object's next, which is 0 at best."""
        seconds = time - self._time
        variance = self._variance_after(seconds) * seconds**2 + self._step_variance(boxes)
        squared_errors = ((self._steps_to(boxes) - self.velocity * seconds) ** 2).sum(axis=1) / variance
        squared_growth = (_growth(self._box, boxes) ** 2).sum(axis=1) / _LOG_SIDE_CHANGE**2
        surprise: Array = (squared_errors + squared_growth) / 2 + np.log(variance / self._jitter_variance)
        return surprise

    def move_to(self, box: Box, time: float) -> None:
        seconds = time - self._time
        variance = self._variance_after(seconds)
        gain = variance * seconds / (variance * seconds**2 + float(self._step_variance(np.array(box))))
        self.velocity = self.velocity + gain * (self._steps_to(np.array(box)) - self.velocity * seconds)
        self._speed_variance = variance * (1 - gain * seconds)
        self._box = np.array(box)
        self._time = time
        size = math.sqrt(_sides(self._box).prod())
        self._size = max(size, self._size) if _is_cut(self._box).any() else size

    def stop(self, time: float) -> None:
        """Notes that the object is at rest in its last box at that time."""
        self._time = time
        self.velocity = np.zeros(2)

    @property
    def is_entering(self) -> bool:
        """Whether the frame cuts the box on the side that the object is moving away from."""
        is_behind = np.where(self.velocity > 0, self._box[:2] < _EDGE, self._box[2:] > 1 - _EDGE)
        return bool((is_behind & (np.abs(self.velocity) > _LEAST_SPEED * self._size)).any())

    def has_left_frame(self, time: float) -> bool:
        """Returns whether the middle of its last box is out of the frame by now, if it has kept its course."""
        centre = (self._box[:2] + self._box[2:]) / 2 + self.velocity * (time - self._time)
        return bool(((centre < 0) | (centre > 1)).any())

    @property
    def _jitter_variance(self) -> float:
        """The variance of the step between two boxes of an object that stands still."""
        return 2 * (_JITTER * self._size) ** 2

    def _step_variance(self, boxes: Array) -> Array:
        """Returns the variance of each measured step. A box that changes its shape also moves its centre."""
        changes = np.where(_growth(self._box, boxes) != 0, _sides(boxes) - _sides(self._box), 0)
        variance: Array = self._jitter_variance + ((changes / 2) ** 2).sum(axis=-1)
        return variance

    def _variance_after(self, seconds: float) -> float:
        return self._speed_variance + (_ACCELERATION * self._size) ** 2 * seconds

    def _steps_to(self, boxes: Array) -> Array:
        sides = np.maximum(_sides(boxes), _sides(self._box))
        steps: Array = _whole_centres(boxes, sides) - _whole_centres(self._box, sides)
        return steps
