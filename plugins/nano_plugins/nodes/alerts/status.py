"""What an Alerts node says of its present state, for Home Assistant and the Live view."""

from dataclasses import dataclass
from typing import Any

from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.rules import Rule


@dataclass(frozen=True)
class CameraStatus:
    """The state of one rule on one camera."""

    source: str
    """The camera's name in events."""
    node: str
    """The name of its source node."""
    is_watched: bool
    """Whether its frames are being judged: it has delivered, is not lost, has not ended, and the model works."""
    incident: Incident | None = None
    """The open incident, once people have been told of it."""
    score: float | None = None
    """The score of the latest look."""
    count: int | None = None
    """The steady number of detected objects in the zone."""
    detections: tuple[dict[str, Any], ...] = ()
    """The latest boxes in the zone, as the Detector node writes them."""


@dataclass(frozen=True)
class RuleStatus:
    """The state of one rule on each camera that it applies to."""

    rule: Rule
    is_armed: bool
    is_within_hours: bool
    cameras: tuple[CameraStatus, ...]
