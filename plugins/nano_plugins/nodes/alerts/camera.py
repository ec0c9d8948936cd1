"""One camera of an Alerts node, with the lanes that look at it."""

import time
from functools import partial

from nano_plugins.nodes.alerts.events import Event, camera_event
from nano_plugins.nodes.alerts.feed import Feed, FeedState
from nano_plugins.nodes.alerts.lane import Lane, Orders
from nano_plugins.nodes.alerts.recent_frames import CAPACITY
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services
from nano_plugins.nodes.alerts.status import CameraStatus
from nano_plugins.nodes.frame_gate import FrameGate
from nano_vision.clips import CLIP_MEMORY_BYTES
from nano_vision.frame import Frame

Kind = tuple[bool, bool]
"""Whether a rule asks, and whether it detects."""

_REPORTING_DELAY = 30
"""The seconds of footage that are kept besides the time before an incident, since a slow model reports late."""
_FRAMES_OF_A_RULE = 2


def _kind(rule: Rule) -> Kind:
    return bool(rule.question), bool(rule.detect)


class Camera:
    """Hands one camera's frames to its lanes, and says when it is lost. The node's lock guards its changes."""

    def __init__(self, feed: Feed, services: Services, orders: Orders) -> None:
        self.feed = feed
        self.lanes: dict[Kind, Lane] = {}
        self.gates: list[FrameGate] = []
        """The gates between the camera and the node, which must let a second look through."""
        self.frame_bytes = 0
        self.is_short_of_memory = False
        self._services = services
        self._orders = orders

    def has_rule(self, rule: Rule) -> bool:
        return rule.camera in (None, self.feed.name, self.feed.node_name)

    def rules(self, kind: Kind | None = None) -> list[Rule]:
        return [rule for rule in self._orders.rules() if self.has_rule(rule) and kind in (None, _kind(rule))]

    @property
    def is_busy(self) -> bool:
        """Whether a run over files must go on. That includes waiting for the source's end, which ends its incidents."""
        awaits_end = self.feed.source is not None and self.feed.state == "running"
        return awaits_end or any(lane.is_busy for lane in self.lanes.values())

    @property
    def memory(self) -> int:
        rules = self.rules()
        recent = CAPACITY if any(not rule.detect for rule in rules) and not self.is_short_of_memory else 1
        frames = recent + _FRAMES_OF_A_RULE * len(rules) if rules else 0
        return frames * self.frame_bytes + CLIP_MEMORY_BYTES * self.feed.has_own_footage

    def follow_rules(self) -> None:
        """Starts the lanes and the footage that the present rules need."""
        rules = self.rules()
        kinds = set() if self.feed.state == "waiting" else set(map(_kind, rules))
        for kind in kinds - self.lanes.keys():
            lane = Lane(self.feed, self._services, self._orders, partial(self.rules, kind), self._open_gates)
            self.lanes = self.lanes | {kind: lane}
        for (_, detects), lane in self.lanes.items():
            lane.recent.capacity = 1 if detects or self.is_short_of_memory else CAPACITY
        waits = [rule.start_after for rule in rules if not rule.line]
        if waits and self._services.clip_folder:
            self.feed.keep_footage(self._services.before + max(waits) + _REPORTING_DELAY)

    def offer(self, frame: Frame) -> None:
        self.feed.add_to_footage(frame)
        for lane in self.lanes.values():
            lane.offer(frame)
        if any(watch.needs_look and watch.latest for lane in self.lanes.values() for watch in lane.watches.values()):
            self._open_gates()

    def _open_gates(self) -> None:
        for gate in self.gates:
            gate.let_through(self.feed.name)

    def enter(self, state: FeedState) -> Event | None:
        """Changes the camera's state, and returns the event that says so if it is lost or back."""
        before, self.feed.state = self.feed.state, state
        if state == before:
            return None
        if state == "ended":
            self.feed.end_footage()
        for lane in self.lanes.values():
            lane.wake()
        if not self.rules() or (state != "lost" and (before, state) != ("lost", "running")):
            return None
        silence = time.monotonic() - (self.feed.heard_at or 0)
        return camera_event(state == "lost", self.feed.name, time.time() - silence)

    def retire(self) -> None:
        for lane in self.lanes.values():
            lane.is_retired = True

    def status(self, rule: Rule) -> CameraStatus:
        feed = self.feed
        lane = self.lanes.get(_kind(rule))
        watch = lane.watches.get(rule.name) if lane else None
        is_watched = feed.state == "running" and lane is not None and lane.failing_since is None
        look = watch.latest if watch else None
        incident = watch.incident if watch else None
        return CameraStatus(
            feed.name,
            feed.node_name,
            is_watched and (look is not None or self._orders.why_paused(rule) is not None),
            incident.record if incident and incident.is_announced else None,
            look.score if look else None,
            look.count if look else None,
            look.detections if look else (),
        )
