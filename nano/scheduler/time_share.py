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


class TimeShare:
    """Gives side work, such as encoding, at most as much time as the main work that it delays.

    A picture of many tiles would otherwise leave the running replies one token for each tile.
    """

    def __init__(self) -> None:
        self._debt = 0.0

    @property
    def is_side_works_turn(self) -> bool:
        return self._debt <= 0

    def count_side_work(self, seconds: float) -> None:
        self._debt = seconds

    def count_main_work(self, seconds: float) -> None:
        self._debt -= seconds


class PriorityShare:
    """Chooses the priority whose jobs get the next turn on the engine.

    The low priority earns credit while the high one runs, and spends it on its own turns.
    A turn may overdraw the credit, since a step cannot be interrupted. Either priority alone gets all the time.
    """

    def __init__(self) -> None:
        self._credit = 0.0
        self._high_seen_at = -math.inf
        self._low_is_ready = False
        self._chosen: Priority | None = None

    def see_high_priority(self, now: float) -> None:
        """Notes that a high-priority job is running, or has just ended."""
        self._high_seen_at = now

    def choose(self, high_is_ready: bool, low_is_ready: bool, now: float) -> Priority | None:
        """Returns the priority whose turn it is, or None if the engine should stay idle for now."""
        self._low_is_ready = low_is_ready
        if high_is_ready:
            self._chosen = Priority.LOW if low_is_ready and self._credit > 0 else Priority.HIGH
            return self._chosen
        if now - self._high_seen_at >= GRACE_SECONDS:
            self._credit = 0.0
        self._chosen = Priority.LOW if low_is_ready and self._credit >= 0 else None
        return self._chosen

    def idle_limit(self) -> float:
        """Returns how long to stay idle before choosing again, while low-priority jobs are held back."""
        return min(GRACE_SECONDS, -self._credit * HIGH_PRIORITY_WEIGHT)

    def count_turn(self, seconds: float) -> None:
        """Counts the turn that was just chosen. Idle time counts for the high priority, for which it was kept free."""
        if self._chosen is Priority.LOW:
            self._credit -= seconds
            return
        self._credit += seconds / HIGH_PRIORITY_WEIGHT
        if not self._low_is_ready:
            self._credit = min(self._credit, 0.0)  # Credit cannot be saved up for later.
