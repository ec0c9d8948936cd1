"""NanoLLM's plugins that play and record sound."""

import math
import time
from functools import partial
from typing import Any

from nano.arguments import check_integer
from nano.errors import InputError
from nano.files import user_path
from nano.graph import Interrupt
from nano.media.sound import Sound
from nano.speech.devices import SoundDevice
from nano_llm.plugin import Plugin
from nano_llm.utils.audio import as_sound
from nano_plugins.nodes.speech.ends import show_outage
from nano_plugins.nodes.speech.wav_writer import WavWriter

_PIECE_SECONDS = 0.1
_AHEAD_SECONDS = 0.3
"""How much sound the device is given in advance. A pause takes effect after that."""
_POLL_SECONDS = 0.01


class AudioOutputDevice(Plugin, delivery="lossless"):
    """Plays one channel of samples. `sample_rate_hz` is the rate of those that come without a `sample_rate`."""

    def __init__(
        self,
        audio_output_device: int | str | None = None,
        audio_output_channels: int = 1,
        sample_rate_hz: int | None = 48000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": 0})
        self.channels = audio_output_channels
        self.sample_rate = sample_rate_hz or 48000
        self._device = SoundDevice(audio_output_device, partial(show_outage, self))
        self._paused_until = 0.0

    def _runner_open(self) -> None:
        self._device.open()

    def _release(self) -> None:
        time.sleep(min(self._device.queued, _AHEAD_SECONDS + _PIECE_SECONDS))
        self._device.close()

    def handle_interrupt(self, interrupt: Interrupt) -> None:
        self._device.stop()

    def pause(self, duration: float = 0) -> None:
        """Pauses for some seconds, or with 0 until `unpause`."""
        self._paused_until = time.perf_counter() + duration if duration else math.inf

    def unpause(self) -> None:
        self._paused_until = 0.0

    def is_paused(self) -> bool:
        return time.perf_counter() < self._paused_until

    def process(self, input: Any, sample_rate: int | None = None, **metadata: Any) -> None:
        if input is None:  # A VADFilter's turn has ended.
            return
        sound = as_sound(input, sample_rate or self.sample_rate)
        size = round(_PIECE_SECONDS * sound.rate)
        for start in range(0, len(sound.samples), size):
            while (self.is_paused() or self._device.queued > _AHEAD_SECONDS) and not self.interrupted:
                time.sleep(_POLL_SECONDS)
            if self.interrupted:
                return
            self._device.play(Sound(sound.samples[start : start + size], sound.rate))


class AudioRecorder(Plugin, delivery="lossless"):
    """Writes one channel of samples to a WAV file, which it replaces, and which is complete after every input."""

    def __init__(
        self,
        audio_output_file: str = "/data/audio/output.wav",
        audio_output_channels: int = 1,
        sample_rate_hz: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": 0})
        self.output_file = audio_output_file
        self.channels = check_integer("audio_output_channels", audio_output_channels, 1)
        self.sample_rate = sample_rate_hz
        self._writer = WavWriter(user_path(audio_output_file), sample_rate_hz, self.channels)

    def _release(self) -> None:
        if self.stop_flag:  # After a failure, the recording goes on.
            self._writer.close()

    def process(self, input: Any, sample_rate: int | None = None, **metadata: Any) -> None:
        if input is None:
            return
        self.sample_rate = self.sample_rate or sample_rate
        if self.sample_rate is None:
            raise InputError(f"The sample rate for {self.output_file} is unknown. Set sample_rate_hz.")
        self._writer.write(as_sound(input, sample_rate or self.sample_rate))
