"""Keeps nano's own voice out of what its microphone hears. Nothing here uses a thread or a device."""

from typing import Protocol

import numpy as np

from nano.errors import InputError, NanoError, choose
from nano.media.sound import SPEECH_RATE, Sound

ECHO_MODES = ("cancel", "mute", "off")
MUTE_TAIL = 0.8
"""The seconds for which an echo may outlast the playing: the devices' buffers, and then the room's reverberation."""
_AUDIBLE = 1e-3
_FRAME = 160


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
    """Removes the echo of what was played, and keeps a person who talks over it."""

    def __init__(self) -> None:
        try:
            import pywebrtc_audio
        except ImportError:
            raise NanoError(
                "Cancelling echo needs the voice extra. From nano's checkout, run: pip install '.[voice]'"
            ) from None
        self._canceller = pywebrtc_audio.EchoCanceller(SPEECH_RATE)
        self._waiting = np.empty((2, 0), np.float32)
        self._ready = np.zeros(_FRAME, np.float32)

    def process(self, heard: Sound, played: Sound) -> Sound:
        _check_pair(heard, played)
        waiting = np.concatenate([self._waiting, [heard.samples, played.samples]], axis=1)
        whole, self._waiting = np.split(waiting, [waiting.shape[1] // _FRAME * _FRAME], axis=1)
        if whole.size:
            self._ready = np.concatenate([self._ready, self._canceller.process(whole[0].copy(), whole[1].copy())])
        result, self._ready = np.split(self._ready, [len(heard.samples)])
        return Sound(result)


class _NoFilter:
    def process(self, heard: Sound, played: Sound) -> Sound:
        return heard


def echo_filter(mode: str) -> EchoFilter:
    """Returns a new filter for one of `ECHO_MODES`."""
    filters: dict[str, type[EchoFilter]] = {"cancel": EchoCanceller, "mute": EchoMuter, "off": _NoFilter}
    return filters[choose("echo mode", mode, ECHO_MODES)]()
