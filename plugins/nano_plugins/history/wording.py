"""Writes times, lengths, names and links, as Markdown for the page or as plain text for a terminal."""

import re
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import quote

from nano.errors import shortened
from nano.safe_text import escape_controls
from nano_plugins.history.periods import MONTHS, WEEKDAYS

_LONGEST_TEXT = 300


class PlainText:
    """The style of a reply in a terminal."""

    def literal(self, text: str) -> str:
        """Returns text that a user or a model wrote, such that it can only be read as text."""
        return escape_controls(shortened(" ".join(text.split()), _LONGEST_TEXT))

    def quoted(self, text: str) -> str:
        return f"\N{LEFT DOUBLE QUOTATION MARK}{self.literal(text)}\N{RIGHT DOUBLE QUOTATION MARK}"

    def strong(self, text: str) -> str:
        return text

    def link(self, text: str, incident: str) -> str:
        return f"{text} [{self.literal(incident)}]"


class Markdown(PlainText):
    """The style of a reply in the web UI."""

    def literal(self, text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>~|&]|:(?=//)", r"\\\g<0>", super().literal(text))

    def strong(self, text: str) -> str:
        return f"**{text}**"

    def link(self, text: str, incident: str) -> str:
        return f"[{text}](#live/incident/{quote(incident, safe='')})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def length(seconds: float) -> str:
    """Writes a duration in its two largest units, such as "2 min 5 s"."""
    left = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        number, left = divmod(left, size)
        if number or parts:
            parts.append(f"{number} {unit}" if number else "")
    return " ".join(parts[:2]).strip() or ("under 1 s" if seconds > 0 else "0 s")


def day(date: float, now: float) -> str:
    local = datetime.fromtimestamp(date)
    year = "" if local.year == datetime.fromtimestamp(now).year else f" {local.year}"
    return f"{WEEKDAYS[local.weekday()][:3].title()} {local.day} {MONTHS[local.month - 1][:3].title()}{year}"


def clock(date: float, with_seconds: bool = False, with_zone: bool = False) -> str:
    """Writes a local time of day. One that came twice, because the clocks went back, always has its zone."""
    local = datetime.fromtimestamp(date)
    is_repeated = local.replace(fold=0).timestamp() != local.replace(fold=1).timestamp()
    zone = f" {local.astimezone().tzname()}" if with_zone or is_repeated else ""
    return local.strftime("%H:%M:%S" if with_seconds else "%H:%M") + zone


def moment(date: float, now: float, with_seconds: bool = False) -> str:
    return f"{day(date, now)} {clock(date, with_seconds)}"


def span(start: float | None, end: float, now: float) -> str:
    """Writes a span, with its time zones if the clocks changed within it."""
    suffix = " (now)" if end == now else ""
    if start is None:
        return f"in all the records up to {moment(end, now)}{suffix}"
    offsets = {datetime.fromtimestamp(each).astimezone().utcoffset() for each in (start, end)}
    first, last = (clock(each, with_zone=len(offsets) > 1) for each in (start, end))
    last_day = "" if day(start, now) == day(end, now) else f"{day(end, now)} "
    return f"from {day(start, now)} {first} to {last_day}{last}{suffix}"
