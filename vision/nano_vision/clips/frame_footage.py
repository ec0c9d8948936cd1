"""Footage that is kept as JPEGs, for sources that have no packets that a browser plays."""

from collections.abc import Callable

from nano_vision.clips.footage import Footage
from nano_vision.clips.pictures import Pace, compress
from nano_vision.clips.ring import CLIP_MEMORY_BYTES, Ring
from nano_vision.clips.sample import JPEG, Sample, Samples, Span
from nano_vision.frame import Frame

_SHARE_OF_RING = 0.9
"""JPEGs are paced to fill this much of the ring, which leaves room for their overhead and for uneven sizes."""
_STEP_SECONDS = 2.0
"""The clock has been set if a live frame's time has moved this much further than its arrival."""


class RingFootage(Footage):
    """Footage whose past is kept in memory."""

    def __init__(self, name: Callable[[], str], claims_memory: bool) -> None:
        super().__init__()
        self._ring = Ring(name, claims_memory)
        self._pace = Pace()

    def close(self) -> None:
        self._ring.close()

    def _samples(self, span: Span) -> Samples:
        return self._ring.read(span.start)

    def _add_sample(self, sample: Sample) -> None:
        self._ring.add(sample, self._seconds or 0)

    def _wants_picture(self, time: float) -> bool:
        return self._seconds is not None and self._pace.is_due(time)

    def _add_jpeg(self, jpeg: bytes, time: float) -> None:
        """Adds a picture. Large ones are taken less often, so that the ring still reaches back far enough."""
        self._pace.take(time, pause=(self._seconds or 0) * len(jpeg) / (_SHARE_OF_RING * CLIP_MEMORY_BYTES))
        self._add_sample(Sample(jpeg, JPEG, time, time))

    def _add_pixels(self, frame: Frame, time: float) -> None:
        if self._wants_picture(time):
            self._add_jpeg(compress(frame.pixels), time)


class FrameFootage(RingFootage):
    """The footage of any source of frames. One thread adds them, and whoever owns it claims CLIP_MEMORY_BYTES."""

    def __init__(self) -> None:
        super().__init__(lambda: self._camera, claims_memory=False)
        self._camera = ""
        self._last: tuple[float, float] | None = None
        """The time and the arrival of the last frame."""
        self._offset = 0.0

    def add(self, frame: Frame) -> None:
        if self._last:
            passed = frame.time - self._last[0]
            waited = max(frame.arrival - self._last[1], 0)
            if passed < 0 or (frame.live and passed > waited + _STEP_SECONDS):
                self._offset += passed - waited
        self._last = frame.time, frame.arrival
        self._camera = frame.camera
        self._clock.note(frame.time, frame.time - self._offset)
        self._add_pixels(frame, frame.time - self._offset)
