"""What a `Conversation` reports, beside the events of its `Listener`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nano.speech.listener import ListenerEvent


@dataclass(frozen=True)
class Asked:
    """A reply to this question has begun. One `ReplyEnded` follows, before the next question."""

    text: str
    typed: bool = False
    continues: bool = False
    """Whether it starts with the question before it, and takes its place: the person went on before any reply."""


@dataclass(frozen=True)
class ReplyText:
    """The next piece of the reply, which is usually well ahead of the voice."""

    text: str


@dataclass(frozen=True)
class ReplyEnded:
    """The reply is over, and the history has its turn. A turn with no text and no tool call is left out."""

    text: str
    """The reply, or as much of it as was heard."""
    interrupted: bool = False
    tool_calls: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Problem:
    """Something has failed, and the conversation goes on without it."""

    message: str


ConversationEvent = ListenerEvent | Asked | ReplyText | ReplyEnded | Problem
