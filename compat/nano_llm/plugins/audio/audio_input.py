"""NanoLLM's plugin for a microphone."""

from functools import partial
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Resampler
from nano.speech.devices import SoundInput
from nano_llm.options import warn_unused
from nano_llm.plugin import Plugin
from nano_llm.plugins.audio.audio_output import AudioOutputDevice
from nano_llm.utils.audio import samples_in_chunk
from nano_plugins.nodes.speech.ends import show_outage

_READ_SECONDS = 0.2


class AudioInputDevice(Plugin):
    """Puts out chunks of one channel of float32 samples, without what this process plays on its speakers."""

    def __init__(
        self,
        audio_input_device: int | str | None = None,
        audio_input_channels: int = 1,
        sample_rate_hz: int | None = None,
        audio_chunk: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": "audio"})
        warn_unused({"audio_input_channels": audio_input_channels != 1}, "A microphone gives one channel.")
        self.channels = 1
        self.sample_rate = sample_rate_hz or SPEECH_RATE
        self.chunk_size = samples_in_chunk(audio_chunk, self.sample_rate)
        self._input = SoundInput(audio_input_device, partial(show_outage, self))
        self._resampler = Resampler(self.sample_rate)
        self._unsent: Array = np.empty(0, np.float32)

    def open(self) -> None:
        # What a speaker plays of the microphone itself is the wanted sound, and cancelling it would chop that up.
        is_monitored = any(isinstance(receiver, AudioOutputDevice) for receiver in self.outputs[0])
        self._input.echo = "off" if is_monitored else "cancel"
        self._input.open()

    def close(self) -> None:
        self._input.close()

    def reset(self) -> None:
        self.close()
        self.open()

    def _runner_open(self) -> None:
        self.open()

    def _release(self) -> None:
        self.close()

    def capture(self) -> Array | None:
        """Waits for the next chunk. Returns None if the plugin is stopped first."""
        if not self.stop_flag:
            self.open()
        while len(self._unsent) < self.chunk_size:
            if self.stop_flag:
                return None
            if sound := self._input.read(_READ_SECONDS):
                self._unsent = np.concatenate([self._unsent, self._resampler.convert(sound).samples])
        chunk, self._unsent = np.split(self._unsent, [self.chunk_size])
        return chunk

    def run(self) -> None:
        while not self.stop_flag:
            self.output(self.capture(), sample_rate=self.sample_rate)
