"""Follows the source behind one camera's frames, to tell a lost camera from a quiet one."""

import math
import time
from typing import Literal

from nano import Plugin
from nano.graph.stats import stats_of
from nano_plugins.nodes.video_source import VideoSource
from nano_vision.clips import Footage, FrameFootage
from nano_vision.frame import Frame

FeedState = Literal["waiting", "running", "lost", "ended"]

_SILENCE_SECONDS = 10.0
"""How long a source that is not a VideoSource may be silent."""
_DRAIN_SECONDS = 1.0


def camera_name(source: Plugin) -> str:
    """Returns the `source` that a source node's frames have."""
    return source.address.name if isinstance(source, VideoSource) else source.name


class Feed:
    """The state and the footage of one camera. It counts the source's own frames, so a gate between hides nothing."""

    def __init__(self, name: str | None, source: Plugin | None, has_queues_between: bool) -> None:
        self._name = name
        self.source = source
        self.state: FeedState = "waiting"
        self.is_file = bool(getattr(source, "is_finite", False))
        self.footage: Footage | None = None
        self.is_disconnected = False
        self._own_footage: FrameFootage | None = None
        self._drain_seconds = _DRAIN_SECONDS if has_queues_between else 0
        self._silence_limit = source.silence_limit() if isinstance(source, VideoSource) else _SILENCE_SECONDS
        self._seconds_kept = 0.0
        self._frames_sent = 0
        self._received_at = -math.inf
        self.heard_at: float | None = None
        """When it last sent a frame or, if it never has, first reported a problem. It is by `time.monotonic`."""

    @property
    def name(self) -> str:
        """The `source` of its frames. A VideoSource may still change that as it opens."""
        return camera_name(self.source) if self.source and self._name is None else str(self._name)

    @property
    def node_name(self) -> str:
        return self.source.name if self.source else self.name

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

    def note(self, frame: Frame) -> None:
        self._received_at = self.heard_at = time.monotonic()
        self.is_file = self.is_file or (self.source is None and not frame.live)

    def add_to_footage(self, frame: Frame) -> None:
        if self._own_footage:
            self._own_footage.add(frame)

    def end_footage(self) -> None:
        """Tells the clips that no more frames will come, so that none waits for them."""
        if self._own_footage:
            self._own_footage.close()

    def present_state(self) -> FeedState:
        now = time.monotonic()
        if self.source:
            stats = stats_of(self.source)
            if stats.sent != self._frames_sent or (stats.problem and self.heard_at is None):
                self._frames_sent = stats.sent
                self.heard_at = now
            is_over = self.is_disconnected or self.source.has_finished()
            if is_over and now - max(self._received_at, self.heard_at or 0) >= self._drain_seconds:
                return "ended"
        if not self.is_file and self.heard_at is not None and now - self.heard_at > self._silence_limit:
            return "lost"
        return "running" if self._received_at > -math.inf else "waiting"
