"""Converts OpenAI's messages to the parts of a prompt. Text is only ever text, and nothing is dropped to fit."""

import json
from collections.abc import Iterator, Sequence
from threading import Event
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from nano.backends.protocol import MAX_CHARACTERS_PER_TOKEN, Backend, P
from nano.errors import ContextError, InputError, NanoError
from nano.model.defaults import VIDEO_MODEL, VISION_MODEL
from nano.prompt.call_text import written
from nano.prompt.rendering import Part
from nano.prompt.templates import Template
from nano.server.http import HttpError, picture_from_url, video_from_url
from nano.server.openai.bodies import Body, ParameterError, for_parameter

_DETAILS = {"auto": None, "low": "low", "high": "high", "original": "high"}


class ImageUrl(Body):
    url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


class VideoUrl(ImageUrl):
    """A clip, as vLLM takes one. OpenAI's own API has none."""


def _as_url(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


class ContentPart(Body):
    # LangChain leaves the last four of these on its content blocks.
    ignored = ("prompt_cache_breakpoint", "cache_control", "uuid", "id", "index", "annotations", "extras")
    unsupported: ClassVar = {"input_audio": (), "file": (), "audio_url": ()}

    type: Literal["text", "image_url", "video_url", "refusal"]
    text: str | None = None
    image_url: Annotated[ImageUrl | None, BeforeValidator(_as_url)] = None
    video_url: Annotated[VideoUrl | None, BeforeValidator(_as_url)] = None
    refusal: str | None = None

    @model_validator(mode="after")
    def _check(self) -> "ContentPart":
        if self.model_fields_set != {"type", self.type}:
            raise ParameterError(self.type, f"A part of type {self.type!r} must have this, and no other content.")
        return self


def _as_json(arguments: Any) -> Any:
    return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments


class FunctionCall(Body):
    ignored = ("parsed_arguments", "index")

    name: str
    arguments: Annotated[str, BeforeValidator(_as_json)]


class ToolCallBody(Body):
    """A tool call in an earlier assistant's message."""

    ignored = ("index",)

    id: str
    type: Literal["function"] = "function"
    function: FunctionCall


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class MessageBody(Body):
    """One entry of a request's `messages`."""

    # Most of these come along when a client sends a reply back as it got it.
    ignored = ("annotations", "parsed", "provider_specific_fields", "cache_control", "tool_name")
    unsupported: ClassVar = {
        "audio": (),
        "function_call": (),
        "images": ([],),
        "reasoning_details": ([],),
        "thinking_blocks": ([],),
    }

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[ContentPart], BeforeValidator(_as_parts)] = Field([])
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallBody] = Field([])
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    """Another name for `reasoning_content`."""

    @model_validator(mode="after")
    def _check(self) -> "MessageBody":
        if self.role != "assistant" and (self.tool_calls or self.refusal):
            raise ParameterError(
                "tool_calls" if self.tool_calls else "refusal", "Only an assistant's message can have this."
            )
        if self.role != "assistant" and self.given_reasoning:
            key = "reasoning_content" if self.reasoning_content else "reasoning"
            raise ParameterError(key, "Only an assistant's message can have this.")
        if self.role == "user" and not self.content:
            raise ParameterError("content", "The message has none.", "missing_required_parameter")
        is_result = self.role == "tool"
        if (is_result and self.tool_call_id is None) or (self.tool_call_id and not is_result):
            raise ParameterError("tool_call_id", "A tool's message must have this, and no other can.")
        if self.role != "user" and any(part.image_url or part.video_url for part in self.content):
            raise ParameterError("content", "Only a user's message can hold pictures or clips.")
        return self

    @property
    def given_reasoning(self) -> str:
        """The message's reasoning, under either of its names."""
        return self.reasoning_content or self.reasoning or ""

    def pieces(self) -> list[str | ImageUrl]:
        """Returns the message's texts and pictures. Its `name` goes before them, as templates have no place for one."""
        pieces = [part.image_url or part.video_url or part.text or part.refusal or "" for part in self.content]
        if self.role != "user":
            calls = [written(call.function.name, call.function.arguments) for call in self.tool_calls]
            pieces = ["\n".join(filter(None, [*map(str, pieces), self.refusal, *calls]))]
        if self.name and self.role != "tool":
            if isinstance(pieces[0], str):
                pieces[0] = f"{self.name}: {pieces[0]}"
            else:
                pieces.insert(0, f"{self.name}:")
        return pieces


