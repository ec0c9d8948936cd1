"""Finds what a folder holds, and reads its incidents or its logged events as entries."""

import json
import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from nano.errors import InputError
from nano.files import disk_errors
from nano_plugins.commands.events.entry import Entry
from nano_plugins.commands.events.output import RECORDS
from nano_plugins.incidents.database import DATABASE
from nano_plugins.incidents.record import Incident, as_json, default_folder
from nano_plugins.incidents.store import IncidentStore, Query

logger = logging.getLogger(__name__)

_EVENT_NAME = re.compile(r"event-[0-9]{12}\.json")
_LONGEST_VIDEO = 10**7
"""A `time` below this many seconds is a position in a video file, and not a date."""
_LAST_DATE = 10**11
_DAY = 86400


def _length(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _what_happened(incident: Incident) -> str:
    if incident.kind == "crossing":
        return f"{incident.label} crossed {incident.direction}"
    if incident.description:
        return incident.description
    if incident.label and incident.count and incident.count > 1:
        return f"{incident.label} ({incident.count} at once)"
    return incident.label or ""


def incident_entry(incident: Incident) -> Entry:
    is_from_file = incident.start < _LONGEST_VIDEO and incident.date - incident.start > _DAY
    duration = "open" if incident.duration is None else _length(incident.duration)
    cells = {
        "In video": _length(incident.start) if is_from_file else "",
        "Lasted": duration if incident.kind == "incident" else "",
        "Rule": incident.rule,
        "Camera": incident.source,
        "Score": f"{incident.score:.2f}",
        "Mark": incident.mark or "",
        "What": _what_happened(incident),
    }
    files = {key: path for key, path in (("snapshot", incident.snapshot), ("clip", incident.clip)) if path}
    return Entry(incident.date, as_json(incident), files, cells)


class StoredIncidents:
    """The incidents in a folder."""

    def __init__(self, folder: Path) -> None:
        self._store = IncidentStore(folder)

    def names(self, field: str) -> set[str]:
        """Returns the values that "rule" or "source" has."""
        return set(self._store.rules() if field == "rule" else self._store.sources())

    def entries(self, query: Query, limit: int | None) -> Iterable[Entry]:
        """Returns the matches oldest first. With a limit, they are the newest."""
        incidents = self._store.each(query) if limit is None else reversed(self._store.page(query, limit=limit))
        return map(incident_entry, incidents)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _event_entry(path: Path) -> Entry:
    """Reads an event. Its snapshot is known by the record's own name, whatever the record says."""
    record = json.loads(path.read_bytes(), parse_constant=str)
    if not isinstance(record, dict):
        raise ValueError("It is not an object.")
    time = record.get("time")
    time = time if isinstance(time, int | float) and 0 <= time < _LAST_DATE else None
    date = path.stat().st_mtime if time is None or time < _LONGEST_VIDEO else time
    snapshot = path.with_suffix(".jpg")
    files = {"snapshot": snapshot} if snapshot.is_file() and not snapshot.is_symlink() else {}
    cells = {
        "In video": _length(time) if time is not None and date - time > _DAY else "",
        "Rule": _text(record.get("rule")),
        "Camera": _text(record.get("source")),
        "Prompt": _text(record.get("prompt")),
        "What": _text(record.get("text", record.get("event", record))),
    }
    record = {"id": path.stem, "date": date} | record | {"snapshot": str(snapshot) if files else None}
    return Entry(date, record, files, cells)


class LoggedEvents:
    """The events that an EventLog has written. They have no index, so each is read."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def _read_all(self, warn: bool) -> Iterator[Entry]:
        for path in self._paths:
            try:
                yield _event_entry(path)
            except FileNotFoundError:  # The log is running, and has just deleted it.
                continue
            except (OSError, ValueError, RecursionError) as cause:
                if warn:
                    logger.warning("Left out %s: %s.", path, getattr(cause, "strerror", "it is damaged"))

    def names(self, field: str) -> set[str]:
        return {_text(entry.record.get(field)) for entry in self._read_all(warn=False)} - {""}

    def entries(self, query: Query, limit: int | None) -> Iterable[Entry]:
        matches = (
            entry
            for entry in self._read_all(warn=True)
            if (query.since is None or entry.date >= query.since)
            and (query.until is None or entry.date < query.until)
            and query.source in (None, entry.cells["Camera"])
            and query.rule in (None, entry.cells["Rule"])
        )
        return matches if limit is None else deque(matches, min(limit, len(self._paths)))


Archive = StoredIncidents | LoggedEvents


def _wrong_folder(folder: Path, names: list[str]) -> InputError:
    """Says what is there instead, and names a folder next to it that may have been meant."""
    if RECORDS in names:
        return InputError(f"{folder} is an export. Its records are the lines of JSON in {RECORDS}.")
    clips = sum(name.endswith(".mp4") for name in names)
    found = (
        f"clips ({clips}), whose records are kept in another folder" if clips else f"other files, such as {names[0]}"
    )
    nearby = [*(folder / name for name in names), folder.parent]
    stores = [path for path in nearby if os.path.isfile(path / DATABASE)]
    fix = f"Did you mean {stores[0]}?" if stores else f"The default folder is {default_folder()}."
    return InputError(f"{folder} holds no incidents and no event log, but {found}. {fix}")


def find_archives(folder: Path) -> list[Archive]:
    """Returns what a folder holds, which is nothing if it is empty. A folder of other things is an error."""
    with disk_errors(f"look into {folder}"):
        names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    archives: list[Archive] = []
    if events := [folder / name for name in names if _EVENT_NAME.fullmatch(name)]:
        archives.append(LoggedEvents(events))
    if DATABASE in names:
        archives.append(StoredIncidents(folder))
    if names and not archives and names != ["clips"]:  # The first clip can begin before its incident is stored.
        raise _wrong_folder(folder, names)
    return archives
