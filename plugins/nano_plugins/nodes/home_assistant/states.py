"""The states of a device's entities, as the payloads of their topics."""

import json
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator

from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus
from nano_plugins.nodes.home_assistant.discovery import Device, cameras_by_name
from nano_plugins.nodes.home_assistant.history import History, midnight

PULSE_SECONDS = 1.0
"""How long a sensor is on for a crossing, or for an incident that was over before it could be shown."""
_EVENT_SECONDS = 1.0
"""How long an open incident waits for its event, which brings the picture."""
_STALE_SECONDS = 10
_FIRST_LOOK_SECONDS = 30
"""How long a camera that is not lost may go unwatched, as it does until a new or armed rule has had its first look."""
_MOST_WAITING = 4
_UNKNOWN = b"None"


def _on_or_off(is_on: bool) -> bytes:
    return b"ON" if is_on else b"OFF"


class Sensor:
    """Decides when a rule's binary sensor is on. Each incident turns it on once, however short it is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: deque[tuple[str, float]] = deque(maxlen=_MOST_WAITING)
        """The incidents whose events have come and that have not been shown, each with the time of its event."""
        self._shown: deque[str] = deque(maxlen=64)
        self._on_for: set[str] = set()
        self._pulse_end = 0.0
        self._waiting_since: float | None = None

    def note_start(self, incident: str, now: float) -> None:
        with self._lock:
            if incident not in self._shown:
                self._started.append((incident, now))

    def is_on(self, open_incidents: set[str], now: float) -> bool:
        """Returns the next state to publish. It is off once between two incidents that do not overlap."""
        with self._lock:
            while self._started and now - self._started[0][1] > _STALE_SECONDS:
                self._started.popleft()
            if self._on_for & open_incidents:
                self._started.clear()
                self._show(open_incidents)
            elif self._on_for:
                if now >= self._pulse_end:
                    self._on_for = set()
            elif self._started:
                incident, _ = self._started.popleft()
                self._pulse_end = 0.0 if incident in open_incidents else now + PULSE_SECONDS
                self._show({incident})
            elif not open_incidents:
                self._waiting_since = None
            elif self._waiting_since is None:
                self._waiting_since = now
            elif now - self._waiting_since >= _EVENT_SECONDS:
                self._show(open_incidents)
            return bool(self._on_for)

    def _show(self, incidents: set[str]) -> None:
        self._on_for = incidents
        self._shown.extend(incidents - set(self._shown))
        self._waiting_since = None


class States:
    """Works out what each topic of a device should hold."""

    def __init__(self, device: Device, history: History) -> None:
        self.sensors: defaultdict[str, Sensor] = defaultdict(Sensor)
        self.lost: set[str] = set()
        """The cameras that events have reported lost."""
        self._cameras: dict[str, tuple[bytes, float]] = {}
        """Each camera's state, and when it was last watched or else first listed."""
        self._device = device
        self._history = history

    def of(self, rules: list[RuleStatus]) -> dict[str, bytes]:
        """Returns each topic's payload, in the order in which changes must be published."""
        for rule in set(self.sensors) - {status.rule.name for status in rules}:
            del self.sensors[rule]
        states = {}
        for status in rules:
            for leaf, payload in (*self._past(status), *self._present(status)):
                states[self._device.rule_topic(status.rule.name, leaf)] = payload
        self._cameras = {name: self._connectivity(name, each) for name, each in cameras_by_name(rules).items()}
        return states | {self._device.camera_topic(name): state for name, (state, _) in self._cameras.items()}

    def _connectivity(self, name: str, cameras: list[CameraStatus]) -> tuple[bytes, float]:
        now = time.monotonic()
        if any(camera.is_watched for camera in cameras):
            return b"ON", now
        state, since = self._cameras.get(name, (_UNKNOWN, now))
        is_lost = now - since > _FIRST_LOOK_SECONDS or all(camera.source in self.lost for camera in cameras)
        return (b"OFF" if is_lost else state), since

    def _past(self, status: RuleStatus) -> Iterator[tuple[str, bytes]]:
        rule = status.rule
        if latest := self._history.latest.get(rule.name):
            yield "picture", latest.jpeg
            yield "description", json.dumps({"text": latest.sentence}).encode()
        if self._history.has_counted(rule.name):
            for direction in rule.line.directions if rule.line else [None]:
                count = {"count": self._history.count(rule.name, direction), "since": midnight().isoformat()}
                yield direction or "today", json.dumps(count).encode()

    def _present(self, status: RuleStatus) -> Iterator[tuple[str, bytes]]:
        cameras = status.cameras
        open_incidents = {camera.incident.id for camera in cameras if camera.incident}
        is_on = self.sensors[status.rule.name].is_on(open_incidents, time.monotonic())
        sees_all = bool(cameras) and all(camera.is_watched for camera in cameras)
        is_known = sees_all or (is_on and any(camera.is_watched for camera in cameras))
        if not is_known:  # This goes first, so that a camera that is lost during an incident never shows as clear.
            yield "watched", b"offline"
        yield "armed", _on_or_off(status.is_armed)
        if status.rule.detect:
            counts = [camera.count for camera in cameras if camera.count is not None]
            is_counting = sees_all and status.is_armed and status.is_within_hours and len(counts) == len(cameras)
            yield "objects", str(sum(counts)).encode() if is_counting else _UNKNOWN
        yield "state", _on_or_off(is_on)
        if is_known:
            yield "watched", b"online"
