"""The interface of everything that clips are cut from."""

import math
import os
from abc import ABC, abstractmethod
from pathlib import Path

from nano.arguments import check_number
from nano.errors import InputError
from nano_vision.clips.recording import Recording
from nano_vision.clips.sample import Samples, Span
from nano_vision.clips.source_clock import SourceClock
from nano_vision.frame import Frame
from nano_vision.muxing import Store, store_directly


class Footage(ABC):
    """The recent past and the future of one source. All times are those of its frames. Any thread may use it."""

    def __init__(self) -> None:
        self._clock = SourceClock()
        self._earliest = -math.inf
        self._seconds: float | None = None
        """How much of the past is kept, once somebody has asked for any."""

    def keep(self, seconds: float) -> None:
        """Keeps at least this much of the past from now on, as far as memory allows. The longest request holds."""
        check_number("seconds", seconds, "number of seconds, 0 or more", lambda seconds: seconds >= 0)
        self._seconds = max(seconds, self._seconds or 0)

    def record(self, path: str | os.PathLike[str], start: float, store: Store = store_directly) -> Recording:
        """Begins a clip at the keyframe before `start`, and returns at once. Each write goes through `store`."""
        if Path(path).suffix.lower() != ".mp4":
            raise InputError(f"{path} must end in .mp4.")
        self.keep(0)
        span = Span(self._clock.steady_time(start), earliest=self._earliest)
        return Recording(Path(path), start, span, self._samples(span), self._clock, store)

    @abstractmethod
    def add(self, frame: Frame) -> None:
        """Takes the source's next frame."""

    @abstractmethod
    def close(self) -> None:
        """Says that the source has ended or stopped, so that no recording waits for more."""

    @abstractmethod
    def _samples(self, span: Span) -> Samples:
        """Returns the samples for one recording, whose own thread will read them."""
