"""Renders a chat's messages as a prompt."""

from collections.abc import Callable, Hashable, Sequence, Sized
from typing import Any

import numpy as np

from nano.backends.protocol import Backend
from nano.chat.message import ROLES, ChatMessage
from nano.chat.tools.toolbox import Toolbox
from nano.chat.wrapping import UNCOUNTED
from nano.errors import TooLarge
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.prompt.long_text import TextTooLong
from nano.prompt.rendering import Part
from nano.prompt.rows import Rows
from nano.prompt.templates import Template
from nano.prompt.videos import ClipTooLong


def _content_key(message: ChatMessage) -> Hashable:
    """Returns a key that compares text by value, and any other content by the message's identity."""
    content = message.value if isinstance(message.value, str) else message
    return message.role, message.reasoning, content


class ChatPrompts:
    """Renders lists of messages, and remembers each result.

    Fitting a turn into the context measures its prompt, and the reply then uses that same prompt.
    One of these serves one turn, since it does not notice changes to the template or the tools.
    """

    def __init__(self, backend: Backend[Any], template: Template, toolbox: Toolbox, thinking: bool | None) -> None:
        self._backend = backend
        self._template = template
        self._toolbox = toolbox
        self._thinking = thinking
        self._rendered: dict[Hashable, Sized] = {}

    def parts(self, messages: Sequence[ChatMessage]) -> list[Part]:
        """Returns the messages in the form that backends take. None may be a reply that is still under way."""
        parts = []
        for message in messages:
            content: Any = message.value
            if isinstance(content, np.ndarray):
                content = self._backend.embeddings.require("An embedding").recognize(content)
            assert isinstance(content, str | Picture | Video | Rows)
            parts.append(Part(ROLES[message.role], content, reasoning=message.reasoning))
        return parts

    def render(self, messages: Sequence[ChatMessage]) -> Sized:
        """Returns the prompt in the backend's form. If it is the bot's turn, it ends where the reply will start."""
        return self._remembered(messages, self._backend.render_any_length)

    def length(self, messages: Sequence[ChatMessage]) -> int:
        """Returns the prompt's length, or UNCOUNTED if it is far too long for the context or for memory."""
        try:
            return len(self._remembered(messages, self._backend.render))
        except (TextTooLong, ClipTooLong, TooLarge):
            return UNCOUNTED

    def _remembered(self, messages: Sequence[ChatMessage], render: Callable[..., Sized]) -> Sized:
        key = tuple(_content_key(message) for message in messages)
        if key not in self._rendered:
            self._rendered[key] = self._render(self.parts(messages), render)
        return self._rendered[key]

    def _render(self, parts: list[Part], render: Callable[..., Sized]) -> Sized:
        if not parts:
            return Rows()
        shown, tools = self._toolbox.present(parts, self._template)
        is_bots_turn = parts[-1].role in ("user", "tool")
        return render(shown, self._template.with_thinking(self._thinking), is_bots_turn, tools)
