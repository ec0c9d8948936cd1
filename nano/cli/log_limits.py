"""Keeps a problem that repeats for weeks from flooding the log."""

import logging
import re
from dataclasses import dataclass

_MOST_REMEMBERED = 1000
_NUMBERS = re.compile(r"\d+")


@dataclass
class _Allowance:
    """A token bucket, with the last message that it has held back."""

    lines: float
    updated: float
    held: logging.LogRecord | None = None
    held_count: int = 0


class RepeatLimit:
    """Passes `burst` messages of one kind, and then one every `seconds`, which says how many were left out."""

    def __init__(self, burst: int, seconds: float, ignores_numbers: bool = False) -> None:
        self._burst = burst
        self._seconds = seconds
        self._ignores_numbers = ignores_numbers
        self._allowances: dict[str, _Allowance] = {}
        """The allowance for each kind of message, with the least recently seen first."""

    @property
    def is_holding(self) -> bool:
        return any(allowance.held for allowance in self._allowances.values())

    def admits(self, record: logging.LogRecord, now: float) -> bool:
        """Returns whether to write the record now. If not, `release` will account for it."""
        kind = _NUMBERS.sub("0", record.msg) if self._ignores_numbers else record.msg
        allowance = self._allowances.pop(kind, None) or _Allowance(self._burst, now)
        self._allowances[kind] = allowance
        if len(self._allowances) > _MOST_REMEMBERED:
            del self._allowances[next(iter(self._allowances))]
        if not allowance.held and self._spend(allowance, now):
            return True
        allowance.held = record
        allowance.held_count += 1
        return False

    def release(self, now: float, everything: bool = False) -> list[tuple[logging.LogRecord, int]]:
        """Returns the last held message of each kind whose turn has come, with the number held before it."""
        released = []
        for allowance in self._allowances.values():
            if allowance.held and (everything or self._spend(allowance, now)):
                released.append((allowance.held, allowance.held_count - 1))
                allowance.held = None
                allowance.held_count = 0
        return released

    def _spend(self, allowance: _Allowance, now: float) -> bool:
        allowance.lines = min(allowance.lines + (now - allowance.updated) / self._seconds, self._burst)
        allowance.updated = now
        if allowance.lines < 1:
            return False
        allowance.lines -= 1
        return True
