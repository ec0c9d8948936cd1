"""Keeps the latest samples of a live source in memory, for any number of recordings to read."""

import logging
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from nano.device.memory import megabytes
from nano.device.shares import MemoryClaim
from nano_vision.clips.sample import Sample, Samples

logger = logging.getLogger(__name__)

CLIP_MEMORY_BYTES = 32_000_000
"""The most that is kept of one source's past."""
_SAMPLE_OVERHEAD = 250
_CLAIM_STEP = 2_000_000
_CLAIM_RETRY_SECONDS = 10.0
_OUTAGE_SECONDS = 5.0
"""A clip does not begin with footage that ended this long before its start."""


def _size_of(sample: Sample) -> int:
    return len(sample.payload) + _SAMPLE_OVERHEAD


class _Cursor:
    """The place of one recording in the ring."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.codec: str | None = None
        """The codec of the samples that it has read, if any."""
        self.needs_keyframe = True


class Ring:
    """The past of one source, from a keyframe on. Adding never waits for a reader: one that is too slow loses some."""

    def __init__(self, name: Callable[[], str], claims_memory: bool) -> None:
        """Makes an empty ring. With `claims_memory` it claims memory as it grows; otherwise its owner must."""
        self._name = name
        self._claims_memory = claims_memory
        self._claim: MemoryClaim | None = None
        self._next_claim = 0.0
        self._lock = threading.RLock()  # The garbage collector may close a reader while it is held.
        self._samples: deque[Sample] = deque()
        self._first = 0
        """The number of the oldest sample."""
        self._keyframes: deque[tuple[int, float]] = deque()
        """The number and time of each keyframe."""
        self._bytes = 0
        self._cursors: weakref.WeakSet[_Cursor] = weakref.WeakSet()
        self._is_closed = False
        self._has_warned = False

    def add(self, sample: Sample, seconds: float) -> None:
        """Adds a sample, and drops those that are not needed for a clip that starts `seconds` before it."""
        capacity = self._make_room(self._bytes + _size_of(sample))
        with self._lock:
            self._is_closed = False
            if self._samples and self._samples[-1].coding.codec != sample.coding.codec:
                self._drop_before(self._end)
            if sample.is_keyframe:
                self._keyframes.append((self._end, sample.time))
            self._samples.append(sample)
            self._bytes += _size_of(sample)
            self._drop_older(sample.time - seconds)
            is_cut_short = self._bytes > capacity and not self._has_spare_keyframe(sample.time - seconds)
            while self._bytes > capacity:
                self._drop_before(self._first + 1)
            kept = sample.time - self._keyframes[0][1] if self._keyframes else 0
        if is_cut_short and kept < seconds:
            self._warn_once(capacity, kept, seconds)

    def read(self, start: float) -> Samples:
        """Returns the samples from the last keyframe at or before `start`, or else from the first after it."""
        with self._lock:
            cursor = _Cursor(self._number_for(start))
            self._cursors.add(cursor)
        return self._follow(cursor)

    def close(self) -> None:
        """Ends the readers once they have all that there is, and then frees the memory."""
        with self._lock:
            self._is_closed = True
            if not self._cursors:
                self._clear()

    def free_memory(self) -> bool:
        """Drops all samples, and leaves their share of the memory plan to others. Returns whether there was one."""
        self._next_claim = time.monotonic() + _CLAIM_RETRY_SECONDS
        return self._clear()

    def _clear(self) -> bool:
        with self._lock:
            self._drop_before(self._end)
            claim = self._claim
            self._claim = None
        if claim:
            claim.release()
        return claim is not None

    @property
    def _end(self) -> int:
        return self._first + len(self._samples)

    def _make_room(self, wanted: int) -> int:
        """Returns the bytes that may be held, after an attempt to claim those that are wanted."""
        if not self._claims_memory:
            return CLIP_MEMORY_BYTES
        claim = self._claim = self._claim or MemoryClaim(f"footage of {self._name()}")
        size = min(math.ceil(wanted / _CLAIM_STEP) * _CLAIM_STEP, CLIP_MEMORY_BYTES)
        if size > claim.size and time.monotonic() >= self._next_claim and not claim.try_resize(size):
            self._next_claim = time.monotonic() + _CLAIM_RETRY_SECONDS
        return claim.size

    def _drop_before(self, number: int) -> None:
        while self._first < number:
            self._bytes -= _size_of(self._samples.popleft())
            self._first += 1
        while self._keyframes and self._keyframes[0][0] < number:
            self._keyframes.popleft()

    def _drop_older(self, horizon: float) -> None:
        """Drops all before the last keyframe at or before a time, except what a recording has yet to read."""
        unread = min((cursor.number for cursor in self._cursors), default=self._end)
        while self._has_spare_keyframe(horizon) and self._keyframes[1][0] <= unread:
            self._drop_before(self._keyframes[1][0])
        self._drop_before(min(self._keyframes[0][0] if self._keyframes else self._end, unread))

    def _has_spare_keyframe(self, horizon: float) -> bool:
        """Returns whether the oldest keyframe is not needed to reach back to a time."""
        return len(self._keyframes) > 1 and self._keyframes[1][1] <= horizon

    def _warn_once(self, capacity: int, kept: float, seconds: float) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        advice = "Lower its bit rate or its keyframe interval"
        if capacity < CLIP_MEMORY_BYTES:
            advice = "The memory plan has no room for more. Raise the memory limit, or lower its bit rate"
        message = "%s: Only %.0f s of the last %g s fit in %s, so clips may begin late. %s."
        logger.warning(message, self._name(), kept, seconds, megabytes(capacity), advice)

    def _number_for(self, start: float) -> int:
        earlier = [sample.time for sample in self._samples if sample.time <= start]
        if earlier and start - earlier[-1] > _OUTAGE_SECONDS:
            return self._first + len(earlier)
        return max((number for number, time in self._keyframes if time <= start), default=self._first)

    def _take(self, cursor: _Cursor) -> Sample | None:
        """Returns the next sample that a reader can decode, if there is one yet."""
        if cursor.number < self._first:
            cursor.number = self._first
            cursor.needs_keyframe = True
        while cursor.number < self._end:
            sample = self._samples[cursor.number - self._first]
            cursor.number += 1
            if sample.is_keyframe or not cursor.needs_keyframe:
                cursor.needs_keyframe = False
                return sample
        return None

    def _follow(self, cursor: _Cursor) -> Samples:
        has_lost = False
        try:
            while True:
                with self._lock:
                    is_overtaken = cursor.number < self._first
                    sample = self._take(cursor)
                    if sample is None and self._is_closed:
                        return
                if sample and cursor.codec not in (None, sample.coding.codec):
                    logger.warning("%s: A clip ends early, because the camera has changed its codec.", self._name())
                    return
                if is_overtaken and cursor.codec and not has_lost:
                    has_lost = True
                    logger.warning("%s: A clip has a gap, because it could not be written fast enough.", self._name())
                cursor.codec = sample.coding.codec if sample else cursor.codec
                yield sample
        finally:
            with self._lock:
                self._cursors.discard(cursor)
                if self._is_closed:
                    self.close()
