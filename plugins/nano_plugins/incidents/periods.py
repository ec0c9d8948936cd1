"""Reads the moments that people write for the start and the end of a period."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from nano.errors import InputError

_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 7 * 86400),
}
_AGO = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS)})(?:(?<=[a-z]{{2}})s)?(?: ago)?", re.ASCII)
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?(?P<offset> ?(?:z|[+-]\d\d:?\d\d))?"
_DAY_AND_CLOCK = re.compile(rf"(?P<day>today|yesterday|\d{{4}}-\d\d-\d\d)?(?:(?(day)[ t]){_CLOCK})?", re.ASCII)


def _on_the_calendar(found: re.Match[str], now: float) -> float:
    written = found["day"] or "today"
    if written in _DAYS_AGO:
        day = datetime.fromtimestamp(now) - timedelta(days=_DAYS_AGO[written])
    else:
        day = datetime.fromisoformat(written)
    second, fraction = divmod(float(found["second"] or 0), 1)
    clock = time(int(found["hour"] or 0), int(found["minute"] or 0), int(second))
    zone = datetime.strptime(found["offset"].strip().upper(), "%z").tzinfo if found["offset"] else None
    return datetime.combine(day, clock, zone).timestamp() + fraction


def parse_moment(text: str, now: float) -> float:
    """Returns a moment in seconds since 1970, as `now` is.

    It reads "now", "today", "yesterday", "14:30" (today), "yesterday 14:30", "2h" (ago) and ISO dates. A day stands
    for its start, and a time without an offset is local.
    """
    plain = " ".join(text.lower().split())
    if plain == "now":
        return now
    if ago := _AGO.fullmatch(plain):
        return now - float(ago[1]) * _UNITS[ago[2]]
    if plain and (found := _DAY_AND_CLOCK.fullmatch(plain)):
        with suppress(ValueError, OverflowError, OSError):
            return _on_the_calendar(found, now)
    raise InputError(
        f"{text!r} is not a time. Write today, yesterday, 14:30, 2026-03-01, '2026-03-01 14:30', "
        "or how long ago, such as 90m, 2h or 7d."
    )
