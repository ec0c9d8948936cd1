"""Tells whether a source is delivering frames. Its pictures cannot, since a still scene gives the same one again."""

import time

from nano import Plugin
from nano.graph.stats import stats_of
from nano.server.hub import Json
from nano_plugins import BrowserCamera, VideoSource
from nano_vision.frame import Frame

_FRESH_SECONDS = 3


class Feed:
    """What the Live view knows of one source node."""

    def __init__(self, node: Plugin) -> None:
        self.node = node
        self._stream: str | None = None
        self._last_frame_at: float | None = None
        self._last_healthy_at = time.monotonic()

    @property
    def is_camera(self) -> bool:
        return isinstance(self.node, VideoSource | BrowserCamera) or self._stream is not None

    @property
    def sources(self) -> set[str | None]:
        """The names that it has in events, which are known for most cameras before their first frame."""
        return {self._stream, self.node.address.name if isinstance(self.node, VideoSource) else self.node.name}

    def note(self, frame: Frame) -> None:
        self._stream = frame.camera
        self._last_frame_at = time.monotonic()

    def _state(self, problem: str | None) -> str:
        last_frame_at = self._last_frame_at
        if self.node.has_finished():
            return "down" if problem and last_frame_at is None else "ended"
        is_fresh = last_frame_at is not None and time.monotonic() - last_frame_at < _FRESH_SECONDS
        if problem:  # A camera that cannot keep up has a problem, and still delivers.
            return "live" if is_fresh and last_frame_at and last_frame_at > self._last_healthy_at + 0.5 else "down"
        if isinstance(self.node, BrowserCamera):
            return "live" if is_fresh else "off"
        if last_frame_at is None:
            return "waiting"
        # A VideoSource reports a silent camera itself, and may have any interval between its frames.
        return "live" if is_fresh or isinstance(self.node, VideoSource) else "idle"

    def describe(self) -> Json:
        """Returns its `state`, its `problem`, and whether a `browser` feeds it. Call it several times a second."""
        problem = stats_of(self.node).problem
        if not problem:
            self._last_healthy_at = time.monotonic()
        return {"state": self._state(problem), "problem": problem, "browser": isinstance(self.node, BrowserCamera)}
