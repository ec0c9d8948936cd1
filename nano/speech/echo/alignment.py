"""Finds by how much one signal lags another, by generalized cross-correlation (GCC)."""

import numpy as np

from nano.arrays import Array

TINY = 1e-9
"""A power far below that of any microphone's noise, which keeps divisions defined."""
_TAPER = np.hanning(512)
_PEAK_SURROUNDINGS = 800
_LEAST_PEAK = 9
"""A delay's correlation must be this many times the root mean square of its surroundings. Chance gives about 5."""
_STEPS_A_SAMPLE = 4
_LEAST_LIKENESS = 0.5


def power(spectrum: Array) -> Array:
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def energy(samples: Array) -> float:
    return float(np.square(samples).sum())


def find_delay(heard: Array, played: Array) -> int | None:
    """Returns the delay of the strongest echo in samples, if one stands out (GCC-PHAT).

    Both signals end now, and `played` is longer by the longest delay that can be found.
    """
    longest = len(played) - len(heard)
    window = np.insert(_TAPER, len(_TAPER) // 2, np.ones(len(heard) - len(_TAPER)))
    cross = np.fft.rfft(heard * window, len(played)) * np.fft.rfft(played).conj()
    magnitude = np.abs(cross)
    correlation = np.fft.irfft(cross / (magnitude + 0.01 * magnitude.mean() + TINY))
    strengths = np.abs(np.roll(correlation, longest)[:longest])
    delay = int(strengths.argmax())
    surroundings = strengths[max(delay - _PEAK_SURROUNDINGS, 0) : delay + _PEAK_SURROUNDINGS]
    return delay if strengths[delay] > _LEAST_PEAK * np.sqrt(np.mean(surroundings**2)) else None


def find_shift(heard: Array, expected: Array) -> float:
    """Returns the samples by which `heard` lags `expected`, or 0 unless a shift makes them much more alike."""
    length = len(heard)
    spectra = np.fft.rfft([heard, expected], 2 * length)
    spectra /= np.sqrt(np.convolve(power(spectra).sum(axis=0), np.ones(64), "same") + TINY)
    likeness = np.fft.irfft(spectra[0] * spectra[1].conj(), 2 * length * _STEPS_A_SAMPLE) * length * _STEPS_A_SAMPLE
    likeness /= np.sqrt(power(spectra).sum(axis=1).prod()) + TINY
    best = int(likeness.argmax())
    if likeness[best] < max(_LEAST_LIKENESS, 1.5 * likeness[0]):
        return 0.0
    return (best / _STEPS_A_SAMPLE + length) % (2 * length) - length
