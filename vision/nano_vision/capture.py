"""What all the ways of reading a camera share: its pace, its memory, its losses and its frames."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nano.device.memory import megabytes
from nano.errors import InputError, TooLarge
from nano.media.video.display import displayed_rgb, fitted_size
from nano_vision.backlog import Received
from nano_vision.frame import Frame, Header
from nano_vision.outage import Outage, OutageListener

logger = logging.getLogger(__name__)

SKIPPED = "skipped to keep up"
DAMAGED = "damaged"
MAX_WAIT_SECONDS = 2.0
"""A picture that has waited longer is not shown."""
_FRAMES_IN_FLIGHT = 5
"""One is being converted. A gate and a query each have one in hand, and one waiting."""
_WINDOW_SECONDS = 10
_BEHIND_SECONDS = 3
"""A camera is behind once it has skipped pictures from this many of the last seconds, until it skips none."""
_BEHIND = (
    "Cannot keep up with {}, so frames are being skipped. The processor or the network is too slow for it. "
    "Lower its size or rate, or use a substream."
)

PacketListener = Callable[[Any, float, bool], None]
"""Gets a packet on the reader's thread, with its time of capture and whether the camera's clock has proved slow."""


def frames_bytes(width: int, height: int) -> int:
    """Returns the memory that a source's frames of this size take on their way through a graph."""
    return _FRAMES_IN_FLIGHT * width * height * 3


@dataclass(frozen=True)
class Consumer:
    """What a camera asks of whoever takes its frames, and tells them."""

    max_side: Callable[[], int | None] = lambda: None
    """Returns the longest side that is of use now, or None for the full size."""
    claim_memory: Callable[[int], None] = lambda size: None
    """Gets all the bytes that the camera needs, and raises TooLarge if there is no room."""
    count_drop: Callable[[str], None] = lambda reason: None
    tap: Callable[[Any], PacketListener | None] = lambda stream: None
    """Gets FFmpeg's stream of each connection, and may return a listener for all its packets."""


class Reconnect(Exception):
    """The camera must be opened again, although it has not failed."""


class Capture:
    """The state of one camera, which lasts through its connections."""

    def __init__(
        self,
        name: str,
        stopping: threading.Event,
        timeout: float,
        interval: float,
        lost: OutageListener | None,
        consumer: Consumer,
    ) -> None:
        self.name = name
        self.stopping = stopping
        self.timeout = timeout
        self.interval = interval
        self.consumer = consumer
        self.outage = Outage(name, lost)
        self.numbers = itertools.count()
        self.due = 0.0
        """The earliest time of capture that the next frame may have."""
        self._last_number = -1
        self._last_captured = 0.0
        self._claimed = 0
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._skip_seconds: deque[int] = deque(maxlen=_BEHIND_SECONDS)
        """The latest whole seconds from which a picture was skipped."""
        self._behind_until = 0.0

    def say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.log(level, "%s: %s", self.name, message)

    def silence(self) -> InputError:
        return InputError(f"it was silent for {self.timeout:g} s")

    def claim(self, width: int, height: int, decoding_bytes: int) -> None:
        """Claims the memory for decoding pictures of this size, and for the frames that are made of them."""
        size = decoding_bytes + frames_bytes(*fitted_size(width, height, self.consumer.max_side()))
        if size == self._claimed:
            return
        try:
            self.consumer.claim_memory(size)
        except TooLarge:  # Its message says how much is free, which changes, and so would be logged at each attempt.
            raise TooLarge(
                f"its {width} x {height} pictures need {megabytes(size)}, and the memory plan has no room for that. "
                "Use a smaller stream of the camera (a substream), set max_side, or raise the memory limit"
            ) from None
        self._claimed = size

    def count_skip(self, item: Received) -> None:
        """Counts a picture that was skipped to keep up, unless the interval would have left it out anyway."""
        if item.captured < self.due:
            return
        self.consumer.count_drop(SKIPPED)
        with self._lock:
            second = int(item.captured)
            if second not in self._skip_seconds:
                self._skip_seconds.append(second)
            is_lasting = len(self._skip_seconds) == _BEHIND_SECONDS and second - self._skip_seconds[0] < _WINDOW_SECONDS
        if is_lasting or time.monotonic() < self._behind_until:
            self.report_behind()

    def report_behind(self) -> None:
        with self._lock:
            self._behind_until = time.monotonic() + _WINDOW_SECONDS
            self.outage.report(_BEHIND.format(self.name))

    def wants(self, item: Received) -> bool:
        """Returns whether a picture is due and fresh. One that has waited too long is counted as skipped."""
        if item.waited() > MAX_WAIT_SECONDS:
            self.count_skip(item)
            return False
        return item.captured >= self.due

    def frame(self, picture: Any, number: int, captured: float, header: Header | None = None) -> Frame:
        """Converts a picture to the next frame."""
        pixels = displayed_rgb(picture, self.consumer.max_side())
        # Pictures with B-frames are sent in another order than they are shown in.
        self._last_number = max(number, self._last_number + 1)
        self._last_captured = max(captured, self._last_captured)
        if self.interval:
            self.due = self._last_captured + self.interval
        with self._lock:
            if time.monotonic() < self._behind_until:
                self.outage.report(_BEHIND.format(self.name))
            else:
                self.outage.end()
        taken = time.time() - (time.monotonic() - self._last_captured)
        return Frame(pixels, self.name, self._last_number, taken, self._last_captured, live=True, header=header)
