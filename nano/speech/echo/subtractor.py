"""`EchoSubtractor`, which finds the echo, subtracts it, and finds it again whenever it changes."""

from dataclasses import dataclass

import numpy as np

from nano.arrays import Array
from nano.speech.echo.alignment import TINY, energy, find_delay, find_shift, power
from nano.speech.echo.path import BINS, BLOCK, PARTITIONS, EchoPath

_LONGEST_DELAY = 40
"""640 ms. This and the lengths after it are in blocks."""
_HISTORY = 40
_RECENT = 16
_LATEST = 6
_CHECK_EVERY = 4
_DISTRUST = 24
_LONGEST_ECHO = _LONGEST_DELAY + PARTITIONS
_AUDIBLE = 1e-4
_CLIPPED = 0.98
_LOUDEST_GAIN = 100.0


@dataclass(frozen=True)
class Estimate:
    """One block of the microphone's sound, taken apart."""

    remainder: Array
    """What was heard, less the predicted echo."""
    echo: Array
    uncertainty: Array
    """The power in each bin by which the prediction may be wrong."""
    may_echo: bool
    """Whether anything was played lately."""
    is_unproven: bool
    """Whether the echo has not been found, or has not yet had time to come back since a silence."""
    is_wrong: bool
    """Whether recent predictions have turned out to be wrong."""


def _append(history: Array, block: Array) -> None:
    history[:-BLOCK] = history[BLOCK:]
    history[-BLOCK:] = block


class EchoSubtractor:
    """Keeps the last second of both streams, and an `EchoPath` that fits them."""

    def __init__(self) -> None:
        self._path: EchoPath | None = None
        self._played = np.zeros((_LONGEST_DELAY + _HISTORY) * BLOCK, np.float32)
        self._spectra = np.zeros((_LONGEST_ECHO + _HISTORY, BINS), np.complex64)
        self._heard = np.zeros(_HISTORY * BLOCK, np.float32)
        self._echo = np.zeros(_HISTORY * BLOCK, np.float32)
        self._offset = 0.0
        self._gain_bound = _LOUDEST_GAIN
        self._silent_blocks = _LONGEST_ECHO
        self._blocks_since_silence = 0
        self._blocks_of_distrust = 0
        self._blocks_to_check = _CHECK_EVERY

    def step(self, heard: Array, played: Array) -> Estimate:
        is_clipped = np.abs(heard).max() > _CLIPPED
        self._offset += 0.05 * (float(heard.mean()) - self._offset)  # Some microphones have a large DC offset.
        heard = heard - self._offset
        self._remember(heard, played)
        may_echo = self._silent_blocks < _LONGEST_ECHO
        if not may_echo:
            echo, uncertainty = np.zeros(BLOCK, np.float32), np.zeros(BINS, np.float32)
        elif self._path:
            echo, uncertainty = self._path.step(heard, self._spectra)
        else:
            echo, uncertainty = np.zeros(BLOCK, np.float32), self._loudest_echo()
        _append(self._echo, echo)
        if is_clipped:  # What was cut off the echo is spread over all frequencies.
            uncertainty = uncertainty + 0.05 * energy(echo)
        is_unproven = self._path is None or self._blocks_since_silence < self._path.delay / BLOCK + _LATEST
        is_wrong = may_echo and (self._check_path() | self._is_distrusted())
        return Estimate(heard - echo, echo, uncertainty, may_echo, is_unproven, is_wrong)

    def _is_distrusted(self) -> bool:
        """Returns whether the remainder has lately resembled the predicted echo, or its negative.

        A person's voice does neither, so the echo must have moved or changed its volume.
        """
        echo = np.diff(self._echo[-_LATEST * BLOCK :])  # Differences weaken the pitch, which two voices may share.
        remainder = np.diff(self._heard[-_LATEST * BLOCK :]) - echo
        overlap = float((remainder * echo).sum())
        likeness = overlap / np.sqrt(energy(remainder) * energy(echo) + TINY)
        if abs(likeness) > 0.6 and abs(overlap) > 0.5 * energy(echo):
            self._blocks_of_distrust = _DISTRUST
        self._blocks_of_distrust = max(self._blocks_of_distrust - 1, 0)
        return self._blocks_of_distrust > 0

    def _remember(self, heard: Array, played: Array) -> None:
        _append(self._heard, heard)
        self._blocks_since_silence += 1
        if np.abs(played).max() < _AUDIBLE:
            self._silent_blocks += 1
        else:
            if self._path and self._silent_blocks >= _LONGEST_ECHO:
                self._path.skip(self._silent_blocks - _LONGEST_ECHO)
                self._blocks_since_silence = 0
            self._silent_blocks = 0
        if self._silent_blocks <= len(self._spectra) + 1:  # After that, both hold only silence.
            _append(self._played, played)
            self._spectra[1:] = self._spectra[:-1]
            self._spectra[0] = np.fft.rfft(self._played[-2 * BLOCK :])

    def _loudest_echo(self) -> Array:
        """Returns a bound on the power of an echo that has not been found. A headset's soon falls to nothing."""
        played = np.square(self._played).reshape(-1, BLOCK).sum(axis=1)
        least_played = float(np.convolve(played, np.ones(_HISTORY), "valid").min())
        self._gain_bound = min(self._gain_bound, 4 * energy(self._heard) / (least_played + TINY) + TINY)
        return np.asarray(self._gain_bound * power(self._spectra[:_LONGEST_DELAY]).max(axis=0))

    def _check_path(self) -> bool:
        """Now and then, moves or replaces a path that explains little of what is heard. Returns whether it did."""
        self._blocks_to_check -= 1
        if self._blocks_to_check:
            return False
        self._blocks_to_check = _CHECK_EVERY
        heard = self._heard[-_RECENT * BLOCK :]
        echo = self._echo[-_RECENT * BLOCK :]
        error = energy(heard - echo)
        if self._path is None:
            return self._search(np.inf)
        if error <= 0.25 * energy(heard):
            return False
        if shift := find_shift(heard, echo):
            self._path.shift(shift)
            self._echo[:] = self._heard
            if self._path.first_block > _LONGEST_DELAY:
                self._forget_path()
            return True
        if energy(self._heard - self._echo) > 4 * energy(self._heard) + TINY:  # The speaker was turned down, or off.
            self._forget_path()
            return True
        return self._search(0.5 * error)

    def _forget_path(self) -> None:
        self._path = None
        self._echo[:] = 0
        self._gain_bound = _LOUDEST_GAIN

    def _search(self, error_to_beat: float) -> bool:
        """Looks for an echo in what is unexplained, trains a new path on the history, and takes it if it is better."""
        delay = find_delay(self._heard - self._echo, self._played)
        if delay is None:
            return False
        blocks = self._heard.reshape(_HISTORY, BLOCK)
        levels = np.square(blocks).sum(axis=1)
        onset = int(np.argmax(levels >= 0.01 * levels.max()))  # Before that, the speaker may have been off.
        source = self._played[: len(self._played) - delay][-blocks[onset:].size :]
        path = EchoPath(delay, min(energy(blocks[onset:]) / (energy(source) + TINY), _LOUDEST_GAIN))
        echo = np.zeros(len(self._heard), np.float32)
        for index in range(onset, _HISTORY):
            echo[index * BLOCK :][:BLOCK], _ = path.step(blocks[index], self._spectra[_HISTORY - 1 - index :])
        if energy((self._heard - echo)[-_RECENT * BLOCK :]) >= error_to_beat:
            self._blocks_to_check = 3 * _CHECK_EVERY  # That training took up to 40 steps.
            return False
        self._path = path
        self._echo[:] = echo
        return True
