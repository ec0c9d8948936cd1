"""The places whose snapshots the server indexes: event logs and incident stores."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from nano.errors import InputError
from nano.server.hub import Json
from nano_plugins.incidents.files import SNAPSHOTS
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.live.timeline import Timeline
from nano_plugins.nodes.event_folder import number_of
from nano_vision.index import stamp

BATCH = 200


class News(NamedTuple):
    """The snapshots that have come since a bookmark, oldest first, and the bookmark after them."""

    snapshots: list[Path]
    bookmark: Any
    has_more: bool


class SnapshotSource(Protocol):
    """A folder of snapshots that can say which are new, at a cost that does not depend on how many are old."""

    folder: Path
    """The folder that holds the snapshots, with its links resolved."""

    def news(self, bookmark: Any) -> News:
        """A bookmark is JSON, and None is the beginning. So is one that the folder's content no longer fits."""

    def describe(self, snapshot: Path) -> Json | None:
        """Returns a snapshot as a search result without its score, or None if it has been deleted."""


class LogSnapshots:
    """The snapshots of one event log."""

    def __init__(self, timeline: Timeline, name: str) -> None:
        self._timeline = timeline
        self._name = name
        self._files = timeline.logs[name].files
        self.folder = Path(os.path.realpath(self._files.folder))

    def _stamp(self, number: int) -> str | None:
        with suppress(InputError):
            return stamp(self._files.path(number, ".json"))
        return None

    def _events_from(self, number: int) -> Iterator[tuple[int, str]]:
        while numbers := self._files.numbers_from(number, BATCH):
            yield from ((each, found) for each in numbers if (found := self._stamp(each)))
            number = numbers[-1] + 1

    def news(self, bookmark: Any) -> News:
        """The bookmark is an event's number and its stamp, since a folder that is made anew has the same numbers."""
        if bookmark and self._stamp(bookmark[0]) != bookmark[1]:
            bookmark = None
        events = list(islice(self._events_from(bookmark[0] + 1 if bookmark else 0), BATCH))
        paths = [self.folder / self._files.path(number, ".jpg").name for number, _ in events]
        snapshots = list(filter(os.path.exists, paths))
        return News(snapshots, list(events[-1]) if events else bookmark, len(events) == BATCH)

    def describe(self, snapshot: Path) -> Json | None:
        number = number_of(snapshot.name)
        event = None if number is None else self._timeline.read(self._name, number)
        if not event or not event["snapshot"]:
            return None
        record = event["record"] if isinstance(event["record"], dict) else {}
        origin = {"source": record.get("source"), "time": record.get("time")}
        return origin | {key: event[key] for key in ("snapshot", "camera", "date")} | {"events": [event]}


class IncidentSnapshots:
    """The snapshots of one store's incidents. An open one waits, since a better picture may yet replace its own."""

    def __init__(self, timeline: Timeline, store: IncidentStore) -> None:
        self._timeline = timeline
        self._store = store
        self.folder = Path(os.path.realpath(store.folder / SNAPSHOTS))

    def news(self, bookmark: Any) -> News:
        """The bookmark has the id of the last incident that was seen, and the ids of those that were open."""
        if not self._store.page(limit=1):  # Its disk may be away, and the index forgets its snapshots meanwhile.
            return News([], None, False)
        last, open_ids = bookmark or ("", [])  # An id that the store does not know counts as older than all.
        new = self._store.page(after=last, limit=BATCH)[::-1]
        incidents = [*filter(None, map(self._store.get, open_ids)), *new]
        ended = [incident for incident in incidents if incident.end is not None]
        snapshots = [self.folder / incident.snapshot.name for incident in ended if incident.snapshot]
        still_open = sorted({incident.id for incident in incidents if incident.end is None})
        return News(snapshots, [new[-1].id if new else last, still_open], len(new) == BATCH)

    def describe(self, snapshot: Path) -> Json | None:
        incident = self._store.get(snapshot.stem)
        if not incident or not incident.snapshot:
            return None
        return {
            "snapshot": f"/incidents/{incident.id}.jpg",
            "source": incident.source,
            "camera": self._timeline.camera_of(incident.source),
            "time": incident.start,
            "date": incident.date,
            "incident": {"id": incident.id, "rule": incident.rule, "description": incident.description},
        }
