"""Serves /v1/audio/speech, which sends a text's sound a sentence at a time."""

import base64
import itertools
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator
from starlette.requests import Request
from starlette.responses import Response

from nano.media.sound import Sound
from nano.media.sound_encoding import FORMATS, encode_sound
from nano.server.appliance import Appliance
from nano.server.audio.streaming import EVENTS, StreamedResponse, event
from nano.server.openai.bodies import Body, for_parameter, read_body
from nano.server.openai.models import resolve
from nano.server.threads import Workers
from nano.speech.synthesis import FASTEST, SLOWEST, Voice

RATE = 24_000
"""The rate of OpenAI's sound. `pcm` has no header, so clients take it for granted."""
MAX_CHARACTERS = 4096
_SILENCE = Sound.from_pcm16(bytes(RATE // 2), RATE)
"""The quarter of a second that a text without words gets, since players refuse a file that has no samples."""
OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts", "gpt-4o-mini-tts-2025-12-15")
OPENAI_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"),
    *("marin", "nova", "onyx", "sage", "shimmer", "verse"),
)


class SpeechBody(Body):
    """The parameters of a request for speech."""

    ignored = ("user",)
    unsupported: ClassVar = {"instructions": ("", "None")}  # Home Assistant sends "None" if it has none.

    model: str | None = None
    input: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    voice: str | None = None
    speed: float = Field(1, ge=SLOWEST, le=FASTEST)
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"

    @field_validator("voice", mode="before")
    @classmethod
    def _voice_id(cls, voice: Any) -> Any:
        return voice["id"] if isinstance(voice, dict) and voice.keys() == {"id"} else voice


async def _as_events(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(pieces):
        async for piece in pieces:
            yield event(type="speech.audio.delta", audio=base64.b64encode(piece).decode())
    yield event(type="speech.audio.done")


class Speeches:
    """Answers the requests for speech. They take turns at one thread, and none holds it while its client reads."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._speech = appliance.speech
        self._worker = Workers(1)

    def _choose_voice(self, body: SpeechBody) -> str | None:
        """Returns the name of the voice that a request means, or None for the default. `model` may name it too."""
        names = self._speech.voice_names
        model = None if body.model in OPENAI_MODELS or not names else resolve(body.model, *names)
        if not body.voice or (body.voice.lower() in OPENAI_VOICES and body.voice not in names):
            return model
        return body.voice

    def _sounds(self, voice: Voice, body: SpeechBody, abandoned: threading.Event) -> Iterator[Sound]:
        monitor = self._speech.monitor
        with for_parameter("input"):
            sentences = voice.stream(body.input, speed=body.speed)
            while not abandoned.is_set():
                with monitor.watch("synthesis"):
                    sound = next(sentences, None)
                if sound is None:
                    return
                monitor.seconds["synthesis"] += sound.duration
                yield sound

    def _encode(self, body: SpeechBody, abandoned: threading.Event) -> Iterator[bytes]:
        voice = self._speech.voice(self._choose_voice(body))
        sounds = self._sounds(voice, body, abandoned)
        first = next(sounds, _SILENCE)
        yield from encode_sound(itertools.chain([first], sounds), body.response_format, RATE)

    async def _encoded(self, body: SpeechBody) -> AsyncGenerator[bytes, None]:
        abandoned = threading.Event()
        pieces = self._encode(body, abandoned)
        try:
            while (piece := await self._worker.run(partial(next, pieces, None))) is not None:
                yield piece
        finally:
            abandoned.set()

    async def respond(self, request: Request) -> Response:
        self._appliance.check_ready()
        body = await self._appliance.workers.run(partial(read_body, SpeechBody, await request.body()))
        if body.stream_format == "sse":
            return StreamedResponse(_as_events(self._encoded(body)), EVENTS)
        return StreamedResponse(self._encoded(body), FORMATS[body.response_format].media_type)
