"""Whisper's input features: the logarithm of a mel spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nano.arrays import Array
from nano.media.sound import SPEECH_RATE

HOP = 160
"""The samples from one frame of features to the next."""
_FFT_SIZE = 400
_BLOCK_FRAMES = 250
"""Frames are transformed in blocks that fit the processor's cache."""
_POWER_FLOOR = 1e-10
_DYNAMIC_RANGE = 8.0
_HANN = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)

# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HERTZ = 1000.0
_KNEE_MELS = 15.0
_LOG_STEP = np.log(6.4) / 27


@cache
def _mel_filters(mel_bins: int) -> tuple[Array, Array, Array]:
    """Returns the triangular filters as a sparse matrix: the FFT bins, their weights, and where each filter starts."""
    mels = np.linspace(0, _KNEE_MELS + np.log(SPEECH_RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, mel_bins + 2)
    linear = mels * _KNEE_HERTZ / _KNEE_MELS
    corners = np.where(mels < _KNEE_MELS, linear, _KNEE_HERTZ * np.exp(_LOG_STEP * (mels - _KNEE_MELS)))[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(_FFT_SIZE, 1 / SPEECH_RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    weights = triangles * 2 / (high - low)
    filters, bins = np.nonzero(weights > 0)
    return bins, weights[filters, bins].astype(np.float32), np.searchsorted(filters, np.arange(mel_bins))


def log_mel(samples: Array, mel_bins: int, frames: int) -> Array:
    """Returns the features [mel_bins, frames] of 16 kHz samples, to which silence is added to fill the frames."""
    assert len(samples) <= frames * HOP
    sounding_frames = min((len(samples) + _FFT_SIZE) // HOP + 1, frames)
    padded = np.pad(samples, (0, sounding_frames * HOP - len(samples)))
    windows = sliding_window_view(np.pad(padded, _FFT_SIZE // 2, "reflect"), _FFT_SIZE)[::HOP]
    bins, weights, starts = _mel_filters(mel_bins)
    features = np.zeros((mel_bins, frames), np.float32)
    for first in range(0, sounding_frames, _BLOCK_FRAMES):
        block = slice(first, min(first + _BLOCK_FRAMES, sounding_frames))
        spectrum = np.fft.rfft(windows[block] * _HANN)
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        # A matrix product would wake BLAS's threads, which then spin on the engine's cores.
        features[:, block] = np.add.reduceat(power[:, bins] * weights, starts, axis=1).T
    np.log10(np.maximum(features, _POWER_FLOOR, out=features), out=features)
    np.maximum(features, features.max() - _DYNAMIC_RANGE, out=features)
    features += 4
    features /= 4
    return features
