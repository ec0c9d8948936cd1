"""The hours of the day during which a rule is in force."""

import re
import time
from dataclasses import dataclass
from typing import Any

from nano.errors import InputError

_SPAN = re.compile(r"\s*(\d\d?)(?::([0-5]\d))?\s*(?:-|\N{EN DASH}|to)\s*(\d\d?)(?::([0-5]\d))?\s*", re.ASCII)
_DAY_MINUTES = 24 * 60


@dataclass(frozen=True)
class Hours:
    """Spans of the day in local time, each as its first minute and the minute after its last."""

    spans: tuple[tuple[int, int], ...]

    @staticmethod
    def parse(written: Any) -> "Hours":
        """Reads text such as "22:00-06:00" or "8-12, 13:30-17". A span may pass midnight."""
        spans = []
        for part in str(written).split(","):
            found = _SPAN.fullmatch(part)
            first, last = (int(found[n]) * 60 + int(found[n + 1] or 0) for n in (1, 3)) if found else (0, 0)
            if first == last or first >= _DAY_MINUTES or last > _DAY_MINUTES:
                raise InputError(f"hours are written on the 24-hour clock, such as 22:00-06:00, not {written!r}.")
            spans.append((first, last))
        return Hours(tuple(spans))

    def include(self, date: float) -> bool:
        """Returns whether a moment, in seconds since 1970, is within these hours."""
        local = time.localtime(date)
        minute = local.tm_hour * 60 + local.tm_min
        return any(first <= minute < last if first < last else not last <= minute < first for first, last in self.spans)

    def __str__(self) -> str:
        return ", ".join("-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in span) for span in self.spans)
