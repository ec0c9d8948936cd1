"""Zones, masks and counting lines. Their points are fractions of the frame, with (0, 0) at the top left."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.errors import InputError

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""The left, top, right and bottom of a rectangle."""
Points = str | list[Any]
"""Points as users write them: "x,y,x,y", a flat list of numbers, or a list of [x, y] pairs."""

WHOLE_FRAME: Box = (0.0, 0.0, 1.0, 1.0)
_MOST_POINTS = 64
_MOST_MASKS = 16
_MASK_GREY = 128
_CHECKED_SIDE = 200
"""A region is sampled on a grid of this side, to tell whether anything of it is left."""
_EDGE = 1e-6


def _parse_points(name: str, written: Any) -> list[Point]:
    try:
        if isinstance(written, str):
            numbers = [float(part) for part in re.findall(r"[^\s,;()\[\]]+", written)]
        elif all(isinstance(member, list | tuple) and len(member) == 2 for member in written):
            numbers = [number for pair in written for number in pair]
        else:
            numbers = list(written)
    except (TypeError, ValueError):
        numbers = []
    are_numbers = all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers)
    if not numbers or len(numbers) % 2 or not are_numbers:
        raise InputError(f"{name} is written as an x and a y for each point, such as 0,0.5,1,1, not {written!r}.")
    for number in numbers:
        if not 0 <= number <= 1:
            raise InputError(f"{name} takes fractions of the frame from 0 to 1, not pixels, but it has {number}.")
    if len(numbers) > 2 * _MOST_POINTS:
        raise InputError(f"{name} may have at most {_MOST_POINTS} points.")
    return [(float(x), float(y)) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]


def crop(pixels: Array, box: Box) -> Array:
    """Returns the pixels that a box touches, and at least one. They are not copied."""
    height, width = pixels.shape[:2]
    left = min(max(math.floor(box[0] * width + _EDGE), 0), width - 1)
    top = min(max(math.floor(box[1] * height + _EDGE), 0), height - 1)
    right = max(math.ceil(box[2] * width - _EDGE), left + 1)
    bottom = max(math.ceil(box[3] * height - _EDGE), top + 1)
    return pixels[top:bottom, left:right]


@dataclass(frozen=True)
class Polygon:
    """The outline of a zone or a mask."""

    points: tuple[Point, ...]

    @staticmethod
    def parse(name: str, written: Any) -> "Polygon":
        """Reads three or more points. Two points are the opposite corners of a rectangle."""
        points = _parse_points(name, written)
        if len(points) == 2:
            (left, top), (right, bottom) = points
            points = [(left, top), (right, top), (right, bottom), (left, bottom)]
        polygon = Polygon(tuple(points))
        if not polygon.coverage(_CHECKED_SIDE, _CHECKED_SIDE).any():
            raise InputError(f"{name} encloses nothing. Give three or more points, or a rectangle's opposite corners.")
        return polygon

    @property
    def bounds(self) -> Box:
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def encloses(self, xs: Array, ys: Array) -> Array:
        """Returns which points are inside, by the even-odd rule. `xs` and `ys` are broadcast against each other."""
        inside = np.zeros(np.broadcast_shapes(xs.shape, ys.shape), bool)
        for (x1, y1), (x2, y2) in zip(self.points, self.points[1:] + self.points[:1], strict=True):
            if y1 != y2:
                inside ^= ((y1 > ys) != (y2 > ys)) & (xs < x1 + (ys - y1) * (x2 - x1) / (y2 - y1))
        return inside

    def coverage(self, width: int, height: int) -> Array:
        """Returns which pixels of a frame have their centres inside."""
        return self.encloses((np.arange(width) + 0.5) / width, (np.arange(height)[:, None] + 0.5) / height)

    def as_json(self) -> list[list[float]]:
        return [list(point) for point in self.points]


