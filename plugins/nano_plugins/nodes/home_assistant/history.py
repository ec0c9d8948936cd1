"""What has happened under each rule: its latest incident, and today's counts from the store."""

import io
import threading
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any, NamedTuple

from PIL import Image

from nano.errors import NanoError
from nano_plugins.incidents.record import Incident, as_json
from nano_plugins.incidents.store import IncidentStore, Query
from nano_plugins.nodes.alerts.status import RuleStatus
from nano_plugins.nodes.sinks import PICTURE_SIDE

MOST_PICTURE_BYTES = 250_000
_LONGEST_STATE = 255
"""Home Assistant refuses a longer state."""


def midnight() -> datetime:
    """Returns the start of today, in local time."""
    return datetime.combine(datetime.now().date(), time()).astimezone()


def _within_bounds(jpeg: bytes) -> bytes:
    """Returns a JPEG as it is, or a smaller one if it has too many bytes."""
    side = PICTURE_SIDE
    while len(jpeg) > MOST_PICTURE_BYTES:
        image = Image.open(io.BytesIO(jpeg))
        image.thumbnail((side, side))
        file = io.BytesIO()
        image.save(file, "JPEG")
        jpeg = file.getvalue()
        side = side * 3 // 4
    return jpeg


def _sentence(event: dict[str, Any]) -> str | None:
    """Returns the description of an event or a stored incident, cut at a word if it is too long for a state."""
    text: str | None = event.get("description")
    if event.get("direction"):
        text = f"Crossed going {event['direction']}: {event.get('label')}."
    if not text or len(text) <= _LONGEST_STATE:
        return text or None
    start = text[: _LONGEST_STATE - 1]
    return (start.rpartition(" ")[0] or start) + "\N{HORIZONTAL ELLIPSIS}"


class Latest(NamedTuple):
    """The incident whose picture and sentence are shown."""

    incident: str | None
    jpeg: bytes = b""
    sentence: str | None = None
    was_stored: bool = False


def _from_store(incident: Incident) -> Latest:
    try:
        jpeg = _within_bounds(incident.snapshot.read_bytes()) if incident.snapshot else b""
    except OSError:  # The quota may have taken it just now.
        jpeg = b""
    return Latest(incident.id, jpeg, _sentence(as_json(incident)), was_stored=True)


class History:
    """Holds each rule's latest incident and counts. Only `refresh` reads the disk, so no alert waits for it."""

    def __init__(self) -> None:
        self.latest: dict[str, Latest] = {}
        self._counts: dict[str, tuple[datetime, Counter[str | None] | None]] = {}
        self._lock = threading.Lock()

    def note(self, event: dict[str, Any], jpeg: bytes) -> None:
        """Makes an event's incident the latest of its rule."""
        jpeg = _within_bounds(jpeg)
        with self._lock:
            before = self.latest.get(event["rule"])
            if not jpeg and before and before.incident == event["incident"]:
                jpeg = before.jpeg
            self.latest[event["rule"]] = Latest(event["incident"], jpeg, _sentence(event))

    def has_counted(self, rule: str) -> bool:
        return rule in self._counts

    def count(self, rule: str, direction: str | None) -> int | None:
        """Returns today's crossings in a direction, or else incidents. It is None if the store could not be read."""
        day, counts = self._counts.get(rule, (None, None))
        return counts[direction] if counts is not None and day == midnight() else None

    def keep_only(self, rules: Iterable[str]) -> None:
        with self._lock:
            for rule in (self.latest.keys() | self._counts.keys()) - set(rules):
                self.latest.pop(rule, None)
                self._counts.pop(rule, None)

    def refresh(self, status: RuleStatus, stores: list[IncidentStore]) -> None:
        """Reads what the stores have of a rule on its cameras. Other programs may share a store, and a rule's name."""
        rule = status.rule.name
        sources = {camera.source for camera in status.cameras}
        today = midnight()
        counts: Counter[str | None] = Counter()
        try:
            for store in stores:
                for total in store.totals(Query(since=today.timestamp(), rule=rule)):
                    if total.source in sources:
                        counts[total.direction] += total.incidents
            self._refresh_latest(rule, sources, stores)
        except NanoError:
            self._counts[rule] = (today, None)
            raise
        self._counts[rule] = (today, counts)

    def _refresh_latest(self, rule: str, sources: set[str], stores: list[IncidentStore]) -> None:
        """Finds the latest incident after a restart or a deletion, and the picture of one that came without."""
        shown = self.latest.get(rule)
        stored = None
        if shown and shown.incident:
            stored = next(filter(None, (store.get(shown.incident) for store in stores)), None)
            if not stored and not shown.was_stored:  # It has not reached the disk yet.
                return
        if shown and stored:
            latest = shown._replace(jpeg=shown.jpeg or _from_store(stored).jpeg, was_stored=True)
        else:
            pages = [store.page(Query(rule=rule, source=source), limit=1) for store in stores for source in sources]
            newest = max((page[0] for page in pages if page), key=lambda incident: incident.date, default=None)
            latest = _from_store(newest) if newest else Latest(None)
        with self._lock:
            if self.latest.get(rule) is shown:
                self.latest[rule] = latest
