"""The cameras of an Alerts node, and the thread that checks on them while they send nothing."""

import threading
import time
from collections import deque
from contextlib import suppress

from nano import Plugin
from nano.errors import InputError, NanoError, unknown
from nano_plugins.incidents.writer import MOST_BYTES
from nano_plugins.nodes.alerts.camera import Camera
from nano_plugins.nodes.alerts.feed import Feed, camera_name, sources_of
from nano_plugins.nodes.alerts.lane import Orders
from nano_plugins.nodes.alerts.reporter import Reporters
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services
from nano_plugins.nodes.alerts.status import CameraStatus
from nano_plugins.nodes.browser_camera import BrowserCamera
from nano_plugins.nodes.frame_gate import FrameGate
from nano_plugins.nodes.video_source import VideoSource
from nano_vision.frame import Frame

_CHECK_SECONDS = 0.1
_MOST_CAMERAS = 64


def _is_camera(source: Plugin) -> bool:
    """Returns whether a source is known to give frames that carry its own name."""
    return isinstance(source, VideoSource | BrowserCamera)


def check_sources(node: Plugin, rules: list[Rule]) -> None:
    """Refuses photos, an input that is given twice, and a rule for a camera that the node does not have."""
    sources = sources_of(node)
    locations = set()
    for source in sources:
        if not isinstance(source, VideoSource):
            continue
        if source.address.kind == "photos":
            raise InputError(f"{source.name} gives separate photos, but an incident needs a camera or a video.")
        if source.address.location in locations:
            raise InputError(f"{source.address.name} is given twice, and its events could not be told apart.")
        locations.add(source.address.location)
    if sources and all(map(_is_camera, sources)):
        names = {name for source in sources for name in (source.name, camera_name(source))}
        for rule in rules:
            if rule.camera is not None and rule.camera not in names:
                raise unknown("camera", rule.camera, (source.name for source in sources))


class Cameras:
    """Finds the camera of each frame, follows the graph's sources, and tells the graph whether work is left."""

    def __init__(self, services: Services, orders: Orders, reporters: Reporters) -> None:
        self._services = services
        self._node = services.node
        self._orders = orders
        self._reporters = reporters
        self._cameras: list[Camera] = []
        self._removed: deque[str] = deque(maxlen=_MOST_CAMERAS)
        """The names of cameras that have left the graph. Their last frames may still wait in another node."""
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._claimed = 0
        self._check()
        threading.Thread(target=self._keep_checking, name=f"{self._node.name}-cameras", daemon=True).start()

    def offer(self, frame: Frame, sender: Plugin | None) -> None:
        with self._lock:
            camera = self._camera_of(frame, sender)
            if camera is None:
                self._node.report_drop("disconnected")
                return
            camera.feed.note(frame, sender)
            if camera.feed.state in ("waiting", "ended"):
                camera.enter("running")
            camera.frame_bytes = frame.pixels.nbytes
            camera.follow_rules()
        camera.offer(frame)
        self.note_progress()
        if not frame.live:
            camera.feed.is_held_up = True
            for lane in camera.lanes.values():
                lane.wait_until_seen()
            camera.feed.is_held_up = False

    def status(self, rule: Rule) -> tuple[CameraStatus, ...]:
        return tuple(camera.status(rule) for camera in self._cameras if camera.has_rule(rule))

    def note_progress(self) -> None:
        with self._lock:
            # The lanes come first, since they hand their work on to the reporters.
            self._node.set_unfinished(any(camera.is_busy for camera in self._cameras) or self._reporters.is_busy)

    def close(self, deadline: float) -> None:
        self._closed.set()
        for camera in self._cameras:
            camera.retire()
        for camera in self._cameras:
            for lane in camera.lanes.values():
                lane.join(deadline)
        self._reporters.wait(deadline)
        self._node.set_unfinished(False)

    def _add(self, name: str | None, source: Plugin | None) -> Camera:
        if len(self._cameras) >= _MOST_CAMERAS:
            raise InputError(f"{self._node.name} takes at most {_MOST_CAMERAS} cameras, by the source of their frames.")
        camera = Camera(Feed(name, source, self._node), self._services, self._orders)
        camera.gates = self._node.find_upstream(FrameGate)
        self._cameras = [*self._cameras, camera]
        return camera

    def _named(self, name: str) -> Camera | None:
        return next((each for each in self._cameras if each.feed.name == name and not each.feed.is_disconnected), None)

    def _camera_of(self, frame: Frame, sender: Plugin | None) -> Camera | None:
        if camera := self._named(frame.camera):
            return camera
        self._follow_sources()
        if camera := self._named(frame.camera):
            return camera
        sources = sources_of(sender or self._node)
        if frame.camera in self._removed and all(map(_is_camera, sources)):
            return None
        others = [source for source in sources if not _is_camera(source)] or sources
        return self._add(frame.camera, others[0] if len(others) == 1 else None)

    def _follow_sources(self) -> None:
        """Adds a camera for each new source, and forgets those that have left the graph."""
        sources = sources_of(self._node)
        gates = self._node.find_upstream(FrameGate)
        for camera in self._cameras:
            camera.gates = gates
            if camera.feed.source and camera.feed.source not in sources and not camera.feed.is_disconnected:
                camera.feed.is_disconnected = True
                self._removed.append(camera.feed.name)
            if camera.feed.is_disconnected and camera.feed.state == "ended" and not camera.is_busy:
                camera.retire()
                self._cameras = [each for each in self._cameras if each is not camera]
        known = [camera.feed.source for camera in self._cameras if not camera.feed.is_disconnected]
        for source in sources:
            if _is_camera(source) and source not in known and len(self._cameras) < _MOST_CAMERAS:
                self._add(None, source)

    def _memory(self) -> int:
        frames = sum(camera.memory for camera in self._cameras)
        return frames and frames + MOST_BYTES

    def _claim_memory(self) -> None:
        size = self._memory()
        if size == self._claimed or not any(camera.frame_bytes for camera in self._cameras):
            return
        self._claimed = size
        try:
            self._node.claim_memory(size)
        except NanoError as error:
            problem = f"No frames are kept for a slow model to go back to, so short visits may be missed. {error}"
            self._services.problems.set(self, problem)
            for camera in self._cameras:
                camera.is_short_of_memory = True
            with suppress(NanoError):  # That has just been reported, and alerts go on regardless.
                self._claimed = self._memory()
                self._node.claim_memory(self._claimed)

    def _check(self) -> None:
        with self._lock:
            self._follow_sources()
            events = [camera.enter(camera.feed.present_state()) for camera in self._cameras]
            for camera in self._cameras:
                camera.follow_rules()
            self._claim_memory()
        for event in filter(None, events):
            self._node.output(event, source=event["source"], timestamp=event["time"], survives_interrupt=True)
        self.note_progress()

    def _keep_checking(self) -> None:
        while not self._closed.wait(_CHECK_SECONDS) and not self._node.stopping.is_set():
            try:
                self._check()
            except Exception as error:  # Without this thread, no camera would ever be found lost.
                self._node.report_problem(error)
                time.sleep(1)