@dataclass(frozen=True)
class Line:
    """A line segment at which crossings are counted."""

    start: Point
    end: Point

    @staticmethod
    def parse(name: str, written: Any) -> "Line":
        points = _parse_points(name, written)
        if len(points) != 2 or points[0] == points[1]:
            raise InputError(f"{name} needs two different points, such as 0,0.5,1,0.5.")
        return Line(*points)

    @property
    def directions(self) -> tuple[str, str]:
        """The two ways across it. A line that is wider than it is high is crossed going down or up."""
        is_level = abs(self.end[0] - self.start[0]) >= abs(self.end[1] - self.start[1])
        return ("down", "up") if is_level else ("right", "left")

    def as_json(self) -> list[list[float]]:
        return [list(self.start), list(self.end)]


@dataclass(frozen=True)
class Region:
    """The part of a frame that is watched: a zone, or else the whole frame, without its masks."""

    zone: Polygon | None = None
    masks: tuple[Polygon, ...] = ()

    @staticmethod
    def parse(zone: Any = None, masks: Any = None) -> "Region":
        masks = [masks] if isinstance(masks, str) else masks or []
        if not isinstance(masks, list | tuple) or not all(isinstance(mask, str | list | tuple) for mask in masks):
            raise InputError("masks is a list of polygons, such as [[0, 0, 0.3, 0.1]].")
        if len(masks) > _MOST_MASKS:
            raise InputError(f"There may be at most {_MOST_MASKS} masks.")
        region = Region(
            None if zone is None else Polygon.parse("A zone", zone),
            tuple(Polygon.parse("A mask", mask) for mask in masks),
        )
        if masks and not region.coverage(_CHECKED_SIDE, _CHECKED_SIDE).any():
            raise InputError(f"The masks hide the whole {'frame' if zone is None else 'zone'}.")
        return region

    @property
    def is_whole_frame(self) -> bool:
        return self.zone is None and not self.masks

    @property
    def bounds(self) -> Box:
        return self.zone.bounds if self.zone else WHOLE_FRAME

    def contains(self, point: Point) -> bool:
        """Returns whether a point is watched. One on the frame's edge or beyond it counts as just within the frame."""
        x, y = np.clip(point, _EDGE, 1 - _EDGE)
        is_in_zone = self.zone is None or bool(self.zone.encloses(x, y))
        return is_in_zone and not any(mask.encloses(x, y) for mask in self.masks)

    def coverage(self, width: int, height: int) -> Array:
        """Returns which pixels of a frame of that size are watched."""
        return _coverage(self, width, height)

    def view(self, pixels: Array) -> Array:
        """Returns what a model is shown: the zone's bounding box, with all that is not watched painted grey."""
        if self.is_whole_frame:
            return pixels
        hidden = ~crop(self.coverage(pixels.shape[1], pixels.shape[0]), self.bounds)
        view = crop(pixels, self.bounds).copy()
        for channel in range(view.shape[2]):  # This is several times as fast as `view[hidden] = ...`.
            np.copyto(view[..., channel], _MASK_GREY, where=hidden)
        return view

    def frame_side_for(self, view_side: int | None) -> int | None:
        """Returns the longest side of a frame whose view can fill a model's picture of `view_side` pixels."""
        left, top, right, bottom = self.bounds
        return view_side and math.ceil(view_side / max(right - left, bottom - top))


@lru_cache(maxsize=16)
def _coverage(region: Region, width: int, height: int) -> Array:
    watched = region.zone.coverage(width, height) if region.zone else np.ones((height, width), bool)
    for mask in region.masks:
        watched &= ~mask.coverage(width, height)
    if region.zone:  # A rectangle's crop has whole pixels, of which the outermost may have their centres outside it.
        left, top, right, bottom = region.zone.bounds
        if set(region.zone.points) == {(left, top), (right, top), (right, bottom), (left, bottom)}:
            crop(watched, region.bounds)[:] = crop(_coverage(Region(None, region.masks), width, height), region.bounds)
    watched.flags.writeable = False
    return watched
