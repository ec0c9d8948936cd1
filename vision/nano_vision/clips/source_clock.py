"""Converts the times of frames, which step when the board's clock is set, to a clock that runs steadily."""

from typing import NamedTuple

_SMALLEST_STEP = 0.25
_MOST_PERIODS = 8
_MARGIN_SECONDS = 10.0
"""How far a clip's start or end may lie from the frames that it was worked out from."""


class _Period(NamedTuple):
    """The times of the first and last frames between two steps, and how far they are ahead of the steady clock."""

    first: float
    last: float
    offset: float

    def distance_to(self, time: float) -> float:
        return max(self.first - time, time - self.last, _MARGIN_SECONDS)


class SourceClock:
    """Remembers the latest steps of a source's clock. Until it has seen a frame, both clocks are taken to agree."""

    def __init__(self) -> None:
        self._periods: tuple[_Period, ...] = ()
        """They are listed newest first, and replaced as a whole, so that other threads need no lock."""

    def note(self, time: float, steady_time: float) -> None:
        """Notes one frame's time on both clocks."""
        periods = self._periods
        offset = time - steady_time
        if periods and abs(offset - periods[0].offset) < _SMALLEST_STEP:
            self._periods = (_Period(periods[0].first, time, offset), *periods[1:])
        else:
            self._periods = (_Period(time, time, offset), *periods[: _MOST_PERIODS - 1])

    def steady_time(self, time: float) -> float:
        """Converts a time. If a step back has made it occur twice, the later is meant."""
        nearest = min(self._periods, key=lambda period: period.distance_to(time), default=None)
        return time - nearest.offset if nearest else time
