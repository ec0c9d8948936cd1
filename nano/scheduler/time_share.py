"""Divides the engine's time between kinds of work. The scheduler reports what each turn took."""

import math

from nano.scheduler.job import Priority

HIGH_PRIORITY_WEIGHT = 3.0
"""While both priorities have work, the high one gets this many seconds for each second of the low one."""
GRACE_SECONDS = 0.05
"""High-priority work counts as present for this long after its last job has ended.

A camera asks its next question a moment after an answer. A long low-priority step in each such gap would take most of
the engine's time.
"""


class SideWorkShare:
    """Gives side work, which is calls and encoding, at most as much time as the steps that it delays.

    A picture of many tiles would otherwise leave the running replies one token for each tile.
    """

    def __init__(self) -> None:
        self._owed_to_steps = 0.0

    @property
    def steps_go_first(self) -> bool:
        return self._owed_to_steps > 0

    def count_side_work(self, seconds: float) -> None:
        self._owed_to_steps = seconds

    def count_step(self, seconds: float) -> None:
        self._owed_to_steps -= seconds


class PriorityShare:
    """Chooses the priority that gets the next turn on the engine.

    The low priority earns credit while the high one runs, and spends it on its own turns.
    A turn may overdraw the credit, since a step cannot be interrupted. Either priority alone gets all the time.
    """

    def __init__(self) -> None:
        self._credit = 0.0
        """The seconds that the low priority may use. It is negative after an overdraft."""
        self._high_present_at = -math.inf

    def note_high_priority(self, now: float) -> None:
        """Notes that a high-priority job is running, or has just ended."""
        self._high_present_at = now

    def choose(self, high_has_work: bool, low_has_work: bool, now: float) -> Priority | None:
        """Returns the priority whose turn it is, or None if the engine should stay idle for now."""
        if high_has_work:
            return Priority.LOW if low_has_work and self._credit > 0 else Priority.HIGH
        if now - self._high_present_at >= GRACE_SECONDS:
            self._credit = 0.0  # The low priority is alone, so it owes nothing.
        return Priority.LOW if low_has_work and self._credit >= 0 else None

    def idle_limit(self) -> float:
        """Returns how long to stay idle before choosing again, while an overdraft holds the low priority back."""
        return min(GRACE_SECONDS, -self._credit * HIGH_PRIORITY_WEIGHT)

    def count_turn(self, served: Priority | None, seconds: float, low_had_work: bool) -> None:
        """Counts a turn. An idle one counts for the high priority, for which the engine was kept free."""
        if served is Priority.LOW:
            self._credit -= seconds
            return
        self._credit += seconds / HIGH_PRIORITY_WEIGHT
        if not low_had_work:
            self._credit = min(self._credit, 0.0)  # Credit cannot be saved up for later.
