"""What is known about one incident or one line crossing."""

import re
import secrets
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from nano.files import nano_home

Kind = Literal["incident", "crossing"]
Mark = Literal["right", "wrong"]

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,63}")


def default_folder() -> Path:
    return nano_home() / "incidents"


def new_id(date: float) -> str:
    """Returns an id that is unique without a look at the disk, so that an alert never waits for one."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.localtime(date))}-{secrets.token_hex(3)}"


def is_id(text: object) -> bool:
    """Returns whether some text can be an incident's id, which is also the stem of its files' names."""
    return isinstance(text, str) and bool(_ID.fullmatch(text))


@dataclass(frozen=True)
class Incident:
    """A stretch of time during which a rule held on one camera. A crossing is one that ends as it starts."""

    id: str
    rule: str
    source: str
    date: float
    """When it started, in seconds since 1970. For a video file, that is when nano looked at it."""
    start: float
    """When it started, by the clock of its frames, which for a video file counts from the file's start."""
    last_seen: float
    """When its rule was last known to hold, by that clock."""
    end: float | None = None
    """When it ended, by that clock, or None while it is open."""
    kind: Kind = "incident"
    score: float = 0.0
    """The probability of yes, or the detector's score, for its snapshot."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The rule as it was then, as `Rule.as_json` gives it."""
    label: str | None = None
    """What the detector found."""
    count: int | None = None
    """The most objects that were in the zone at once."""
    direction: str | None = None
    track: int | None = None
    description: str | None = None
    reason: str | None = None
    """Why it ended."""
    confirmed: bool | None = None
    """Whether a second model agreed. It is None if there is none, or if that gave no answer."""
    snapshot: Path | None = None
    clip: Path | None = None
    mark: Mark | None = None
    """What a person has said of it."""

    @property
    def duration(self) -> float | None:
        return None if self.end is None else self.end - self.start


def as_json(incident: Incident) -> dict[str, Any]:
    """Returns all the fields and `duration`, with paths as text."""
    return asdict(incident) | {
        "snapshot": incident.snapshot and str(incident.snapshot),
        "clip": incident.clip and str(incident.clip),
        "duration": incident.duration,
    }
