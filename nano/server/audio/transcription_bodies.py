"""The parameters of a transcription or a translation. They come from a form, so every value is text at first."""

from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field, model_validator

from nano.server.openai.bodies import Body, OneOrMore, ParameterError

_UNSUPPORTED = "unsupported_parameter"


class TranslationBody(Body):
    """The parameters of a translation into English. OpenAI's has no `language` or `stream`, but other servers' do."""

    model_config = ConfigDict(strict=False)

    translates: ClassVar[bool] = True
    ignored = ("user",)
    unsupported: ClassVar = {
        "chunking_strategy": ("auto",),
        "include": (),
        "known_speaker_names": (),
        "known_speaker_references": (),
    }

    model: str | None = None
    language: str | None = None
    languages: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    prompt: str | None = None
    keywords: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    temperature: float = Field(0, ge=0, le=1)
    response_format: Literal["json", "text", "srt", "verbose_json", "vtt"] = "json"
    timestamp_granularities: Annotated[list[str], OneOrMore] = Field(default_factory=list)
    stream: bool = False

    @model_validator(mode="after")
    def _check_combinations(self) -> "TranslationBody":
        if set(self.timestamp_granularities) - {"segment"}:
            raise ParameterError("timestamp_granularities", "Only segments have times. Ask for segment.", _UNSUPPORTED)
        if self.timestamp_granularities and not self.has_timestamps:
            raise ParameterError("timestamp_granularities", "It needs the response_format verbose_json.")
        if len({self.language, *self.languages} - {None}) > 1:
            raise ParameterError("languages", "Give one language, or none to have it detected.", _UNSUPPORTED)
        if self.stream and self.has_timestamps:
            raise ParameterError("stream", "It needs the response_format json or text.", _UNSUPPORTED)
        return self

    @property
    def has_timestamps(self) -> bool:
        return self.response_format not in ("json", "text")

    @property
    def spoken_language(self) -> str | None:
        return self.languages[0] if self.languages else self.language

    @property
    def full_prompt(self) -> str:
        """The keywords and then the prompt. Whisper takes both for earlier text, and tends to keep their spellings."""
        glossary = f"{', '.join(self.keywords)}. " if self.keywords else ""
        return glossary + (self.prompt or "")


class TranscriptionBody(TranslationBody):
    """The parameters of a transcription."""

    translates = False
