"""NanoLLM's plugins for speech recognition."""

import re
import time
from typing import Any

from nano.errors import InputError
from nano.media.sound import SPEECH_RATE, Resampler, Sound, join_sounds
from nano_llm.plugin import Plugin
from nano_llm.uncovered import SPEECH, NotCovered
from nano_llm.utils.audio import as_sound

_LONGEST_TURN_SECONDS = 30
_WHISPER_NAME = re.compile(r"(?:whisper[_-]?)?(?P<size>(?:tiny|base|small|medium)(?:\.en)?|large[\w-]*)?")


def is_turned_off(name: str | None) -> bool:
    """Returns whether the value of --asr or --tts asks for no model."""
    return not name or name.lower() == "none" or name.lower().startswith("disable")


def whisper_checkpoint(name: str) -> str:
    """Returns the Hub's name for "whisper", "whisper_tiny", "small" and the like. Any other name is its own."""
    if name.lower().startswith("riva"):
        raise NotCovered("RivaASR", SPEECH)
    known = _WHISPER_NAME.fullmatch(name.lower())
    if known:
        return f"openai/whisper-{(known['size'] or 'base').replace('_', '-')}"
    if "/" not in name:
        raise InputError(f"Unknown speech model {name!r}. Use whisper_tiny, whisper_base, whisper_small or a Hub id.")
    return name


class AutoASR(Plugin):
    """The base class of recognizers."""

    OutputFinal = 0
    OutputPartial = 1

    @staticmethod
    def from_pretrained(asr: str | None = None, **kwargs: Any) -> "WhisperASR | None":
        return None if is_turned_off(asr) else WhisperASR(**{**kwargs, "model": asr})

    def add_punctuation(self, text: str) -> str:
        return text if text.rstrip().endswith(tuple(".,?!:")) else f"{text}."

    def output(self, output: Any, channel: int | str = 0, **metadata: Any) -> Any:
        # Programs have a transcript's first receiver interrupt the model, and its next receiver is that model.
        return super().output(output, channel, **{"survives_interrupt": channel in (0, "final"), **metadata})


class WhisperASR(AutoASR):
    """Gathers chunks of speech, and puts out their transcript at the None that ends them, or after 30 s."""

    partial_transcripts: float

    def __init__(
        self,
        model: str = "base",
        language_code: str = "en_US",
        partial_transcripts: float = 0.25,
        use_cache: bool = True,
        **kwargs: Any,
    ) -> None:
        from nano.speech.recognition import SpeechRecognizer  # Programs without speech should not pay for it.

        super().__init__(**{**kwargs, "outputs": ["final", "partial"]})
        self.model_name = whisper_checkpoint(model)
        self.model = SpeechRecognizer.from_pretrained(self.model_name, use_cache=use_cache)
        self.language = self.model.check_language(language_code)
        self.sample_rate = SPEECH_RATE
        self.add_parameter("partial_transcripts", type=float, default=partial_transcripts)
        self._resampler = Resampler(SPEECH_RATE)
        self._turn: list[Sound] = []
        self._last_partial = 0.0

    @classmethod
    def type_hints(cls) -> dict[str, dict[str, Any]]:
        return {"model": {"options": ["tiny", "base", "small"]}}

    def transcribe(self, chunks: Any) -> str:
        """Returns the text of one chunk at 16 kHz, or of a list of them."""
        pieces = chunks if isinstance(chunks, list) else [chunks]
        sound = join_sounds((as_sound(piece, SPEECH_RATE) for piece in pieces), SPEECH_RATE)
        return self.model.transcribe(sound, language=self.language, live=True).text.strip()

    def process(self, input: Any, sample_rate: int | None = None, **metadata: Any) -> None:
        if input is not None:
            self._turn.append(self._resampler.convert(as_sound(input, sample_rate or SPEECH_RATE)))
        chunks = [piece.samples for piece in self._turn]
        if input is None or sum(map(len, chunks)) >= _LONGEST_TURN_SECONDS * SPEECH_RATE:
            self._turn = []
            if chunks:
                self.output(self.transcribe(chunks) or None, self.OutputFinal)
        elif self._is_partial_due():
            self.output(self.transcribe(chunks) or None, self.OutputPartial, partial=True)
            self._last_partial = time.perf_counter()

    def _is_partial_due(self) -> bool:
        is_wanted = self.partial_transcripts > 0 and bool(self.outputs[self.OutputPartial])
        is_behind = any(edge.queue for edge in list(self.runner.inbox.edges))
        return is_wanted and not is_behind and time.perf_counter() - self._last_partial >= self.partial_transcripts
