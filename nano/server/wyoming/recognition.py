"""Wyoming's speech-to-text service."""

import threading
from functools import partial
from pathlib import PurePath

import numpy as np

from nano.errors import InputError
from nano.media.sound import Sound
from nano.server.appliance import Appliance
from nano.server.openai.bodies import check_body
from nano.server.openai.models import resolve
from nano.server.request_memory import RequestMemory
from nano.server.wyoming.connections import Send
from nano.server.wyoming.framing import Event
from nano.server.wyoming.messages import AudioFormat, Transcribe
from nano.speech.transcript import Transcript

MAX_SECONDS = 60
_WORKING_BYTES_PER_FRAME = 16
"""The memory for one instant of the sound, beside its bytes: the copies that are made of it in float32."""


def _to_sound(data: bytearray, audio_format: AudioFormat) -> Sound:
    """Mixes the channels, from the upper 16 bits of each sample."""
    width, channels = audio_format.width, audio_format.channels
    if len(data) % (width * channels):
        raise InputError("The sound ends in the middle of a sample. Check its width and channels.")
    shape = len(data) // (width * channels), channels
    if not data:
        return Sound(np.empty(0, np.float32), audio_format.rate)
    samples = np.ndarray(shape, "<i2", data, offset=width - 2, strides=(width * channels, width))
    return Sound(samples.mean(axis=1, dtype=np.float32) / 32768, audio_format.rate)


class Recognition:
    """Collects the utterances of one connection, and answers each with its transcript."""

    def __init__(self, appliance: Appliance, send: Send) -> None:
        self._speech = appliance.speech
        self._pool = appliance.traffic.pool
        self._send = send
        self._request = Transcribe()
        self._format: AudioFormat | None = None
        self._data = bytearray()
        self._memory = RequestMemory(self._pool)

    def reset(self) -> None:
        """Drops the sound that has been collected."""
        self._format = None
        self._data = bytearray()
        self._memory.release()
        self._memory = RequestMemory(self._pool)

    def _check(self, request: Transcribe) -> None:
        recognizer = self._speech.recognizer()
        resolve(request.name, PurePath(str(self._speech.recognizer_name)).name)
        if request.language:
            recognizer.check_language(request.language)

    async def configure(self, event: Event) -> None:
        self._request = check_body(Transcribe, event.data)
        await self._speech.workers.run(partial(self._check, self._request))

    async def start(self, event: Event) -> None:
        self.reset()

    async def add(self, event: Event) -> None:
        audio_format = check_body(AudioFormat, event.data)
        if self._format not in (None, audio_format):
            raise InputError("The sound's rate, width or channels changed. Send audio-stop first.")
        self._format = audio_format
        size = len(self._data) + len(event.payload)
        frames = size // (audio_format.width * audio_format.channels)
        if frames > MAX_SECONDS * audio_format.rate:
            raise InputError(f"An utterance may last {MAX_SECONDS} s. Send recordings to /v1/audio/transcriptions.")
        self._memory.grow(size + _WORKING_BYTES_PER_FRAME * frames)
        self._data += event.payload

    def _transcribe(self, data: bytearray, audio_format: AudioFormat, cancel: threading.Event) -> Transcript:
        sound = _to_sound(data, audio_format)
        recognizer = self._speech.recognizer()
        with self._speech.monitor.watch("recognition"):
            return recognizer.transcribe(sound, language=self._request.language or None, live=True, cancel=cancel)

    async def finish(self, event: Event) -> None:
        answer: dict[str, object] = {"text": "", "context": self._request.context}
        if self._format:
            cancel = threading.Event()
            try:
                transcript = await self._speech.workers.run(partial(self._transcribe, self._data, self._format, cancel))
            finally:
                cancel.set()
            self._speech.monitor.seconds["recognition"] += transcript.duration
            answer |= {"text": transcript.text, "language": transcript.language}
        self.reset()
        self._request = Transcribe()
        await self._send(Event("transcript", answer))
