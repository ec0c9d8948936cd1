"""The frames that a camera has sent while a model was busy, and the choice of the next one to look at."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano_vision.frame import Frame
from nano_vision.zones import Region

CAPACITY = 8
SPACING = 0.25
"""The least seconds between the frames that are kept, besides the newest."""

_LONGEST_BLINK = 1.5
"""The most seconds of frames that are skipped unseen. More might hold a whole visit, or the gap between two."""
_THUMBNAIL = (32, 24)
_CHANGE = 20
_LEAST_DETOUR = 0.01
"""The share of the view by which a skipped frame must differ from both looks to be worth one of its own."""


def clock_of(frame: Frame) -> float:
    """Returns a frame's time on a clock that is never set, as a board's date is when it finds the network."""
    return frame.arrival if frame.live else frame.time


class RecentFrames:
    """Keeps the newest frame, and a few that are spread evenly over the time before it."""

    def __init__(self) -> None:
        self.capacity = CAPACITY
        self.frames: tuple[Frame, ...] = ()

    def add(self, frame: Frame) -> None:
        frames = list(self.frames)
        if len(frames) > 1 and clock_of(frames[-1]) - clock_of(frames[-2]) < SPACING:
            frames.pop()
        frames.append(frame)
        while len(frames) > self.capacity:
            times = [clock_of(each) for each in frames]
            gaps_left = {place: times[place + 1] - times[place - 1] for place in range(1, len(frames) - 1)}
            del frames[min(gaps_left, key=gaps_left.__getitem__, default=0)]
        self.frames = tuple(frames)

    def forget_until(self, time: float) -> None:
        self.frames = tuple(frame for frame in self.frames if clock_of(frame) > time)


def _thumbnail(frame: Frame, region: Region) -> Array:
    return np.asarray(Image.fromarray(region.view(frame.pixels)).resize(_THUMBNAIL, Image.Resampling.BOX), np.int16)


def _difference(first: Array, second: Array) -> float:
    return float((np.abs(first - second).max(axis=2) > _CHANGE).mean())


def missed_moment(last: Frame, frames: Sequence[Frame], region: Region) -> Frame | None:
    """Returns a frame that shows something that neither the last look nor the newest frame does, if there is one."""
    if len(frames) < 2 or clock_of(frames[-1]) - clock_of(frames[0]) < _LONGEST_BLINK:
        return None
    before, *skipped, newest = (_thumbnail(frame, region) for frame in (last, *frames))
    detours = [min(_difference(before, each), _difference(each, newest)) for each in skipped]
    if max(detours) < max(_LEAST_DETOUR, _difference(before, newest) / 2):
        return None
    # An early one leaves time for a second look at the same thing.
    return next(frame for frame, detour in zip(frames, detours, strict=False) if detour >= 0.75 * max(detours))
