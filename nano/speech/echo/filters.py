"""The three ways to treat an echo: cancel it, mute the microphone, or leave it."""

from typing import Protocol

import numpy as np

from nano.arrays import Array
from nano.errors import InputError, choose
from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.echo.path import BLOCK
from nano.speech.echo.residual import Gate, ResidualSuppressor
from nano.speech.echo.subtractor import EchoSubtractor

ECHO_MODES = ("cancel", "mute", "off")
MUTE_TAIL = 0.8
"""The seconds for which an echo may outlast the playing: the devices' buffers, and then the room's reverberation."""
_AUDIBLE = 1e-3


class EchoFilter(Protocol):
    def process(self, heard: Sound, played: Sound) -> Sound:
        """Returns the next piece of the microphone's stream, given what was played during that piece."""


def _check_pair(heard: Sound, played: Sound) -> None:
    if (heard.rate, played.rate) != (SPEECH_RATE, SPEECH_RATE) or len(heard.samples) != len(played.samples):
        given = " and ".join(f"{len(sound.samples)} samples at {sound.rate} Hz" for sound in (heard, played))
        raise InputError(f"The heard and played sounds must be equally long, at {SPEECH_RATE} Hz, but are {given}.")


class EchoMuter:
    """Gives silence while anything is played, and until its echo has died away."""

    def __init__(self) -> None:
        self._muted_samples = 0

    def process(self, heard: Sound, played: Sound) -> Sound:
        _check_pair(heard, played)
        times = np.arange(len(heard.samples))
        ends = np.where(np.abs(played.samples) > _AUDIBLE, times + round(MUTE_TAIL * SPEECH_RATE), 0)
        muted_until = np.maximum.accumulate(np.maximum(ends, self._muted_samples))
        self._muted_samples = max(muted_until.max(initial=self._muted_samples) - len(times), 0)
        return Sound(np.where(times < muted_until, 0, heard.samples))


class EchoCanceller:
    """Removes the echo of what was played, and keeps a person who talks over it. Its output is 32 ms late.

    A linear filter subtracts most of the echo, and a suppressor removes the frequencies that the rest would fill.
    While any echo is possible, a gate gives silence unless there is sound that no echo could explain.
    """

    def __init__(self) -> None:
        self._subtractor = EchoSubtractor()
        self._suppressor = ResidualSuppressor()
        self._gate = Gate()
        self._waiting: Array = np.empty((2, 0), np.float32)
        self._ready: Array = np.zeros(BLOCK, np.float32)

    def process(self, heard: Sound, played: Sound) -> Sound:
        _check_pair(heard, played)
        waiting = np.concatenate([self._waiting, np.clip([heard.samples, played.samples], -1, 1)], axis=1)
        whole = waiting.shape[1] // BLOCK * BLOCK
        blocks = [self._process_block(*waiting[:, start : start + BLOCK]) for start in range(0, whole, BLOCK)]
        self._waiting = waiting[:, whole:].copy()
        result, self._ready = np.split(np.concatenate([self._ready, *blocks]), [len(heard.samples)])
        return Sound(result)

    def _process_block(self, heard: Array, played: Array) -> Array:
        estimate = self._subtractor.step(heard, played)
        samples, evidence = self._suppressor.step(estimate)
        return self._gate.step(samples, evidence, estimate)


class _NoFilter:
    def process(self, heard: Sound, played: Sound) -> Sound:
        return heard


def echo_filter(mode: str) -> EchoFilter:
    """Returns a new filter for one of `ECHO_MODES`."""
    filters: dict[str, type[EchoFilter]] = {"cancel": EchoCanceller, "mute": EchoMuter, "off": _NoFilter}
    return filters[choose("echo mode", mode, ECHO_MODES)]()
