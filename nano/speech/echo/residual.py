"""Deals with the echo that subtraction leaves: distortion, late reverberation and the filter's own error."""

from collections import deque

import numpy as np

from nano.arrays import Array
from nano.speech.echo.alignment import TINY, power
from nano.speech.echo.path import BINS, BLOCK
from nano.speech.echo.subtractor import Estimate

_WINDOW = np.sqrt(np.hanning(2 * BLOCK + 1)[:-1]).astype(np.float32)
_SPEECH_BINS = slice(4, 160)
"""125 Hz to 5 kHz."""
_DECAY = 0.78
"""What is left of a power after a block, in a room that takes 0.9 s to fall by 60 dB."""
_MARGIN = 6
"""A bin is evidence of a person if it has this many times the power that echo and noise explain."""
_LEAST_EVIDENCE = 0.04
"""Evidence is the mean over the bins of the logarithm of that excess."""
_BLOCKS_TO_OPEN = 4
_BLOCKS_TO_OPEN_UNPROVEN = 12
"""A speaker that has just been turned on sounds like a person, for as long as it takes to find its echo."""
_BLOCKS_BEFORE_EVIDENCE = 3
_BLOCKS_TO_CLOSE = 30


class ResidualSuppressor:
    """Turns down the bins that a residual echo would fill, and measures how much sound it could not explain."""

    def __init__(self) -> None:
        self._frames = np.zeros((2, 2 * BLOCK), np.float32)
        self._overlap: Array = np.zeros(BLOCK, np.float32)
        self._echo_envelope: Array = np.zeros(BINS)
        self._uncertainty_envelope: Array = np.zeros(BINS)
        self._distortion: Array = np.full(BINS, 0.01)
        self._loudest = 0.0
        self._level: Array = np.zeros(BINS)
        self._noise: Array = np.ones(BINS)
        self._blocks = 0

    def step(self, estimate: Estimate) -> tuple[Array, float]:
        """Returns the samples of the block before this one, and the evidence that a person is speaking."""
        self._frames[:, :BLOCK] = self._frames[:, BLOCK:]
        self._frames[:, BLOCK:] = estimate.remainder, estimate.echo
        spectrum, echo_spectrum = np.fft.rfft(self._frames * _WINDOW)
        heard = power(spectrum) + TINY
        self._follow_noise(heard)
        if estimate.may_echo:
            residual = self._residual_power(heard, power(echo_spectrum), estimate.uncertainty)
            spectrum *= np.clip(1 - residual / heard, 0, 1)
        else:
            self._echo_envelope[:] = self._uncertainty_envelope[:] = 0
            residual = np.zeros(BINS)
        excess = np.log(heard / (_MARGIN * (residual + self._noise)))
        frame = np.fft.irfft(spectrum) * _WINDOW
        samples = self._overlap + frame[:BLOCK]
        self._overlap = frame[BLOCK:]
        return samples, float(np.clip(excess[_SPEECH_BINS], 0, 3).mean())

    def _follow_noise(self, heard: Array) -> None:
        """Follows the minimum of the smoothed power, which may rise by 3 dB a second."""
        self._blocks += 1
        self._level += max(0.1, 1 / self._blocks) * (heard - self._level)
        is_settled = self._blocks > 10
        self._noise = np.minimum(self._noise * 1.011, 1.6 * self._level) if is_settled else 1.6 * self._level

    def _residual_power(self, heard: Array, echo: Array, uncertainty: Array) -> Array:
        self._uncertainty_envelope = np.maximum(uncertainty, _DECAY * self._uncertainty_envelope)
        self._echo_envelope = np.maximum(np.convolve(echo, [0.25, 1, 0.25], "same"), _DECAY * self._echo_envelope)
        loudness = float(self._echo_envelope[_SPEECH_BINS].mean())
        envelope = self._echo_envelope + 0.01 * loudness
        linear = self._uncertainty_envelope + (0.005 + self._leak(heard, envelope)) * envelope
        self._follow_distortion(heard - linear - self._noise, loudness)
        return np.asarray(linear + self._distortion * loudness)

    def _follow_distortion(self, unexplained: Array, loudness: float) -> None:
        """Learns what a loud echo adds to each bin. The steps are limited, so that a person's words teach it little."""
        self._loudest = max(loudness, 0.995 * self._loudest)
        if loudness > 0.2 * self._loudest + TINY:
            seen = np.convolve(np.maximum(unexplained, 0), np.full(15, 1 / 15), "same") / loudness
            self._distortion += 0.02 * (np.clip(3 * seen, 1e-5, 5 * self._distortion) - self._distortion)

    def _leak(self, heard: Array, envelope: Array) -> float:
        """Returns the part of the echo that is getting through now, as a geometric mean over its strong bins.

        A change of the room or the volume raises all of those at once, while a second voice raises only a few.
        """
        weights = np.sqrt(envelope[_SPEECH_BINS])
        log_ratios = np.log(heard / (envelope + self._noise))[_SPEECH_BINS]
        return min(float(np.exp((weights * log_ratios).sum() / (weights.sum() + TINY))), 1.0)


class Gate:
    """Gives silence while an echo is possible, unless there is lasting evidence of a person.

    That takes a moment to be sure of, so the gate then starts from just before the onset, and catches up in a pause.
    """

    def __init__(self) -> None:
        self._held: deque[Array] = deque()
        self._blocks_of_evidence = 0
        self._blocks_left_open = 0
        self._blocks_open = 0

    def step(self, samples: Array, evidence: float, estimate: Estimate) -> Array:
        self._held.append(samples)
        needed = _BLOCKS_TO_OPEN_UNPROVEN if estimate.is_unproven else _BLOCKS_TO_OPEN
        self._blocks_of_evidence = self._blocks_of_evidence + 1 if evidence > _LEAST_EVIDENCE else 0
        self._blocks_left_open = max(self._blocks_left_open - 1, 0)
        self._blocks_open = self._blocks_open + 1 if self._blocks_left_open else 0
        if estimate.is_wrong and self._blocks_open < _BLOCKS_TO_OPEN_UNPROVEN:  # The evidence was only an echo.
            self._blocks_of_evidence = self._blocks_left_open = 0
        if self._blocks_of_evidence >= (2 if self._blocks_left_open else needed):
            self._blocks_left_open = _BLOCKS_TO_CLOSE

        if estimate.may_echo and not self._blocks_left_open:
            while len(self._held) >= needed + _BLOCKS_BEFORE_EVIDENCE:
                self._held.popleft()
            return np.zeros(BLOCK, np.float32)
        if len(self._held) > 1 and self._blocks_left_open < _BLOCKS_TO_CLOSE - len(self._held) - 2:
            self._held.popleft()
        return self._held.popleft()
