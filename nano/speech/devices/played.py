"""Lines up what this process's speakers have played with what a microphone hears, as the reference for its echo.

Both streams are counted in samples, and the offset between the counts is held still, since a canceller has to learn
again whenever it moves. Time stamps only say when drift or a glitch has made that offset wrong.
"""

import threading
import weakref
from collections import deque

import numpy as np

from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Resampler, Sound

_KEPT_SAMPLES = 3 * SPEECH_RATE
_STAMPS = 50
_SLACK_WHILE_SILENT = 0.02 * SPEECH_RATE
_SLACK_WHILE_SOUNDING = 0.06 * SPEECH_RATE
_WAIT_SECONDS = 0.25


class StreamClock:
    """Relates a stream's samples to the monotonic clock."""

    def __init__(self) -> None:
        self.count = 0
        self._origins: deque[float] = deque(maxlen=_STAMPS)

    def advance(self, samples: int, time: float, glitched: bool) -> None:
        """Counts a block that ended at `time`."""
        if glitched:
            self._origins.clear()
        self.count += samples
        self._origins.append(time * SPEECH_RATE - self.count)

    @property
    def origin(self) -> float:
        """The time of sample 0, in samples. A stamp is only ever late, so the earliest recent one is the best."""
        return min(self._origins)


class PlayedSound:
    """The last seconds that one speaker was given, with the silence in between."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._resampler = Resampler(SPEECH_RATE)
        self._clock = StreamClock()
        self._samples: Array = np.empty(0, np.float32)
        self._offsets: weakref.WeakKeyDictionary[StreamClock, int] = weakref.WeakKeyDictionary()
        self.is_sounding = False
        """Whether more sound is on its way. Otherwise a microphone need not wait for the next block."""

    def add(self, sound: Sound, time: float, glitched: bool) -> None:
        samples = self._resampler.convert(sound).samples
        with self._changed:
            self._clock.advance(len(samples), time, glitched)
            self._samples = np.concatenate([self._samples[-_KEPT_SAMPLES:], samples])
            self._changed.notify_all()

    def during(self, microphone: StreamClock, count: int) -> Array:
        """Returns what was played during the microphone's latest samples."""
        result = np.zeros(count, np.float32)
        with self._changed:
            if not self._clock.count:
                return result
            end = microphone.count + self._offset(microphone)
            self._changed.wait_for(lambda: self._clock.count >= end or not self.is_sounding, _WAIT_SECONDS)
            places = np.arange(end - count, end) - (self._clock.count - len(self._samples))
            known = (places >= 0) & (places < len(self._samples))
            result[known] = self._samples[places[known]]
        return result

    def _offset(self, microphone: StreamClock) -> int:
        measured = round(microphone.origin - self._clock.origin)
        slack = _SLACK_WHILE_SOUNDING if self._samples[-SPEECH_RATE:].any() else _SLACK_WHILE_SILENT
        if microphone not in self._offsets or abs(measured - self._offsets[microphone]) > slack:
            self._offsets[microphone] = measured
        return self._offsets[microphone]


speakers: list[PlayedSound] = []
"""One for each speaker that is open in this process."""


def played_during(microphone: StreamClock, count: int) -> Sound:
    """Returns the sum of what all speakers played during a microphone's latest samples."""
    total = np.zeros(count, np.float32)
    for speaker in speakers.copy():
        total += speaker.during(microphone, count)
    return Sound(total)
