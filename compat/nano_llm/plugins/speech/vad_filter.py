"""NanoLLM's voice activity filter."""

from collections import deque
from typing import Any

import numpy as np

import nano
from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Resampler, Sound
from nano.speech.vad import VoiceDetector
from nano_llm.plugin import Plugin
from nano_llm.utils.audio import as_sound, samples_in_chunk

_LEAD_SAMPLES = 4800
"""The sound that is kept from before an onset, so that the first syllable is whole."""


class VADFilter(Plugin):
    """Passes speech on as chunks at 16 kHz, and then None. Speech that lasts interrupts the plugins on channel 1."""

    vad_threshold: float
    vad_window: float
    interrupt_after: float

    def __init__(
        self,
        vad_threshold: float = 0.5,
        vad_window: float = 0.5,
        interrupt_after: float = 0.5,
        audio_chunk: float = 0.1,
        use_cache: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "outputs": ["audio", "interrupt"]})
        self.sample_rate = SPEECH_RATE
        self.speaking = False
        self.add_parameters(
            vad_threshold=vad_threshold, vad_window=vad_window, interrupt_after=interrupt_after, audio_chunk=audio_chunk
        )
        self._detector = VoiceDetector()
        self._resampler = Resampler(SPEECH_RATE)
        self._unjudged: Array = np.empty(0, np.float32)
        self._lead: deque[Array] = deque()
        self._confidence = 0.0
        self._turn_samples = 0
        self._silent_samples = 0
        self._has_interrupted = False

    @property
    def audio_chunk(self) -> int:
        """The length of a chunk, in samples. It may be set in seconds."""
        return self._chunk

    @audio_chunk.setter
    def audio_chunk(self, length: float) -> None:
        self._chunk = samples_in_chunk(length, SPEECH_RATE)

    def process(self, input: Any, sample_rate: int | None = None, **metadata: Any) -> None:
        if input is None:
            self._end_turn()
            return
        sound = self._resampler.convert(as_sound(input, sample_rate or SPEECH_RATE))
        samples = np.concatenate([self._unjudged, sound.samples])
        *chunks, self._unjudged = np.split(samples, range(self._chunk, len(samples) + 1, self._chunk))
        for chunk in chunks:
            self._judge(chunk)

    def _judge(self, chunk: Array) -> None:
        probabilities = self._detector.probabilities(Sound(chunk))
        if len(probabilities):
            self._confidence = float(probabilities.max())
        if self._confidence > self.vad_threshold or self.vad_threshold <= 0:
            self.speaking = True
            self._silent_samples = 0
        else:
            self._silent_samples += len(chunk)
            if self._silent_samples >= self.vad_window * SPEECH_RATE:
                self._end_turn()
        self._lead.append(chunk)
        if self.speaking:
            self._turn_samples += len(chunk)
            self._send_speech()
        elif len(self._lead) * len(chunk) > _LEAD_SAMPLES:
            self._lead.popleft()

    def _send_speech(self) -> None:
        while self._lead:
            self.output(self._lead.popleft(), sample_rate=SPEECH_RATE, vad_confidence=self._confidence)
        if not self._has_interrupted and self._turn_samples >= self.interrupt_after * SPEECH_RATE:
            self._has_interrupted = True
            for receiver in self.outputs[1]:
                receiver.interrupt(block=False)

    def _end_turn(self) -> None:
        if self.speaking:
            nano.Plugin.output(self, None, vad_confidence=self._confidence)  # Our own `output` skips None.
        self.speaking = False
        self._has_interrupted = False
        self._turn_samples = 0
