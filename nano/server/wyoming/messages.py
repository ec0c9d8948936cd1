"""The data of the events that clients send. Unknown keys are passed over, as the protocol asks."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from nano.media.sound import HIGHEST_RATE, LOWEST_RATE


class Message(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class Transcribe(Message):
    name: str | None = None
    language: str | None = None
    context: dict[str, Any] | None = None


class AudioFormat(Message):
    """The format of signed little-endian samples. `width` is in bytes."""

    rate: int = Field(ge=LOWEST_RATE, le=HIGHEST_RATE)
    width: int = Field(ge=2, le=4)
    channels: int = Field(ge=1, le=8)


class VoiceChoice(Message):
    name: str | None = None
    language: str | None = None
    speaker: str | None = None


class SynthesizeStart(Message):
    voice: VoiceChoice | None = None
    text_format: Literal["text"] | None = None


class Synthesize(SynthesizeStart):
    text: str


class SynthesizeChunk(Message):
    text: str


class Transcript(Message):
    text: str
    context: dict[str, Any] | None = None
