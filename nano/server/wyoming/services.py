"""Describes the Wyoming services, and passes each event of a connection to the one that it is for."""

from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import Any

from nano import __version__
from nano.server.appliance import Appliance
from nano.server.wyoming.connections import Send
from nano.server.wyoming.conversation import Conversations
from nano.server.wyoming.framing import Event
from nano.server.wyoming.recognition import Recognition
from nano.server.wyoming.synthesis import Synthesis

Json = dict[str, Any]

_WHISPER = {"name": "OpenAI", "url": "https://github.com/openai/whisper"}
_PIPER = {"name": "Piper", "url": "https://huggingface.co/rhasspy/piper-voices"}
_NANO = {"name": "nano", "url": ""}


def _artifact(name: str, attribution: Json, **fields: Any) -> Json:
    return {"name": name, "description": name, "attribution": attribution, "installed": True, "version": None} | fields


def _program(**fields: Any) -> list[Json]:
    return [_artifact("nano", _NANO, version=__version__, **fields)]


class Services:
    """What all Wyoming connections share."""

    def __init__(self, appliance: Appliance) -> None:
        self.appliance = appliance
        self.conversations = Conversations(appliance)
        self._info: Event | None = None

    def _describe_voice(self, name: str) -> Json:
        voice = self.appliance.speech.voice(name)
        speakers = [{"name": speaker} for speaker in voice.speakers] or None
        return _artifact(name, _PIPER, languages=[voice.language], speakers=speakers)

    def _describe(self) -> Event:
        speech = self.appliance.speech
        # A model that lists no languages is offered for all of them.
        model = _artifact(PurePath(self.appliance.model_name).name, _NANO, languages=[])
        info: Json = {"asr": [], "tts": [], "handle": _program(models=[model])}
        if speech.recognizer_name:
            languages = list(speech.recognizer().languages)
            info["asr"] = _program(
                models=[_artifact(PurePath(speech.recognizer_name).name, _WHISPER, languages=languages)]
            )
        if speech.voice_names:
            voices = list(map(self._describe_voice, speech.voice_names))
            info["tts"] = _program(voices=voices, supports_synthesize_streaming=True)
        return Event("info", info)

    async def info(self) -> Event:
        """Returns the `info` event. It is made only once, since Home Assistant asks for it every 30 s."""
        self._info = self._info or await self.appliance.speech.workers.run(self._describe)
        return self._info

    def open(self, send: Send) -> "_Session":
        """Returns the handler for a new connection."""
        return _Session(self, send)


class _Session:
    """Handles the events of one connection."""

    def __init__(self, services: Services, send: Send) -> None:
        self._services = services
        self._send = send
        self._recognition = Recognition(services.appliance, send)
        synthesis = Synthesis(services.appliance.speech, send)
        self._handlers: dict[str, Callable[[Event], Awaitable[None]]] = {
            "describe": self._describe,
            "ping": self._ping,
            "transcribe": self._recognition.configure,
            "audio-start": self._recognition.start,
            "audio-chunk": self._recognition.add,
            "audio-stop": self._recognition.finish,
            "synthesize": synthesis.say,
            "synthesize-start": synthesis.start,
            "synthesize-chunk": synthesis.add,
            "synthesize-stop": synthesis.finish,
            "transcript": self._converse,
        }

    async def _describe(self, event: Event) -> None:
        await self._send(await self._services.info())

    async def _ping(self, event: Event) -> None:
        await self._send(Event("pong", {"text": event.data.get("text")}))

    async def _converse(self, event: Event) -> None:
        await self._send(await self._services.conversations.reply(event))

    async def handle(self, event: Event) -> None:
        """Answers an event. One of an unknown type is dropped, as the protocol asks."""
        # Home Assistant keeps the services of the first `info` that it gets, so none is sent before all are there.
        self._services.appliance.check_ready()
        if event.type in self._handlers:
            await self._handlers[event.type](event)

    def close(self) -> None:
        self._recognition.reset()
