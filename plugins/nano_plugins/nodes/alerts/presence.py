"""Decides from a series of yes and no when a condition starts and ends. It has no clock, thread or model."""

import math

_LONGEST_GUESS = 1.0
"""The most seconds by which an end is dated back from the first no."""
_PRECISION = 1e-3


class Presence:
    """The state of one condition, which changes only when contrary answers have lasted long enough.

    A time above 0 takes at least two answers however far apart the looks are, so one wrong answer changes nothing.
    """

    def __init__(self, start_after: float, end_after: float) -> None:
        self._start_after = start_after
        self._end_after = end_after
        self.holds = False
        self.changed_at = -math.inf
        """When the present state began, which is before that became certain."""
        self.last_yes = -math.inf
        self._contrary_since: float | None = None
        self._contrary_answers = 0
        self._has_forgiven = False

    @property
    def is_settled(self) -> bool:
        """Whether no change is waiting to be borne out."""
        return self._contrary_since is None

    @property
    def decisive_time(self) -> float | None:
        """The earliest time at which one more contrary answer can change the state, or None if it is settled."""
        if self._contrary_since is None:
            return None
        return self._contrary_since + (self._end_after if self.holds else self._start_after) - _PRECISION

    def observe(self, time: float, is_yes: bool) -> bool:
        """Takes the next answer, and returns whether the state has changed."""
        if is_yes == self.holds:
            self._agree()
        else:
            self._disagree(time)
        if is_yes:
            self.last_yes = time
        decisive_time = self.decisive_time
        wait = self._end_after if self.holds else self._start_after
        answers_needed = (2 if wait else 1) + self._has_forgiven
        if is_yes == self.holds or decisive_time is None or self._contrary_since is None:
            return False
        if time < decisive_time or self._contrary_answers < answers_needed:
            return False
        self.holds = is_yes
        self.changed_at = self._contrary_since
        self._settle()
        return True

    def hold(self, time: float) -> None:
        """Notes that nothing has changed since the last answer."""
        if self.holds and self.is_settled:
            self.last_yes = time

    def _disagree(self, time: float) -> None:
        if self._contrary_since is None:
            # What has gone left at some time between the two looks.
            self._contrary_since = max((self.last_yes + time) / 2, time - _LONGEST_GUESS) if self.holds else time
        self._contrary_answers += 1

    def _agree(self) -> None:
        """Ends a run of contrary answers. A start outlives one no, so that a wrong one does not hide a short visit."""
        if self.holds or self.is_settled or self._has_forgiven:
            self._settle()
        else:
            self._has_forgiven = True

    def _settle(self) -> None:
        self._contrary_since = None
        self._contrary_answers = 0
        self._has_forgiven = False
