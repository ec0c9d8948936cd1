"""`SpeechRecognizer`, which turns speech into text with Whisper. docs/transcribing.md is its manual."""

import os
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, ClassVar

from nano.arguments import check_number
from nano.device.shares import MemoryClaim
from nano.errors import InputError
from nano.media.sound import SPEECH_RATE, Resampler, Sound
from nano.media.sound_files import SoundFile, read_sound
from nano.model.sharing import Shared
from nano.model.whisper import WhisperModel, parse_options
from nano.speech.languages import LANGUAGE_NAMES, language_code
from nano.speech.segment_stream import SegmentStream
from nano.speech.transcript import Transcript
from nano.speech.whisper_decoding import Cancelled, Request, WindowDecoder
from nano.weights.source import CheckpointSource

__all__ = ["DEFAULT_RECOGNIZER", "Cancelled", "SegmentStream", "SpeechRecognizer", "parse_options"]

DEFAULT_RECOGNIZER = "openai/whisper-base"
_WORKING_BYTES = 30_000_000
"""FFmpeg's libraries, the voice detector, and a window's samples and features."""
_PIECE_SECONDS = 10


def check_temperature(temperature: float | None) -> None:
    if temperature is not None:
        check_number("temperature", temperature, "number from 0 to 1", lambda value: 0 <= value <= 1)


def _pieces(audio: Sound | SoundFile, warn: Callable[[str], None]) -> Generator[Sound, None, None]:
    if not isinstance(audio, Sound):
        yield from read_sound(audio, SPEECH_RATE, warn)
        return
    resampler = Resampler(SPEECH_RATE)
    size = _PIECE_SECONDS * audio.rate
    for start in range(0, len(audio.samples), size):
        yield resampler.convert(Sound(audio.samples[start : start + size], audio.rate))
    yield resampler.flush()


class SpeechRecognizer:
    """A Whisper model with its decoding rules. Any number of threads may use one at the same time."""

    _shared: ClassVar[Shared["SpeechRecognizer"]] = Shared(lambda recognizer: recognizer._is_open)

    parse_options = staticmethod(parse_options)

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_RECOGNIZER, **options: Any) -> None:
        self._claim = MemoryClaim("Speech recognition")
        self._model = WhisperModel.from_pretrained(model, **options)
        try:
            self._claim.resize(_WORKING_BYTES)
            self._decoder = WindowDecoder(self._model)
        except BaseException:
            self.close()
            raise
        self._is_open: bool = True
        self.name = self._model.name
        self.languages = sorted(self._decoder.tokens.languages) or ["en"]
        """The codes of the languages that the model knows."""

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str] = DEFAULT_RECOGNIZER, use_cache: bool = False, **options: Any
    ) -> "SpeechRecognizer":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        if not use_cache:
            return SpeechRecognizer(model, **options)
        key = (CheckpointSource.parse(model), parse_options(options))
        return SpeechRecognizer._shared.get(key, lambda: SpeechRecognizer(model, **options))

    def check_language(self, text: str) -> str:
        """Returns the code for "de", "German" or "de_AT", and raises InputError unless the model knows the language."""
        code = language_code(text)
        if code not in self.languages:
            fix = f"Use a multilingual model, such as {DEFAULT_RECOGNIZER}." if len(self.languages) == 1 else ""
            raise InputError(f"{self.name} does not know {LANGUAGE_NAMES[code]}. {fix}".strip())
        return code

    def stream(
        self,
        audio: Sound | SoundFile,
        *,
        language: str | None = None,
        translate: bool = False,
        prompt: str | None = None,
        timestamps: bool = False,
        temperature: float | None = None,
        live: bool = False,
        cancel: threading.Event | None = None,
    ) -> SegmentStream:
        """Returns an iterator over the segments of a Sound, a path or a binary file, in bounded memory.

        The options are checked at once, and the file is opened when the first segment is asked for.
        `live` says that a person is waiting. Setting `cancel` makes the iterator raise Cancelled.
        """
        check_temperature(temperature)
        if language is not None:
            language = self.check_language(language)
        elif len(self.languages) == 1:
            language = self.languages[0]
        if translate and len(self.languages) == 1:
            raise InputError(f"{self.name} cannot translate. Use a multilingual model, such as {DEFAULT_RECOGNIZER}.")
        context = self._decoder.tokens.context(prompt)
        request = Request(language, translate, context, timestamps, temperature, live, cancel)
        return SegmentStream(self._decoder, partial(_pieces, audio), request)

    def transcribe(self, audio: Sound | SoundFile, **options: Any) -> Transcript:
        """Returns what is said in a Sound, a path or a binary file. The options are those of `stream`."""
        stream = self.stream(audio, **options)
        segments = tuple(stream)
        return Transcript(segments, stream.language, stream.duration, tuple(stream.warnings))

    def close(self) -> None:
        """Frees the model without waiting for the garbage collector."""
        self._is_open = False
        self._model.close()
        self._claim.release()

    def __enter__(self) -> "SpeechRecognizer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
