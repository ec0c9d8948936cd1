"""Gives synthesized speech one loudness and a prompt start, working on a piece at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from nano.arrays import Array

SILENCE = 0.01
"""The level below which levelled speech counts as silent."""
_TARGET_RMS = 0.12
_MOST_GAIN = 20.0
_KNEE = 0.7
_CEILING = 0.98


def gain_for(speech: Array) -> float:
    """Returns the factor that brings a voice to the usual loudness, given a sample of its speech."""
    rms = float(np.sqrt(np.mean(np.square(speech)))) if len(speech) else 0.0
    return _TARGET_RMS / max(rms, _TARGET_RMS / _MOST_GAIN)


def levelled(samples: Array, gain: float) -> Array:
    """Applies the gain, and rounds off the few peaks that would be clipped."""
    levels = np.abs(samples) * gain
    room = _CEILING - _KNEE
    rounded = np.minimum(levels, _KNEE) + room * np.tanh(np.maximum(levels - _KNEE, 0) / room)
    return np.asarray(np.copysign(rounded, samples), np.float32)


def without_leading_silence(pieces: Iterable[Array], margin: int) -> Iterator[Array]:
    """Drops all but `margin` samples of the silence in front, which would only delay the first word."""
    remaining = iter(pieces)
    for piece in remaining:
        loud = np.flatnonzero(np.abs(piece) > SILENCE)
        if len(loud):
            yield piece[max(loud[0] - margin, 0) :]
            break
    yield from remaining
