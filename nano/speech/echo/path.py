"""`EchoPath`, a linear model of the way from the speaker to the microphone.

It is a partitioned-block frequency-domain Kalman filter. Its steps shrink by themselves while a person talks, so it
needs no detector of double talk.
"""

import numpy as np

from nano.arrays import Array
from nano.speech.echo.alignment import power

BLOCK = 256
"""The samples of one step, which are 16 ms."""
BINS = BLOCK + 1
PARTITIONS = 32
"""The filter's length in blocks, which is half a second."""
_LEAD = 3
"""The partitions that come before the strongest echo."""
_RADIANS = np.linspace(0, np.pi, BINS)
_FROM_PEAK = np.arange(PARTITIONS) - _LEAD
_USUAL_ROOM = 1.5 * np.where(_FROM_PEAK < 0, 0.1, 0.75) ** np.abs(_FROM_PEAK) + 0.001
"""The prior variance of each partition, for an echo that is as loud as what is played."""
_CHANGE = 0.003
"""The part of its power by which a weight may change in a block: the Kalman filter's process noise."""
_ERROR_SHARE = 0.3
"""The real error over the filter's own estimate, which is of two blocks, and is kept high so that it learns fast."""
_LEAST_POWER = 1e-7
_MOST_DRIFT = 500e-6 * BLOCK
_LEAST_DRIFT = 15e-6 * BLOCK
"""A smaller drift may be only an error of its estimate."""


class EchoPath:
    """Predicts the echo of each block, and learns from its error.

    `delay` is that of the strongest echo, in samples. `gain` is a guess at the echo's power over that of its source.
    """

    def __init__(self, delay: float, gain: float) -> None:
        self.delay = delay
        self._weights = np.zeros((PARTITIONS, BINS), np.complex64)
        self._variance = np.outer(gain * _USUAL_ROOM, np.ones(BINS)).astype(np.float32)
        self._error_power: Array = np.zeros(BINS, np.float32)
        self._drift = 0.0
        self._blocks = 0

    @property
    def first_block(self) -> int:
        """The age of the newest played block that the filter covers."""
        return max(int(self.delay // BLOCK) - _LEAD, 0)

    def step(self, heard: Array, played_spectra: Array) -> tuple[Array, Array]:
        """Returns the block's predicted echo, and the power in each bin by which that may be wrong.

        `played_spectra` has the spectrum of each played block with the one before it, the newest first.
        """
        played = played_spectra[self.first_block : self.first_block + PARTITIONS]
        played_power = power(played)
        echo = np.fft.irfft((self._weights * played).sum(axis=0))[BLOCK:]
        uncertainty = (self._variance * played_power).sum(axis=0)

        padded = np.zeros((2, 2 * BLOCK), np.float32)
        padded[:, BLOCK:] = heard - echo, echo
        error_spectrum, echo_spectrum = np.fft.rfft(padded)
        self._error_power += 0.2 * (power(error_spectrum) - self._error_power)
        step_size = self._variance / (uncertainty + 2 * self._error_power + _LEAST_POWER)
        self._weights += step_size * played.conj() * error_spectrum
        self._variance *= 1 - 0.45 * step_size * played_power

        self._allow_for_change()
        self._follow_drift(error_spectrum, echo_spectrum)
        self._constrain()
        return echo, _ERROR_SHARE * uncertainty

    def shift(self, samples: float) -> None:
        """Makes the predicted echo come later."""
        old_first_block = self.first_block
        self.delay += samples
        samples -= (self.first_block - old_first_block) * BLOCK
        taps = np.fft.irfft(self._weights)[:, :BLOCK].ravel()
        spectrum = np.fft.rfft(taps, 2 * len(taps))
        spectrum *= np.exp(-1j * np.linspace(0, np.pi, len(spectrum)) * samples)
        shifted = np.fft.irfft(spectrum)[: len(taps)]
        self._weights[:] = np.fft.rfft(shifted.reshape(PARTITIONS, BLOCK), 2 * BLOCK)

    def skip(self, blocks: int) -> None:
        """Makes up for the clocks' drift during a silence, unless that was too long to reckon with."""
        if abs(self._drift) > _LEAST_DRIFT and abs(self._drift * blocks) < BLOCK / 4:
            self.shift(self._drift * blocks)

    def _allow_for_change(self) -> None:
        """Adds process noise, most where the weights are large, and a little everywhere."""
        strength = power(self._weights)
        by_partition = strength.mean(axis=1, keepdims=True)
        self._variance += _CHANGE * (0.7 * strength + 0.3 * by_partition + 0.001 * by_partition.max())

    def _follow_drift(self, error_spectrum: Array, echo_spectrum: Array) -> None:
        """Runs a phase-locked loop on the echo's lateness, since two devices' clocks differ by up to 100 ppm or so."""
        echo_power = power(echo_spectrum)
        trust = 1 / (self._error_power + 0.01 * echo_power + _LEAST_POWER)
        phase_slope = -(trust * _RADIANS * (error_spectrum * echo_spectrum.conj()).imag).sum()
        lateness = float(phase_slope / ((trust * _RADIANS**2 * echo_power).sum() + 20))
        self._drift = min(max(self._drift + 0.004 * lateness, -_MOST_DRIFT), _MOST_DRIFT)
        self._weights *= np.exp(-1j * _RADIANS * (self._drift + 0.15 * lateness)).astype(np.complex64)

    def _constrain(self) -> None:
        """Cuts partitions back to one block of taps, which makes the convolution linear. They take turns, for speed."""
        self._blocks += 1
        rows = slice(self._blocks % 4, None, 4)
        self._weights[rows] = np.fft.rfft(np.fft.irfft(self._weights[rows])[:, :BLOCK], 2 * BLOCK)
