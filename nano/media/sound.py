"""`Sound`, which is how all of nano passes audio around, and its conversion to other rates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nano.arrays import Array
from nano.errors import InputError

if TYPE_CHECKING:
    from av import AudioResampler

SPEECH_RATE = 16_000
"""The samples a second at which speech is detected and recognized."""
LOWEST_RATE = 1_000
HIGHEST_RATE = 768_000
_PCM16_SCALE = 32768


def check_rate(rate: object) -> None:
    if not isinstance(rate, int | np.integer) or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"A sample rate must be a whole number from {LOWEST_RATE} to {HIGHEST_RATE}, not {rate!r}.")


@dataclass(frozen=True, eq=False)
class Sound:
    """One channel of read-only float32 samples, of which 1 is full scale. int16 samples are converted."""

    samples: Array
    rate: int = SPEECH_RATE

    def __post_init__(self) -> None:
        check_rate(self.rate)
        samples = np.asarray(self.samples)
        if samples.ndim != 1 or not (samples.dtype == np.int16 or samples.dtype.kind == "f"):
            given = f"{samples.dtype} of the shape {samples.shape}"
            raise InputError(f"A sound must be one channel of float or int16 samples, not {given}.")
        scale = _PCM16_SCALE if samples.dtype == np.int16 else 1
        samples = np.divide(samples, scale, dtype=np.float32)
        if not np.isfinite(samples).all():
            raise InputError("The sound has samples that are NaN or infinite.")
        samples.flags.writeable = False
        object.__setattr__(self, "samples", samples)

    @classmethod
    def from_pcm16(cls, data: bytes, rate: int = SPEECH_RATE) -> "Sound":
        """Reads little-endian 16-bit samples."""
        if len(data) % 2:
            raise InputError(f"16-bit samples take two bytes each, but there are {len(data)} bytes.")
        return cls(np.frombuffer(data, "<i2"), rate)

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.rate

    @property
    def nbytes(self) -> int:
        return self.samples.nbytes

    def pcm16(self) -> Array:
        """Returns the samples as int16. Those beyond full scale are clipped."""
        levels = np.clip(np.rint(self.samples * _PCM16_SCALE), -_PCM16_SCALE, _PCM16_SCALE - 1)
        return np.asarray(levels, np.int16)

    def resampled(self, rate: int) -> "Sound":
        """Returns the whole sound at another rate. The pieces of a stream need a `Resampler` instead."""
        resampler = Resampler(rate)
        return join_sounds([resampler.convert(self), resampler.flush()], rate)


def join_sounds(sounds: Iterable[Sound], rate: int) -> Sound:
    """Joins sounds that all have the given rate."""
    pieces = list(sounds)
    assert all(piece.rate == rate for piece in pieces)
    return Sound(np.concatenate([np.empty(0, np.float32), *(piece.samples for piece in pieces)]), rate)


class Resampler:
    """Converts the pieces of a stream to one rate, without clicks where they meet. It holds a few samples back."""

    def __init__(self, rate: int) -> None:
        check_rate(rate)
        self.rate = rate
        self._source_rate = rate
        self._filter: AudioResampler | None = None

    def convert(self, sound: Sound) -> Sound:
        """Returns as much of the stream as is ready. A piece may have another rate than the one before it."""
        pieces = []
        if sound.rate != self._source_rate:
            pieces.append(self.flush())
            self._source_rate = sound.rate
        if sound.rate == self.rate:
            pieces.append(sound)
        elif len(sound.samples):
            pieces += self._filtered(sound)
        return join_sounds(pieces, self.rate)

    def flush(self) -> Sound:
        """Returns the samples that were held back, and starts a new stream."""
        frames = self._filter.resample(None) if self._filter else []
        self._filter = None
        return join_sounds((Sound(frame.to_ndarray()[0], self.rate) for frame in frames), self.rate)

    def _filtered(self, sound: Sound) -> list[Sound]:
        import av  # FFmpeg takes time and memory to load, and sound at the right rate does not need it.

        self._filter = self._filter or av.AudioResampler("flt", "mono", self.rate)
        frame = av.AudioFrame.from_ndarray(sound.samples[None], "flt", "mono")
        frame.sample_rate = sound.rate
        return [Sound(converted.to_ndarray()[0], self.rate) for converted in self._filter.resample(frame)]
