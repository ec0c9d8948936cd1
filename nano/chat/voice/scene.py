"""`Scene`, which decides how much of the chat a model with a camera is shown.

A small model repeats what it said of an earlier frame, whatever the new one shows. So it is shown only the turns
since the picture last changed.
"""

import time
from dataclasses import dataclass, field
from difflib import SequenceMatcher

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.chat.history import ChatHistory
from nano.chat.message import ChatMessage
from nano.chat.wrapping import system_count
from nano.media.pictures import Picture

MOST_HIDDEN_MESSAGES = 200
_CELLS = (32, 32)
_CHANGED_LEVELS = 24
_CHANGED_SHARE = 0.05
_SAME_QUESTION = 0.85


def _thumbnail(frame: Picture) -> Array:
    return frame.apply(lambda image: np.asarray(image.resize(_CELLS, Image.Resampling.BOX), np.int16))


@dataclass(frozen=True)
class View:
    """What the camera gave for one turn."""

    frame: Picture | None = None
    is_lost: bool = False
    taken_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, eq=False)
class Scene:
    """A stretch of the chat during which the camera's picture has stayed much the same."""

    thumbnail: Array | None = None
    """Its first frame, or None if there was none."""
    hidden: int = 0
    """The number of messages before it, not counting the system prompt."""

    def next(self, chat: ChatHistory, frame: Picture | None, question: str | None) -> "Scene":
        """Returns the scene of the next question: this one, or one that starts there."""
        messages = chat.messages[system_count(chat.messages) :]
        thumbnail = None if frame is None else _thumbnail(frame)
        if thumbnail is None and self.thumbnail is None:
            return self
        if len(messages) > 1 and messages[-2].role == "tool_response":
            return Scene(thumbnail, self.hidden)  # The tool may have changed the picture, and "undo that" must work.
        if self._differs(thumbnail) or (question and _was_asked(question, messages[self.hidden :])):
            return Scene(thumbnail, len(messages))
        return self

    def _differs(self, thumbnail: Array | None) -> bool:
        if thumbnail is None or self.thumbnail is None:
            return True
        changed = np.abs(thumbnail - self.thumbnail).max(axis=-1) > _CHANGED_LEVELS
        return bool(changed.mean() > _CHANGED_SHARE)

    def hide_earlier(self, chat: ChatHistory) -> list[ChatMessage]:
        """Takes the messages from before the scene out of a chat, and returns the newest of them."""
        first = system_count(chat.messages)
        earlier = chat.messages[first : first + self.hidden]
        del chat[first : first + self.hidden]
        if len(earlier) > MOST_HIDDEN_MESSAGES:
            earlier = earlier[-MOST_HIDDEN_MESSAGES:]
            while earlier and earlier[0].role != "user":
                del earlier[0]
        return earlier


def _was_asked(question: str, messages: list[ChatMessage]) -> bool:
    """Returns whether a question is asked again. It is then probably about a change too small to be noticed here."""
    earlier = (message.content for message in messages if message.role == "user" and message.type == "text")
    return any(SequenceMatcher(None, question.lower(), text.lower()).ratio() > _SAME_QUESTION for text in earlier)
