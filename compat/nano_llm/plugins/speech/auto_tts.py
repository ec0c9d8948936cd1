"""NanoLLM's plugins for speech synthesis."""

import os
import re
import time
from pathlib import Path
from typing import Any

from nano.arguments import as_list
from nano.errors import InputError, choose
from nano.graph import Interrupt
from nano.graph.turns import current_work
from nano_llm.chat.stream import StopTokens, remove_special_tokens
from nano_llm.options import logger
from nano_llm.plugin import Plugin
from nano_llm.plugins.speech.auto_asr import is_turned_off
from nano_llm.uncovered import SPEECH, NotCovered

_PHRASE_END = re.compile(r"(?<!\d)[.,!?:]$|[.,!?:](?=\W)|\n")
"""A mark after which a phrase may be said. One that follows a digit may yet prove to be within a number."""
_TOOL_CALL = re.compile(r"<tool_call>.*?(?:</tool_call>|\Z)", re.DOTALL)
_FEWEST_WORDS = 4
_LEAD_SECONDS = 0.5
"""The seconds of sound that are left to play when the buffering "time" synthesizes the next text."""


class AutoTTS(Plugin):
    """The base class of voices. It gathers streamed text into phrases."""

    sample_rate: int

    def __init__(self, tts_buffering: str | list[str] | None = "punctuation", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.text_buffer = ""
        self.needs_text_by = 0.0
        self.filter_regex = [(re.compile(r"`[^`]*`"), ""), (re.compile(r"\*[^*]*\*"), "")]
        self.add_parameter("buffering", default=tts_buffering)

    @staticmethod
    def from_pretrained(tts: str | None = None, **kwargs: Any) -> "PiperTTS | None":
        if not tts or is_turned_off(tts):
            return None
        if not tts.lower().startswith("piper"):
            raise NotCovered(f"voice model {tts!r}", SPEECH)
        return PiperTTS(**kwargs)

    @property
    def buffering(self) -> list[str]:
        """Any of "punctuation" and "time". It may be set to those with a comma between, or to "none"."""
        return self._buffering

    @buffering.setter
    def buffering(self, modes: str | list[str] | None) -> None:
        names = modes.split(",") if isinstance(modes, str) else as_list(modes)
        chosen = [choose("buffering", name.strip(), ("none", "punctuation", "time")) for name in names]
        self._buffering = [name for name in chosen if name != "none"]

    def needs_text(self) -> bool:
        """Returns whether all the sound so far has had time to be played."""
        return time.perf_counter() > self.needs_text_by

    def buffer_text(self, text: str, final: bool | None = None, partial: bool | None = None) -> str | None:
        """Adds text, and returns as much as is ready to be said."""
        self.text_buffer += text
        is_over = final or partial is False or any(token in self.text_buffer for token in StopTokens)
        length = len(self.text_buffer) if is_over else self._ready_length()
        ready, self.text_buffer = self.text_buffer[:length], self.text_buffer[length:]
        return ready or None

    def _ready_length(self) -> int:
        if "time" in self.buffering and time.perf_counter() < self.needs_text_by - _LEAD_SECONDS:
            return 0
        before_call = self.text_buffer.partition("<tool_call>")[0]
        if "punctuation" not in self.buffering:
            return len(before_call)
        length = max((mark.end() for mark in _PHRASE_END.finditer(before_call)), default=0)
        return length if len(before_call[:length].split()) >= _FEWEST_WORDS else 0

    def filter_text(self, text: str | None, numbers_to_words: bool = False) -> str | None:
        """Returns the text without stop tokens, tool calls and what `filter_regex` matches. A voice reads numbers."""
        text = _TOOL_CALL.sub(" ", remove_special_tokens(text or ""))
        for pattern, replacement in self.filter_regex:
            text = pattern.sub(replacement, text)
        return text if text.strip() else None

    def handle_interrupt(self, interrupt: Interrupt) -> None:
        self.text_buffer = ""
        self.needs_text_by = 0.0

    def output(self, output: Any, channel: int | str = 0, **metadata: Any) -> Any:
        if output is not None:
            self.needs_text_by = max(self.needs_text_by, time.perf_counter()) + len(output) / self.sample_rate
        return super().output(output, channel, **metadata)


class PiperTTS(AutoTTS):
    """Speaks text with a Piper voice, and puts out int16 samples. `voice`, `speaker` and `rate` may be set."""

    rate: float

    def __init__(
        self,
        voice: str | None = None,
        voice_speaker: str | None = None,
        voice_rate: float = 1.0,
        sample_rate_hz: int | None = 22050,
        model_cache: str | None = None,
        use_cache: bool = True,
        **kwargs: Any,
    ) -> None:
        from nano.speech.synthesis import DEFAULT_VOICE, check_speed  # Programs without speech should not pay for it.

        super().__init__(**{**kwargs, "outputs": "audio"})
        check_speed(voice_rate)
        self.cache_path = model_cache or os.environ.get("PIPER_CACHE")
        self.use_cache = use_cache
        self.add_parameter("voice", default=voice or DEFAULT_VOICE)
        self.add_parameter("speaker", default=voice_speaker or self.speaker, options=self.speakers)
        self.add_parameter("rate", default=voice_rate)
        self.sample_rate = sample_rate_hz or self.model.rate

    @property
    def voice(self) -> str:
        return self.model.name

    @voice.setter
    def voice(self, name: str) -> None:
        from nano.speech.synthesis import Voice

        self.model = Voice.from_pretrained(self._cached_voices().get(name, name), use_cache=self.use_cache)
        self._speaker = self.speakers[0]

    def _cached_voices(self) -> dict[str, Path]:
        return {path.stem: path for path in Path(self.cache_path).glob("*.onnx")} if self.cache_path else {}

    @property
    def voices(self) -> list[str]:
        """The voice in use, and those in `model_cache`."""
        return sorted({self.voice, *self._cached_voices()})

    @property
    def language(self) -> str:
        return self.model.language

    @property
    def languages(self) -> list[str]:
        return sorted({name.partition("-")[0] for name in self.voices})

    @property
    def speakers(self) -> list[str]:
        return list(self.model.speakers) or ["Default"]

    @property
    def speaker(self) -> str:
        return self._speaker

    @speaker.setter
    def speaker(self, speaker: str | int) -> None:
        try:
            if speaker not in self.speakers:
                self.model.speaker_number(speaker)
            self._speaker = str(speaker)
        except InputError as error:  # Programs pass a speaker whatever the voice is.
            logger.warning("%s keeps the speaker %s. %s", self.name, self._speaker, error)

    def process(self, input: str, final: bool | None = None, partial: bool | None = None, **metadata: Any) -> None:
        work = current_work()
        if metadata.get("delta") and work and work.message.survives_interrupt:  # It ends an interrupted reply.
            self.text_buffer = ""
            return
        text = self.filter_text(self.buffer_text(input, final, partial))
        speaker = self.speaker if self.model.speakers else None
        for sound in self.model.stream(text or "", speed=float(self.rate), speaker=speaker, live=True):
            if self.interrupted:
                return
            self.output(sound.resampled(self.sample_rate).pcm16(), sample_rate=self.sample_rate)
