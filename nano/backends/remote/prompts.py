"""Builds the prompts for a remote server, which applies its own chat template and tokenizer."""

import base64
import io
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from nano.arrays import ceil_div
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.media.resizing import shrunk
from nano.media.video.clip import Video, spread
from nano.prompt.call_text import call_ids
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools, Turns
from nano.prompt.videos import Sampling, warn_of_fewer_frames

# Lengths are estimates that err on the long side: English has about four bytes a token.
_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 6
_PICTURE_TOKENS = {"low": 256, "high": 1024}
LONGEST_SIDES = {"low": 512, "high": 2048}
_CLIP_FRAMES = 8
"""The most frames of a clip that are sent, unless it has its own `max_frames`."""
_TOKENS_PER_TIME = 10


def _estimate_tokens(text: str) -> int:
    return ceil_div(len(text.encode(errors="replace")), _BYTES_PER_TOKEN)


class ServerTemplate(Template):
    """Stands for the chat template that the server applies."""

    def __init__(self, takes_tools: bool) -> None:
        self.name = "auto"
        self.stop = []
        self.spaces_replies = False
        self.takes_system = True
        self.takes_tools = takes_tools
        self.calls_per_turn = math.inf

    @property
    def can_think(self) -> bool:
        return True  # Only the server knows.

    def render(self, turns: Turns, add_generation_prompt: bool, tools: Tools = ()) -> str:
        raise InputError("A remote server applies its own chat template, which cannot be used here.")


@dataclass(frozen=True)
class TextPrompt:
    """A prompt for the server's /completions. Its length is an estimate of its tokens."""

    text: str

    def __len__(self) -> int:
        return _estimate_tokens(self.text)


def sample_as_pictures(video: Video, detail: str) -> Sampling:
    """Chooses the frames of a clip that are sent. OpenAI's API has no video, so they go as pictures."""
    total = len(video.frames.times)
    wanted = total if video.is_sampled else min(max(round(video.duration * (video.fps or 1)), 2), total)
    wanted = min(wanted, video.max_frames or wanted)
    indices = spread(total, min(wanted, video.max_frames or _CLIP_FRAMES))
    if len(indices) < wanted:
        reason = "since a remote server gets each as a picture. For more, give the clip max_frames."
        warn_of_fewer_frames(len(indices), wanted, round(video.duration), reason)
    side = LONGEST_SIDES[detail]
    return Sampling(indices, wanted, len(indices) * (_PICTURE_TOKENS[detail] + _TOKENS_PER_TIME), (side, side))


def _image_item(image: Image.Image, detail: str) -> dict[str, Any]:
    """Returns OpenAI's content part for an image, which goes as a JPEG."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    url = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    image_url = {"url": url, "detail": detail} if detail == "high" else {"url": url}  # Not every server takes a detail.
    return {"type": "image_url", "image_url": image_url}


def _items(content: object, detail: str) -> Iterator[dict[str, Any]]:
    """Yields OpenAI's content parts for text, a picture or a clip. Images are scaled down to suit `detail`."""
    side = LONGEST_SIDES[detail]
    if isinstance(content, Picture):
        yield _image_item(content.apply(lambda full: shrunk(full, side)), detail)
    elif isinstance(content, Video):
        indices = sample_as_pictures(content, detail).indices
        for index, image in zip(indices, content.thumbnails(indices, side), strict=True):
            yield {"type": "text", "text": f"Video frame at {content.frames.times[index]:.1f} s:"}
            yield _image_item(image, detail)
    else:
        yield {"type": "text", "text": content}


@dataclass(frozen=True)
class ChatPrompt:
    """A prompt for the server's /chat/completions. Its length is an estimate of its tokens."""

    parts: Sequence[Part]
    tools: Tools
    detail: str
    """The detail of pictures that have none of their own."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """The variables for the server's template."""

    def __len__(self) -> int:
        def tokens(part: Part) -> int:
            if isinstance(part.content, Video):
                return sample_as_pictures(part.content, part.detail or self.detail).tokens
            if not isinstance(part.content, str):
                return _PICTURE_TOKENS[part.detail or self.detail]
            return _TOKENS_PER_MESSAGE + _estimate_tokens(part.content + json.dumps(part.tool_calls))

        return sum(map(tokens, self.parts)) + _estimate_tokens(json.dumps(self.tools))

    def _content(self, parts: list[Part]) -> str | list[dict[str, Any]]:
        """Returns a message's `content`: one string if all the parts are text, and otherwise a list."""
        if all(isinstance(part.content, str) for part in parts):
            return "\n".join(str(part.content) for part in parts)
        return [item for part in parts for item in _items(part.content, part.detail or self.detail)]

    def messages(self, with_reasoning: bool = False) -> Iterator[dict[str, Any]]:
        """Yields OpenAI's messages. Adjacent parts of one role make one message, but each tool result has its own."""
        ids = call_ids()
        unanswered: list[str] = []
        for role, group in itertools.groupby(self.parts, lambda part: part.role):
            parts = list(group)
            while role == "tool" and parts and unanswered:
                result = parts.pop(0)
                yield {"role": role, "tool_call_id": unanswered.pop(0), "content": self._content([result])}
            if not parts:
                continue
            # Servers refuse a tool's message that answers no call, such as the error for a call that could not be
            # parsed. So that is sent as the user's.
            message: dict[str, Any] = {"role": "user" if role == "tool" else role, "content": self._content(parts)}
            calls = [_call_json(next(ids), call["function"]) for part in parts for call in part.tool_calls]
            unanswered = [call["id"] for call in calls]
            reasoning = "\n".join(part.reasoning for part in parts if part.reasoning)
            if with_reasoning and reasoning and calls:  # Templates keep only the reasoning that led to a call.
                message["reasoning_content"] = reasoning
            if calls:
                message["tool_calls"] = calls
            yield message


def _call_json(call_id: str, function: dict[str, Any]) -> dict[str, Any]:
    arguments = json.dumps(function["arguments"], ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


RemotePrompt = TextPrompt | ChatPrompt
