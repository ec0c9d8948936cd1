"""Follows the source behind one camera's frames, to tell a lost camera from a quiet one."""

import time
from typing import Literal

from nano import Plugin
from nano.graph import control
from nano.graph.stats import stats_of
from nano_plugins.nodes.video_source import VideoSource
from nano_vision.clips import Footage, FrameFootage
from nano_vision.frame import Frame

FeedState = Literal["waiting", "running", "lost", "ended"]

_SILENCE_SECONDS = 10.0
"""How long a source that is not a VideoSource may be silent."""


def sources_of(node: Plugin) -> list[Plugin]:
    """Returns the sources whose frames can reach a node. A source is its own."""
    return [plugin for plugin in (node, *node.find_upstream(Plugin)) if not plugin.input_names]


def camera_name(source: Plugin) -> str:
    """Returns the `source` that a source node's frames have."""
    return source.address.name if isinstance(source, VideoSource) else source.name


class Feed:
    """The state and the footage of one camera. It counts the source's own frames, so a gate between hides nothing."""

    def __init__(self, name: str | None, source: Plugin | None, node: Plugin) -> None:
        """`source` is None if the frames may be those of several of the node's sources."""
        self._node = node
        self._name = name
        self.source = source
        self.state: FeedState = "waiting"
        self.is_file = bool(getattr(source, "is_finite", False))
        self.footage: Footage | None = None
        self.is_disconnected = False
        self.is_held_up = False
        """Whether the source is waiting for the node to look at its last frame, so that its silence is no fault."""
        self._own_footage: FrameFootage | None = None
        self._silence_limit = source.silence_limit() if isinstance(source, VideoSource) else _SILENCE_SECONDS
        self._seconds_kept = 0.0
        self._frames_sent = 0
        self._is_direct = False
        """Whether its frames come straight from the source, which may have other cameras too."""
        self.heard_at: float | None = None
        """When it last sent a frame or, if it never has, first reported a problem. It is by `time.monotonic`."""

    @property
    def name(self) -> str:
        """The `source` of its frames. Until the first, a VideoSource may change that to differ from its twin."""
        return camera_name(self.source) if self.source and self._name is None else str(self._name)

    @property
    def node_name(self) -> str:
        return self.source.name if self.source else self.name

    @property
    def will_end(self) -> bool:
        """Whether it is running, and has a source that can say when it is over."""
        return self.state == "running" and bool(self.source or sources_of(self._node))

    @property
    def has_own_footage(self) -> bool:
        return self._own_footage is not None

    def keep_footage(self, seconds: float) -> None:
        if self.footage is None and isinstance(self.source, VideoSource):
            self.footage = self.source.footage
        elif self.footage is None:
            self.footage = self._own_footage = FrameFootage()
        if self.footage and seconds > self._seconds_kept:
            self._seconds_kept = seconds
            self.footage.keep(seconds)

    def note(self, frame: Frame, sender: Plugin | None) -> None:
        self._name = frame.camera
        self._is_direct = sender is self.source
        self.heard_at = time.monotonic()
        self.is_file = self.is_file or (self.source is None and not frame.live)

    def add_to_footage(self, frame: Frame) -> None:
        if self._own_footage:
            self._own_footage.add(frame)

    def end_footage(self) -> None:
        """Tells the clips that no more frames will come, so that none waits for them."""
        if self._own_footage:
            self._own_footage.close()

    def _has_ended(self) -> bool:
        if self.is_disconnected:
            return True
        sources = [self.source] if self.source else sources_of(self._node)
        if not sources or not all(source.has_finished() for source in sources):
            return False
        between = [plugin for plugin in self._node.find_upstream(Plugin) if set(sources_of(plugin)) & set(sources)]
        return control.wait(lambda: between, 0)  # Its last frames may still be on their way.

    def present_state(self) -> FeedState:
        if self.state == "ended" or self._has_ended():
            return "ended"
        now = time.monotonic()
        if self.is_held_up:
            self.heard_at = now
        if self.source and not self._is_direct:
            stats = stats_of(self.source)
            if stats.sent != self._frames_sent or (stats.problem and self.heard_at is None):
                self._frames_sent = stats.sent
                self.heard_at = now
        if not self.is_file and self.heard_at is not None and now - self.heard_at > self._silence_limit:
            return "lost"
        return "waiting" if self.state == "waiting" else "running"
