"""The events that an Alerts node puts out. docs/alerts.md lists their keys."""

from pathlib import Path
from typing import Any

from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.event_fields import FRAME_FIELDS, Fields

Event = dict[str, Any]

_KEYS = (
    *("event", "incident", "rule", "source", "time", "score", "label", "count", "confirmed", "snapshot"),
    *("start", "duration", "clip", "description", "reason", "direction", "track", "box"),
)
EVENT_FIELDS: Fields = {key: {} for key in _KEYS} | {"header": FRAME_FIELDS["header"]}


def _text(path: Path | None) -> str | None:
    return None if path is None else str(path)


def _common(event: str, record: Incident, time: float) -> Event:
    of_some = {"label": record.label, "count": record.count, "confirmed": record.confirmed}
    return {
        "event": event,
        "incident": record.id,
        "rule": record.rule,
        "source": record.source,
        "time": round(time, 3),
        "score": round(record.score, 4),
        **{key: value for key, value in of_some.items() if value is not None},
        "snapshot": _text(record.snapshot),
    }


def start_event(record: Incident) -> Event:
    return _common("start", record, record.start)


def end_event(record: Incident) -> Event:
    assert record.end is not None
    return _common("end", record, record.end) | {
        "start": round(record.start, 3),
        "duration": round(record.end - record.start, 3),
        "clip": _text(record.clip),
        "description": record.description,
        "reason": record.reason,
    }


def crossing_event(record: Incident, box: list[float]) -> Event:
    return _common("crossing", record, record.start) | {
        "direction": record.direction,
        "track": record.track,
        "box": box,
    }


def camera_event(is_lost: bool, source: str, time: float) -> Event:
    return {"event": "camera_lost" if is_lost else "camera_back", "source": source, "time": round(time, 3)}