def check_rows(context: int, rows: int) -> None:
    if rows >= context:
        raise ContextError(
            f"The prompt is over the context of {context} tokens. Shorten it, or raise --max-context-len."
        )


def check_size(backend: Backend[P], texts: Sequence[str]) -> None:
    """Refuses texts that cannot possibly fit, before anything parses them. Others are measured as they are rendered."""
    if sum(map(len, texts)) >= MAX_CHARACTERS_PER_TOKEN * backend.context:
        backend.check_size(texts)


def _in_call_order(messages: list[MessageBody]) -> Iterator[tuple[int, MessageBody]]:
    """Returns each message with its index, with tool results sorted into the order of their calls.

    A model can match results to calls only by their order.
    """
    # A sort key is a message's index and 0. For a result, it is the index of its call's message and the call's number.
    sort_keys: list[tuple[int, int]] = []
    call_keys: dict[str | None, tuple[int, int]] = {}
    for index, message in enumerate(messages):
        if message.role != "tool":
            call_keys = {call.id: (index, number) for number, call in enumerate(message.tool_calls, 1)}
            sort_keys.append((index, 0))
        elif message.tool_call_id in call_keys:
            sort_keys.append(call_keys[message.tool_call_id])
        else:
            problem = "A tool's message must answer one of the tool_calls just before it."
            raise HttpError(400, problem, param=f"messages[{index}].tool_call_id")
    order = sorted(range(len(messages)), key=lambda index: sort_keys[index])
    return ((index, messages[index]) for index in order)


def _media_part(backend: Backend[P], piece: ImageUrl, clips: int) -> tuple[Part, int]:
    """Returns a picture or one of the request's `clips` as a part, with the number of its tokens."""
    detail = _DETAILS[piece.detail]
    if isinstance(piece, VideoUrl):
        if not backend.has_video:
            raise InputError(f"This model cannot watch video. Serve {VIDEO_MODEL}.")
        video = video_from_url(piece.url)
        return Part("user", video, detail=detail, clips=clips), backend.sample_clip(video, detail, clips).tokens
    if not backend.has_vision:
        raise InputError(f"This model cannot see pictures. Serve {VISION_MODEL}.")
    picture = picture_from_url(piece.url)
    picture.compact()
    return Part("user", picture, detail=detail), backend.count_picture_tokens(picture, detail)


def _parts(backend: Backend[P], messages: list[MessageBody], abandoned: Event) -> Iterator[Part]:
    """Yields the conversation's parts. A picture is kept as its file, so only one is ever held as pixels."""
    media_rows = 0
    clips = sum(bool(part.video_url) for message in messages for part in message.content)
    for index, message in _in_call_order(messages):
        role = "system" if message.role == "developer" else message.role
        for piece in message.pieces():
            if isinstance(piece, str):
                yield Part(role, piece, reasoning=message.given_reasoning)
                continue
            if abandoned.is_set():
                raise NanoError("The client has left.")
            with for_parameter(f"messages[{index}].content"):
                part, rows = _media_part(backend, piece, clips)
            media_rows += rows
            check_rows(backend.context, media_rows)
            yield part


def _kept_reasoning(messages: list[MessageBody], template: Template) -> list[str]:
    """Returns the reasoning that may reach the prompt.

    A template keeps the reasoning of earlier turns only if one of its variables tells it to.
    """
    last_question = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
    start = 0 if template.variables.keys() - {"enable_thinking"} else last_question
    return [message.given_reasoning for message in messages[start:]]


def read_messages(
    backend: Backend[P], template: Template, messages: list[MessageBody], specs: list[dict[str, Any]], abandoned: Event
) -> list[Part]:
    """Returns the conversation as parts. One that is plainly too long is refused before any picture is read."""
    pieces = [piece for message in messages for piece in message.pieces()]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    check_size(backend, [*texts, json.dumps(specs, ensure_ascii=False), *_kept_reasoning(messages, template)])
    check_rows(backend.context, (len(pieces) - len(texts)) * backend.picture_tokens)
    parts = list(_parts(backend, messages, abandoned))
    if template.system_prompt and parts[0].role != "system":  # Llama 2's format opens its first turn only with this.
        parts.insert(0, Part("system", template.system_prompt))
    return parts
