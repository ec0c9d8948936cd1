"""Recognizes our own voice in a turn, for when an echo has got past the microphone's canceller.

A voice that is stopped at once leaves only a scrap, which Whisper mishears. So sound is compared as well as words.
"""

import re
import threading
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.speech.output import SoundOutput

_KEPT_SECONDS = 3.0
_LEAST_CORRELATION = 0.3
"""In simulated rooms an echo has 0.35 to 0.9, and a person who says the same words has less than 0.15."""
_BAND_HZ = (200, 4000)
_SMOOTHING_HZ = 100
_FEWEST_PAIRS = 2
"""Pairs of neighbouring words. A turn of one or two words may well be a person's, who repeats them."""
_LEAST_SHARE = 0.6
_LEAD_SECONDS = 0.3
"""A turn's sound starts this long before its speech."""
_LONGEST_ECHO_SECONDS = 1.2
"""How long after the playing an echo's turn may end: the buffers, the delay, the reverberation and a pause."""
_OBJECTIONS = frozenset(["no", "not", "don't", "never", "stop", "wait", "cancel", "on", "off", "open", "close"])
"""The words that mark a correction. A turn that adds one to what we said is a person's, and not an echo."""


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.lower().replace("\u2019", "'"))


def _whitened(samples: Array, size: int) -> Array:
    """Returns a spectrum with its outline flattened, so that no loud harmonic can make two voices look alike."""
    spectrum = np.fft.rfft(samples, size)
    width = max(size * _SMOOTHING_HZ // SPEECH_RATE, 1)
    sums = np.cumsum(np.pad(np.abs(spectrum) ** 2, (width - width // 2, width // 2)), dtype=np.float64)
    outline = np.sqrt(sums[width:] - sums[:-width]) + 1e-6
    frequencies = np.fft.rfftfreq(size, 1 / SPEECH_RATE)
    return np.where((_BAND_HZ[0] < frequencies) & (frequencies < _BAND_HZ[1]), spectrum / outline, 0)


def _correlation(heard: Array, played: Array) -> float:
    """Returns the normalized cross-correlation of two sounds at the best delay, from 0 to 1."""
    size = 1 << (len(heard) + len(played)).bit_length()
    heard_spectrum = _whitened(heard, size)
    played_spectrum = _whitened(played, size)
    products = np.fft.irfft(played_spectrum * heard_spectrum.conj())
    heard_energy = np.sum(np.fft.irfft(heard_spectrum) ** 2)
    window = np.fft.rfft(np.ones(len(heard)), size)
    played_energies = np.fft.irfft(np.fft.rfft(np.fft.irfft(played_spectrum) ** 2) * window.conj())
    played_energies = np.maximum(played_energies, 0.05 * played_energies.max())  # Silence is like nothing.
    return float(np.max(np.abs(products) / np.sqrt(heard_energy * played_energies + 1e-12)))


@dataclass(frozen=True)
class Spoken:
    """What we said, with the times between which it was played, in seconds on the same clock as the turns."""

    text: str
    start: float
    end: float
    last_sounds: tuple[Sound, ...] = ()
    """Its last seconds, in pieces of one rate."""

    def is_echoed_by(self, transcript: str, sound: Sound, turn_start: float) -> bool:
        """Returns whether a turn is this speech again, by its words or by its sound."""
        onset = turn_start + _LEAD_SECONDS
        if onset < self.start or turn_start + sound.duration > self.end + _LONGEST_ECHO_SECONDS:
            return False
        return (onset < self.end and self._has_words(transcript)) or self._has_sound(sound)

    def _has_words(self, transcript: str) -> bool:
        heard = _words(transcript)
        said = _words(self.text)
        pairs = list(pairwise(heard))
        if len(pairs) < _FEWEST_PAIRS or _OBJECTIONS.intersection(heard).difference(said):
            return False
        own_pairs = set(pairwise(said))
        return sum(pair in own_pairs for pair in pairs) >= _LEAST_SHARE * len(pairs)

    def _has_sound(self, sound: Sound) -> bool:
        if not self.last_sounds or not 0 < sound.duration <= _KEPT_SECONDS:
            return False
        played = join_sounds(self.last_sounds, self.last_sounds[0].rate).resampled(SPEECH_RATE)
        return _correlation(sound.resampled(SPEECH_RATE).samples, played.samples) >= _LEAST_CORRELATION


class RememberingOutput:
    """A `SoundOutput` that passes everything on to another, and remembers the last seconds that were played."""

    def __init__(self, output: SoundOutput) -> None:
        self._output = output
        self._lock = threading.Lock()
        self._sounds: list[tuple[float, Sound]] = []
        """Each sound that is recent or queued, with the position at which it starts."""

    def play(self, sound: Sound) -> float:
        start = self._output.play(sound)
        with self._lock:
            self._sounds = self._between(self.position - _KEPT_SECONDS, start)  # The rest was stopped unplayed.
            self._sounds.append((start, sound))
        return start

    def stop(self) -> None:
        self._output.stop()

    @property
    def position(self) -> float:
        return self._output.position

    @property
    def queued(self) -> float:
        return self._output.queued

    def last_sounds(self) -> tuple[Sound, ...]:
        with self._lock:
            position = self.position
            return tuple(sound for _, sound in self._between(position - _KEPT_SECONDS, position))

    def _between(self, first: float, last: float) -> list[tuple[float, Sound]]:
        parts: list[tuple[float, Sound]] = []
        for start, sound in self._sounds:
            skipped = max(round((first - start) * sound.rate), 0)
            samples = sound.samples[skipped : max(round((last - start) * sound.rate), 0)]
            if len(samples):
                parts.append((start + skipped / sound.rate, Sound(samples, sound.rate)))
        return parts
