"""Notes the samples of a recording, to find where it can end."""

import math
from typing import NamedTuple

from nano_vision.clips.sample import Sample

_PRECISION = 1e-6
_OVERSHOOT_SECONDS = 1.0
"""A clip takes one picture from after its end, unless that comes this much later."""


class _Cut(NamedTuple):
    """A place between two samples at which no B-frame is outstanding."""

    samples: int
    reached: float
    """The latest time of the samples before it."""
    next_time: float

    def covers(self, end: float) -> bool:
        return self.reached >= end or self.next_time > end + _OVERSHOOT_SECONDS


class Timeline:
    """The times of the samples that have been written. A clip's end is often known only when it has been passed."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._pts: list[float] = []
        self._latest_pts = -math.inf
        self._reached = -math.inf
        self._cuts: list[_Cut] = []

    @property
    def start(self) -> float | None:
        return self._times[0] if self._times else None

    def _cut_before(self, sample: Sample) -> _Cut | None:
        is_clean = self._pts and sample.pts > self._latest_pts
        return _Cut(len(self._pts), self._reached, sample.time) if is_clean else None

    def is_complete(self, end: float, next_sample: Sample | None) -> bool:
        """Returns whether a clip that is to last until `end` needs no more samples."""
        cuts = [*self._cuts[-1:], self._cut_before(next_sample) if next_sample else None]
        return any(cut and cut.covers(end) for cut in cuts)

    def add(self, sample: Sample) -> None:
        if cut := self._cut_before(sample):
            self._cuts.append(cut)
        self._times.append(sample.time)
        self._pts.append(sample.pts)
        self._latest_pts = max(self._latest_pts, sample.pts)
        self._reached = max(self._reached, sample.time)

    def count_until(self, end: float) -> int:
        """Returns the number of samples in a clip that lasts until `end`."""
        return next((cut.samples for cut in self._cuts if cut.covers(end)), len(self._pts))

    def seconds_until(self, time: float) -> float:
        """Returns how far into the clip the last picture at or before a time is shown."""
        earlier = (pts for pts, taken in zip(self._pts, self._times, strict=True) if taken <= time + _PRECISION)
        return max(earlier, default=self._pts[0]) - self._pts[0]
