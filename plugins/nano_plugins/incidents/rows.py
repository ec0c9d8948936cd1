"""Converts between an incident and its row in the database."""

import json
import math
import sqlite3
from pathlib import Path
from typing import Any

from nano.errors import InputError, unknown
from nano_plugins.incidents.files import IncidentFiles, size_of
from nano_plugins.incidents.record import Incident, is_id

MARKS = ("right", "wrong")
_DETAILS = ("start", "last_seen", "end", "score", "settings", "count", "track", "description", "reason", "confirmed")
"""The fields that nothing is selected by. They share one column of JSON."""


def storable(text: str) -> str:
    """Replaces what SQLite cannot store, such as the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="replace").decode()


def stored_mark(mark: str | None) -> str:
    if mark is not None and mark not in MARKS:
        raise unknown("mark", mark, MARKS)
    return mark or ""


def to_row(incident: Incident, files: IncidentFiles) -> dict[str, Any]:
    """Returns the columns of a new incident that has no snapshot yet."""
    if not is_id(incident.id):
        raise InputError(f"An incident's id is up to 64 letters, digits, _ and -, not {incident.id!r}.")
    seconds = float((incident.last_seen if incident.end is None else incident.end) - incident.start)
    if not all(map(math.isfinite, (incident.date, seconds, incident.last_seen, incident.score))):
        raise InputError(f"The times and the score of the incident {incident.id} must be finite numbers.")
    try:
        details = {name: getattr(incident, name) for name in _DETAILS}
        details_json = json.dumps(details, separators=(",", ":"), default=lambda numpy_number: numpy_number.item())
    except (AttributeError, TypeError, ValueError) as cause:
        raise InputError(f"The incident {incident.id} cannot be written as JSON: {cause}.") from None
    return {
        "id": incident.id,
        "rule": storable(incident.rule),
        "source": storable(incident.source),
        "kind": incident.kind,
        "mark": stored_mark(incident.mark),
        "date": float(incident.date),
        "seconds": seconds,
        "is_open": incident.end is None,
        "direction": incident.direction,
        "label": incident.label and storable(incident.label),
        "has_snapshot": False,
        "has_clip": incident.clip is not None,
        "clip_folder": incident.clip and files.folder_of_clip(incident.id, Path(incident.clip)),
        "bytes": 0,
        "details": details_json,
    }


def find_row(connection: sqlite3.Connection, id: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = connection.execute("SELECT * FROM incidents WHERE id = ?", [storable(id)]).fetchone()
    return row


def write_row(connection: sqlite3.Connection, row: dict[str, Any], files: IncidentFiles) -> None:
    """Adds a row or updates it. An update keeps the date, the mark, the snapshot and the place of the clip."""
    old = find_row(connection, row["id"])
    if old:
        row = row | {
            "date": old["date"],
            "mark": old["mark"],
            "has_snapshot": row["has_snapshot"] or old["has_snapshot"],
            "clip_folder": row["clip_folder"] or old["clip_folder"],
        }
    row = row | {"bytes": size_of(files.all_of(row["id"], row["clip_folder"]))}
    names = ", ".join(row)
    values = ", ".join(f":{name}" for name in row)
    if old:
        connection.execute(f"UPDATE incidents SET ({names}) = ({values}) WHERE id = :id", row)
    else:
        connection.execute(f"INSERT INTO incidents ({names}) VALUES ({values})", row)


def read_details(text: str) -> dict[str, Any]:
    try:
        details = json.loads(text)
        return {name: details[name] for name in _DETAILS}
    except (ValueError, KeyError, TypeError):
        raise sqlite3.DatabaseError("a record is malformed") from None


def _unless_link(path: Path) -> Path | None:
    """A link could lead to any file, which the server would then hand out."""
    try:
        return None if path.is_symlink() else path
    except OSError:
        return None


def from_row(row: sqlite3.Row, files: IncidentFiles) -> Incident:
    id = row["id"]
    has_snapshot = is_id(id) and row["has_snapshot"]
    has_clip = is_id(id) and row["has_clip"] and row["clip_folder"]
    return Incident(
        **{name: row[name] for name in ("id", "rule", "source", "date", "kind", "direction", "label")},
        **read_details(row["details"]),
        snapshot=_unless_link(files.snapshot(id)) if has_snapshot else None,
        clip=_unless_link(files.clip(id, row["clip_folder"])) if has_clip else None,
        mark=row["mark"] or None,
    )
