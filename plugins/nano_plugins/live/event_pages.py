"""Reads the events of several logs as one list, by the page. A page costs the same however many events there are."""

import bisect
import heapq
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from nano.errors import InputError
from nano.server.hub import Json
from nano_plugins.nodes.event_folder import EventFolder

PAGE = 30
_ID = re.compile(r"([\w-]+)/([0-9]{1,12})")


class Event(NamedTuple):
    """An event of a log, as it is stored."""

    log: str
    number: int
    record: bytes
    has_snapshot: bool
    date: float
    """When it was stored, in seconds since 1970."""

    def as_json(self) -> Json:
        snapshot = f"/events/{quote(self.log)}/{self.number}.jpg" if self.has_snapshot else None
        record = json.loads(self.record, parse_constant=str)
        return {"id": f"{self.log}/{self.number}", "snapshot": snapshot, "record": record, "date": self.date}


def parse_id(id: str) -> tuple[str, int]:
    """Returns the log and the number that an event's id names."""
    match = _ID.fullmatch(id)
    if not match:
        raise InputError(f"{id[:100]!r} is not the id of an event, such as log/12.")
    return match[1], int(match[2])


def cursor_of(event: Event, boundaries: Mapping[str, int]) -> str:
    """Returns an event's place in the whole list: its id, and for each other log the first number that is newer.

    Dates alone would not do, because a board without a battery starts at the wrong one.
    """
    others = [f"{log}/{number}" for log, number in boundaries.items() if log != event.log]
    return ",".join([f"{event.log}/{event.number}", *others])


class EventPages:
    """The events of some logs, merged by their dates. Each log keeps its own order."""

    def __init__(self, folders: Mapping[str, EventFolder]) -> None:
        self._folders = folders

    def read(self, log: str, number: int) -> Event | None:
        """Returns an event, or None if it has just been deleted, or a crash left it damaged or without its record."""
        path = self._folders[log].path
        try:
            record = path(number, ".json").read_bytes()
            json.loads(record)
            return Event(log, number, record, path(number, ".jpg").exists(), path(number, ".json").stat().st_mtime)
        except (OSError, ValueError):
            return None

    def ends(self) -> dict[str, int]:
        """Returns for each log the number after its newest. It reads no file."""
        return {log: max(folder.numbers_below(math.inf, 1), default=-1) + 1 for log, folder in self._folders.items()}

    def _older(self, log: str, boundary: int) -> Iterator[Event]:
        while numbers := self._folders[log].numbers_below(boundary, PAGE):
            yield from filter(None, (self.read(log, number) for number in numbers))
            boundary = numbers[-1]

    def _newer(self, log: str, boundary: int) -> Iterator[Event]:
        while numbers := self._folders[log].numbers_from(boundary, PAGE):
            yield from filter(None, (self.read(log, number) for number in numbers))
            boundary = numbers[-1] + 1

    def _first_after(self, log: str, end: int, other: Event | None) -> int:
        """Returns the first number of a log that is newer than another log's event."""

        def is_newer(number: int) -> bool:
            event = next(self._newer(log, number), None)
            return not event or not other or (event.date, event.log) > (other.date, other.log)

        return bisect.bisect_left(range(end), True, key=is_newer)

    def _boundaries(self, cursor: str, is_forward: bool) -> dict[str, int]:
        """Returns each log's first number on the newer side of a cursor, or of a plain id."""
        (own_log, number), *others = map(parse_id, cursor.split(","))
        known = dict(others) | {own_log: number + 1 if is_forward else number}
        if self._folders.keys() <= known.keys():
            return {log: known[log] for log in self._folders}
        own = next(self._newer(own_log, number), None) if own_log in self._folders else None
        return {
            log: known[log] if log in known else self._first_after(log, end, own) for log, end in self.ends().items()
        }

    def page(self, before: str | None = None, after: str | None = None) -> tuple[list[Json], bool]:
        """Returns the events next to a cursor, or else the newest, newest first, and whether more lie beyond them."""
        if before is not None and after is not None:
            raise InputError("Give either before or after.")
        is_forward = after is not None
        cursor = after if is_forward else before
        boundaries = self.ends() if cursor is None else self._boundaries(cursor, is_forward)
        walk = self._newer if is_forward else self._older
        logs = [walk(log, boundary) for log, boundary in boundaries.items()]
        merged = heapq.merge(*logs, key=lambda event: (event.date, event.log), reverse=not is_forward)
        events = []
        for _, event in zip(range(PAGE), merged, strict=False):
            boundaries[event.log] = event.number + 1 if is_forward else event.number
            events.append(event.as_json() | {"cursor": cursor_of(event, boundaries)})
        return events[::-1] if is_forward else events, next(merged, None) is not None
