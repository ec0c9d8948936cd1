"""A chat's list of messages, with the ways to edit it and to find each message in the prompt."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, cast

import numpy as np

from nano.arguments import check_integer
from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.cache.sequence import common_prefix
from nano.chat.message import ChatMessage, role_name
from nano.chat.pictures import VISUAL_TYPES, shelve_old_pictures
from nano.chat.prompts import ChatPrompts
from nano.chat.recall.archive import Quotes, quoted
from nano.chat.tools.loop import ToolLoop
from nano.chat.tools.toolbox import Toolbox
from nano.errors import InputError
from nano.media.other_files import names_video, warn_of_named_file
from nano.model.defaults import VIDEO_MODEL, VISION_MODEL
from nano.model.facade import NanoLLM
from nano.prompt.rows import Rows
from nano.prompt.templates import Template

_MESSAGE_FIELDS = {"text", "image", "video", "tokens", "embedding", "use_cache", "cached", "reasoning"}


def stop_replies(messages: Sequence[ChatMessage]) -> None:
    for message in messages:
        if isinstance(message.value, StreamingResponse) and not message.value.stopped:
            message.value.stop()


class Transcript:
    """Holds and edits messages. `ChatHistory` extends it with replies, wrapping, recall and saving.

    A reply that is under way is a message too. Its response is replaced by its text once it has ended.
    """

    def __init__(self, model: NanoLLM, template: Template, toolbox: Toolbox) -> None:
        self.model = model
        self.template = template
        self._toolbox = toolbox
        self.kv_cache: KVCache | None = None
        self._messages: list[ChatMessage] = []
        self._quotes: Quotes = {}
        self._prompt_thinking: bool | None = None
        """Whether prompts are rendered with thinking on or off, which the latest reply decides."""
        self._last_reply: tuple[StreamingResponse, ChatMessage] | None = None

    @property
    def messages(self) -> list[ChatMessage]:
        """The list of messages. Reading it first records any reply that has ended, and drops one that failed."""
        for message in list(self._messages):
            reply = message.value
            if isinstance(reply, StreamingResponse) and reply.stopped:
                self._record(reply, message)
                if reply.finish_reason == "error":
                    self._messages.remove(message)
        return self._messages

    def _record(self, reply: StreamingResponse, message: ChatMessage) -> None:
        """Puts the text of a reply that has ended in its place."""
        if not isinstance(reply, ToolLoop):
            message.content = reply.text
            message.reasoning = reply.reasoning
            return
        message.content = reply.answer
        message.reasoning = reply.answer_reasoning
        # The calls stay even if the reply failed, since they have had their effects.
        at = self._messages.index(message)
        self._messages[at:at] = [
            ChatMessage(each.role, each.content, history=self, reasoning=each.reasoning) for each in reply.exchanges
        ]
        self.kv_cache = reply.kv_cache

    def _settled(self) -> list[ChatMessage]:
        """Waits for any reply that is under way, and returns the messages."""
        for message in self._messages:
            if isinstance(message.value, StreamingResponse) and not message.value.stopped:
                self.model.backend.check_caller()
                message.value.join()
        return self.messages

    def __len__(self) -> int:
        return len(self.messages)

    def __iter__(self) -> Iterator[ChatMessage]:
        return iter(list(self.messages))

    def __getitem__(self, key: int | slice) -> Any:
        return self.messages[key]

    def __delitem__(self, key: int | slice | ChatMessage) -> None:
        if isinstance(key, ChatMessage) and key not in self.messages:
            raise InputError("That message is not in this history.")
        key = self._messages.index(key) if isinstance(key, ChatMessage) else key
        stop_replies(self.messages[key] if isinstance(key, slice) else [self.messages[key]])
        del self._messages[key]
        self._trim_cache()

    def append(self, role: Any = "user", msg: Any = None, **kwargs: Any) -> ChatMessage:
        """Adds text, a picture, a clip, a reply, a ChatMessage or a dict. A user's `msg` may be a path or a URL.

        `text=` is always text, so use it for whatever comes from the network.
        """
        if msg is None and isinstance(role, ChatMessage | Mapping):
            msg = role
            role = "user"
        if isinstance(msg, Mapping):
            fields = {"text" if key == "content" else key: value for key, value in msg.items()}
            return self.append(**{"role": role, **fields, **kwargs})
        if isinstance(msg, ChatMessage):
            return self._add(msg)
        if msg is not None:
            kind = "text" if isinstance(msg, str) and role_name(role) != "user" else ChatMessage.content_type(msg)
            if self._is_embedding(msg):
                kind = "embedding"
            elif role_name(role) == "user" and self._names_clip(msg):
                kind = "video"
            if kwargs.get(kind) is not None:
                raise InputError(f"The message's {kind} is given twice.")
            if kind == "text" and isinstance(msg, str) and role_name(role) == "user":
                warn_of_named_file(msg)
            kwargs[kind] = msg
        reply = kwargs.get("text")
        if isinstance(reply, StreamingResponse):
            if self._last_reply:
                last_response, last_message = self._last_reply
                if last_response is reply and last_message in self.messages:
                    return last_message  # generate() has already recorded it.
            self.kv_cache = reply.kv_cache
        unexpected = kwargs.keys() - _MESSAGE_FIELDS
        if unexpected:
            raise InputError(f"A message has no {min(unexpected)!r}. It takes text, image, video, tokens or embedding.")
        if kwargs.get("video") is not None:
            self._check_video()  # This comes before the file is read.
        kinds = [kind for kind in (*VISUAL_TYPES, "text") if kwargs.get(kind) is not None]
        if len(kinds) < 2:
            return self._add(ChatMessage(role, **kwargs))
        messages = [ChatMessage(role, **{kind: kwargs[kind]}) for kind in kinds]
        return [self._add(message) for message in messages][-1]

    def _names_clip(self, value: Any) -> bool:
        """Returns whether this is a video file's path or URL. To a model without video, such a string stays text."""
        if isinstance(value, os.PathLike):
            return names_video(str(Path(value).absolute()))
        return isinstance(value, str) and self.model.has_video and names_video(value)

    def _check_video(self) -> None:
        if not self.model.has_video:
            raise InputError(f"{self.model.config.name} cannot watch video. Try {VIDEO_MODEL}.")

    def _is_embedding(self, value: Any) -> bool:
        shape = tuple(getattr(value, "shape", ()))
        if len(shape) != 3 or shape[0] != 1 or "float" not in str(value.dtype):
            return False
        return bool(shape[2] == self.model.backend.embeddings.require("An embedding").width)

    def _check(self, message: ChatMessage) -> None:
        """Refuses a message that the model cannot take, and turns one that holds token ids into text."""
        if message.type == "image" and not self.model.has_vision:
            raise InputError(f"{self.model.config.name} cannot see pictures. Try {VISION_MODEL}.")
        if message.type == "video":
            self._check_video()
        if isinstance(message.value, np.ndarray) and message.value.dtype.kind == "f":
            self.model.backend.embeddings.require("An embedding").recognize(message.value)
        elif isinstance(message.value, np.ndarray):
            message.content = self.model.detokenize(message.value, skip_special_tokens=True)

    def _add(self, message: ChatMessage) -> ChatMessage:
        self._check(message)
        if message.history is not None and message in message.history.messages:
            message = copy.copy(message)  # A message has one place in one history.
        message.history = self
        self._messages.append(message)
        if message.type in VISUAL_TYPES:
            shelve_old_pictures(self._messages)
        return message

    def pop(self, count: int = 1) -> None:
        """Drops the last `count` messages."""
        if check_integer("count", count, 0) > len(self):
            raise InputError(f"Cannot pop {count} messages from a history of {len(self)}.")
        del self[len(self) - count :]

    def remove(self, start: int, stop: int | None = None) -> None:
        """Drops one message, or those from `start` up to `stop`. A `stop` of 0 after a nonzero start means the end."""
        length = len(self)
        first = start + length if start < 0 else start
        if stop is None:
            end = first + 1
        elif stop == 0 and start != 0:
            end = length
        else:
            end = stop + length if stop < 0 else stop
        if not 0 <= first <= end <= length:
            raise InputError(f"Cannot remove messages {first} up to {end} from a history of {length}.")
        del self[first:end]

    def reindex(self) -> None:
        """Adopts messages that were put straight into `messages`."""
        for message in self.messages:
            self._check(message)
            message.history = self

    def turn(self, role: str = "user") -> bool:
        """Returns whether it is that role's turn to speak."""
        last = self.messages[-1].role if self.messages else None
        if role_name(role) == "bot":
            return last in ("user", "tool_response")
        return last != "tool_response"

    def to_list(self, messages: Sequence[ChatMessage] | None = None, html: bool = False) -> list[dict[str, Any]]:
        """Returns a dict for each message, with its `role` and its `text`, `image` or `video`."""
        entries = []
        for message in self.messages if messages is None else messages:
            content = message.content
            if html and message.type == "text":
                content = escape(content).replace("\n", "<br/>")
            entries.append({"role": message.role, message.type: content})
        return entries

    def to_html(self, messages: Sequence[ChatMessage] | None = None) -> list[dict[str, Any]]:
        return self.to_list(messages, html=True)

    def _new_prompts(self) -> ChatPrompts:
        return ChatPrompts(self.model.backend, self.template, self._toolbox, self._prompt_thinking)

    def rows(self, messages: Sequence[ChatMessage] | None = None) -> Rows:
        """Returns the rows of the prompt for these messages, by default all of them."""
        self.model.backend.tokenization.require("Counting or embedding a chat's tokens")
        shown = quoted(self._settled() if messages is None else messages, self._quotes)
        return cast(Rows, self._new_prompts().render(shown))

    @property
    def recalled(self) -> list[str]:
        """The passages that the prompt quotes from turns that have left the context."""
        return [str(passage) for message in self.messages for passage in self._quotes.get(message, ())]

    @property
    def num_tokens(self) -> int:
        return len(self.rows())

    def position(self, index: int) -> int:
        """Returns the row at which a message starts."""
        return common_prefix(self.rows(self._settled()[:index]).keys, self.rows().keys)

    @property
    def cached_tokens(self) -> int:
        """The number of the conversation's tokens that `kv_cache` holds."""
        return common_prefix(self.rows().keys, self.kv_cache.rows.keys) if self.kv_cache else 0

    def _trim_cache(self, rows: Rows | None = None) -> int:
        """Cuts `kv_cache` back to what it shares with `rows`, by default the conversation, and returns its length."""
        if self.kv_cache is not None and self.kv_cache.is_edited:
            self.kv_cache = None  # Its rows no longer follow from any list of messages.
        if self.kv_cache is None:
            return 0
        self.kv_cache.pop(0)  # This waits for any reply that is still adding to it.
        try:
            kept = self.cached_tokens if rows is None else common_prefix(rows.keys, self.kv_cache.rows.keys)
        except InputError:  # The template refuses what is left, which the next deletion may put right.
            kept = 0
        self.kv_cache.pop(len(self.kv_cache) - kept)
        return kept
