"""Finds speech and pauses in a stretch of a recording, however quiet it is. Places are indices of 16 kHz samples."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.vad import FRAME, VoiceDetector

POSSIBLE = 0.3
CERTAIN = 0.7
_LEVEL = 0.1
"""The RMS to which the loudest frame nearby is brought, since the detector misses quiet speech."""
_LEVEL_REACH = 12
_SILENT_LEVEL = 1e-5
_SMALLEST_BATCH = 16
_LARGEST_BATCH = 128
_WARM_UP = 8 * FRAME
_PAUSE_FRAMES = 9
_QUIET_SHARE = 0.1
"""Speech below this share of the loudest frame's level is raised, if there is a second of it."""
_RAISED_SHARE = 0.3
_FRAMES_PER_SECOND = SPEECH_RATE // FRAME


def _frames(samples: Array) -> Array:
    return np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)


def _levels(frames: Array) -> Array:
    return np.asarray(frames.std(axis=1))


def _around(values: Array, reach: int) -> Array:
    """Returns each value's neighbourhood as a row."""
    return sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)


class SpeechSearch:
    """Runs a voice detector over only as much sound as a question needs. It is for one thread at a time."""

    def __init__(self) -> None:
        self._detector = VoiceDetector()

    def _probabilities(self, samples: Array) -> Iterator[float]:
        """Yields the probability of speech in each frame."""
        if not len(samples):
            return
        frames = _frames(samples)
        loudest = _around(_levels(frames), _LEVEL_REACH).max(axis=1)
        gains = _LEVEL / np.maximum(loudest, _SILENT_LEVEL)
        self._detector.reset()
        batch = slice(0, 0)
        while batch.stop < len(frames):
            # Large batches are quicker, but most questions are answered by the first few frames.
            batch = slice(batch.stop, batch.stop + min(max(batch.stop, _SMALLEST_BATCH), _LARGEST_BATCH))
            if loudest[batch].max() < _SILENT_LEVEL:
                yield from [0.0] * len(frames[batch])
            else:
                centred = frames[batch] - frames[batch].mean(axis=1, keepdims=True)
                yield from self._detector.probabilities(Sound((centred * gains[batch, None]).ravel()))

    def onset(self, samples: Array, threshold: float = POSSIBLE) -> int | None:
        """Returns where speech first shows, if it does."""
        frames = (frame for frame, probability in enumerate(self._probabilities(samples)) if probability >= threshold)
        return next((frame * FRAME for frame in frames), None)

    def speech_seconds(self, samples: Array) -> float:
        return sum(probability >= CERTAIN for probability in self._probabilities(samples)) * FRAME / SPEECH_RATE

    def with_quiet_speech_raised(self, samples: Array) -> Array:
        """Amplifies any stretch of speech that is far quieter than the rest, as Whisper would pass over it."""
        levels = _levels(_frames(samples))
        is_quiet = _around(levels, _PAUSE_FRAMES // 2).max(axis=1) < _QUIET_SHARE * levels.max()
        stretches = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
        gains = np.ones(len(levels))
        for start, stop in stretches:
            if stop - start > _FRAMES_PER_SECOND and self.speech_seconds(samples[start * FRAME : stop * FRAME]) >= 1:
                level = max(np.percentile(levels[start:stop], 90), _SILENT_LEVEL)
                gains[start:stop] = _RAISED_SHARE * levels.max() / level
        if gains.max() == 1:
            return samples
        ramped = np.interp(np.arange(len(samples)), (np.arange(len(gains)) + 0.5) * FRAME, gains)
        peak = np.abs(samples).max()
        return np.asarray(np.clip(samples * ramped, -peak, peak), np.float32)

    def pause(self, samples: Array, earliest: int, latest: int) -> int:
        """Returns the place between two others at which a cut is least likely to go through a word."""
        start = max(earliest - _WARM_UP, 0)
        part = samples[start:latest]
        levels = _levels(_frames(part))
        speech = np.fromiter(self._probabilities(part), np.float32)
        loudness = levels / max(levels.mean(), _SILENT_LEVEL)
        costs = _around(speech + loudness, _PAUSE_FRAMES // 2).mean(axis=1) + loudness
        skipped = (earliest - start) // FRAME
        return min(start + (skipped + int(costs[skipped:].argmin())) * FRAME + FRAME // 2, latest)
