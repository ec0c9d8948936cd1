"""An incident on its way from the rule that finds it to the reporter that announces it."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.incident_clip import IncidentClip
from nano_plugins.nodes.alerts.judges import Look
from nano_vision.clips import Recording, recover_clip


@dataclass
class OpenIncident:
    """An incident that has started, with what is being gathered for its end."""

    record: Incident
    origin: float
    """Its start, by `clock_of`."""
    is_from_file: bool = False
    best: Look | None = None
    """The look for its snapshot. After a restart it is None until one beats the stored snapshot."""
    recording: Recording | None = None
    is_announced: bool = False
    seen: IncidentClip | None = None
    """What the looks have seen of it, if the model that will describe it watches video."""
    noticed_at: float = field(default_factory=time.monotonic)


def clip_path(folder: Path, record: Incident) -> Path:
    return folder / f"{record.id}.mp4"


def recovered_clip(folder: Path | None, record: Incident) -> Path | None:
    """Returns the clip that an earlier run made of an incident, whether that was stopped or killed."""
    if folder and not record.clip and recover_clip(clip_path(folder, record)):
        return clip_path(folder, record)
    return record.clip
