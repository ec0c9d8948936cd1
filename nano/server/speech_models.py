"""`SpeechModels`, the server's recognizer and voices, which load when they are first used."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from nano.errors import InputError
from nano.server.http import HttpError
from nano.server.speech_monitor import SpeechMonitor
from nano.server.threads import Workers
from nano.speech.recognition import DEFAULT_RECOGNIZER, SpeechRecognizer
from nano.speech.synthesis import DEFAULT_VOICE, Voice

_LIVE_WORKERS = 4


def _is_none(name: str) -> bool:
    return name.lower() == "none"


def _voice_sources(given: Sequence[str]) -> dict[str, str]:
    """Returns each voice as the owner gave it, by the name that clients use. That of a file has no folder or suffix."""
    if any(map(_is_none, given)):
        if len(given) > 1:
            raise InputError("--voice none turns speaking off, so it cannot be given with another --voice.")
        return {}
    sources: dict[str, str] = {}
    for source in given or [DEFAULT_VOICE]:
        name = PurePath(source).name.removesuffix(".onnx")
        if sources.setdefault(name, source) != source:
            raise InputError(f"Two voices are called {name!r}. Rename one of their files.")
    return sources


class SpeechModels:
    """The speech models that the owner chose. A client can only choose among them, and never names a file or download.

    `recognizer` and `voices` are the values of --speech-model and --voice, and `load` has the machine's load options.
    """

    def __init__(
        self, recognizer: str | None = None, voices: Sequence[str] = (), load: dict[str, Any] | None = None
    ) -> None:
        self.recognizer_name = None if _is_none(recognizer or "") else recognizer or DEFAULT_RECOGNIZER
        """None if recognition is turned off."""
        self._voice_sources = _voice_sources(voices)
        self.voice_names = tuple(self._voice_sources)
        """The first is the default. There are none if speaking is turned off."""
        self.workers = Workers(_LIVE_WORKERS)
        """The threads for speech that a person is waiting for. Uploaded recordings have others."""
        self.monitor = SpeechMonitor()
        self._load = load or {}
        self._is_recognizer_named = bool(recognizer and self.recognizer_name)
        self._named_voices = self.voice_names if voices else ()

    @property
    def named(self) -> list[str]:
        """The recognizer and the voices that the owner named, and not those that are there by default."""
        recognizers = [str(self.recognizer_name)] if self._is_recognizer_named else []
        return [*recognizers, *self._named_voices]

    def recognizer(self) -> SpeechRecognizer:
        """Returns the recognizer. The first call blocks while it loads."""
        if self.recognizer_name is None:
            raise HttpError(404, "This server was started with --speech-model none.", "model_not_found", "model")
        return SpeechRecognizer.from_pretrained(self.recognizer_name, use_cache=True, **self._load)

    def voice(self, name: str | None = None) -> Voice:
        """Returns one of `voice_names`, by default the first. The first call for each blocks while it loads."""
        if not self.voice_names:
            raise HttpError(404, "This server was started with --voice none.", "model_not_found", "model")
        if name is not None and name not in self.voice_names:
            problem = f"The voice {name[:200]!r} is not served here. Use {' or '.join(map(repr, self.voice_names))}."
            raise HttpError(400, problem, "voice_not_found", "voice")
        source = self._voice_sources[name or self.voice_names[0]]
        return Voice.from_pretrained(source, use_cache=True, threads=self._load.get("threads"))

    def check_voices(self) -> None:
        """Raises an error for a wrong name or a missing part of a voice, without loading any."""
        for source in self._voice_sources.values():
            Voice.check(source)

    def preload(self, defaults_too: bool) -> None:
        """Loads the models that the owner named, and with `defaults_too` all that are not turned off."""
        if self.recognizer_name and (defaults_too or self._is_recognizer_named):
            self.recognizer()
        for name in self.voice_names if defaults_too else self._named_voices:
            self.voice(name)
