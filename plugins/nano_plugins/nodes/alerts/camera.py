"""One camera of an Alerts node, with the lanes that look at it."""

import time
from functools import partial
from typing import NamedTuple

from nano_plugins.nodes.alerts.events import Event, camera_event
from nano_plugins.nodes.alerts.feed import Feed, FeedState
from nano_plugins.nodes.alerts.incident_clip import CLIP_BYTES
from nano_plugins.nodes.alerts.lane import Lane, Orders
from nano_plugins.nodes.alerts.recent_frames import CAPACITY
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services
from nano_plugins.nodes.alerts.status import CameraStatus
from nano_plugins.nodes.frame_gate import FrameGate
from nano_vision.clips import CLIP_MEMORY_BYTES
from nano_vision.frame import Frame

_REPORTING_DELAY = 30
"""The seconds of footage that are kept besides the time before an incident, since a slow model reports late."""
_FRAMES_OF_A_RULE = 2


class Kind(NamedTuple):
    """What a rule's looks take. Rules of one kind share a lane."""

    asks: bool
    detects: bool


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

    def rules(self) -> list[Rule]:
        return list(filter(self.has_rule, self._orders.rules()))

    def _kind(self, rule: Rule) -> Kind:
        is_confirmed = self._services.confirmer is not None and not rule.line
        return Kind(asks=bool(rule.question) or is_confirmed, detects=bool(rule.detect))

    def _rules_of_lane(self, kind: Kind) -> list[Rule]:
        """Returns the rules of one kind. One that has changed its kind waits until its old lane has let it go."""
        taken = {name for other, lane in self.lanes.items() if other != kind for name in lane.watches}
        return [rule for rule in self.rules() if self._kind(rule) == kind and rule.name not in taken]

    @property
    def is_busy(self) -> bool:
        """Whether a run over files must go on. That includes waiting for the source's end, which ends its incidents."""
        return self.feed.will_end or any(lane.is_busy for lane in self.lanes.values())

    @property
    def memory(self) -> int:
        rules = self.rules()
        recent = CAPACITY if any(not rule.detect for rule in rules) and not self.is_short_of_memory else 1
        frames = recent + _FRAMES_OF_A_RULE * len(rules) if rules else 0
        described = CLIP_BYTES * len(rules) if self._services.viewer.watches_video else 0
        return frames * self.frame_bytes + described + CLIP_MEMORY_BYTES * self.feed.has_own_footage

    def follow_rules(self) -> None:
        """Starts the lanes and the footage that the present rules need."""
        rules = self.rules()
        kinds = set() if self.feed.state == "waiting" else set(map(self._kind, rules))
        for kind in kinds - self.lanes.keys():
            lane = Lane(self.feed, self._services, self._orders, partial(self._rules_of_lane, kind), self._open_gates)
            self.lanes = self.lanes | {kind: lane}
        for kind, lane in self.lanes.items():
            lane.recent.capacity = 1 if kind.detects or self.is_short_of_memory else CAPACITY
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
            lane.wake()

    def status(self, rule: Rule) -> CameraStatus:
        feed = self.feed
        lane = self.lanes.get(self._kind(rule))
        watch = lane.watches.get(rule.name) if lane else None
        is_watched = feed.state == "running" and lane is not None and watch is not None and watch not in lane.failures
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
