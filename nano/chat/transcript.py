"""A list of messages, and the rows that they make. Each turn renders them all, and the cache supplies the rest."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any, cast

import numpy as np

from nano.arguments import check_integer
from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.cache.prefix import common_prefix
from nano.chat.message import ROLES, ChatMessage, role_name
from nano.chat.recall.archive import Quotes, quoted
from nano.chat.tools.loop import ToolLoop
from nano.chat.tools.toolbox import Toolbox
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.model.defaults import VISION_MODEL
from nano.model.facade import NanoLLM
from nano.prompt.rendering import Part
from nano.prompt.rows import Rows
from nano.prompt.templates import Template

_PICTURES_IN_MEMORY = 2


def stop_replies(messages: Sequence[ChatMessage]) -> None:
    for message in messages:
        if isinstance(message.value, StreamingResponse) and not message.value.stopped:
            message.value.stop()


class Transcript:
    """The half of ChatHistory that holds, edits and renders messages."""

    def __init__(self, model: NanoLLM, template: Template, toolbox: Toolbox) -> None:
        self.model, self.template, self._toolbox = model, template, toolbox
        self.kv_cache: KVCache | None = None
        self._messages: list[ChatMessage] = []
        self._quotes: Quotes = {}
        self._prompt_thinking: bool | None = None
        """Whether prompts are rendered with thinking on or off, which the latest reply decides."""
        self._last_reply: tuple[StreamingResponse, ChatMessage] | None = None

    @property
    def messages(self) -> list[ChatMessage]:
        for message in list(self._messages):
            if isinstance(reply := message.value, StreamingResponse) and reply.stopped:
                self._record(reply, message)
                if reply.finish_reason == "error":
                    self._messages.remove(message)
        return self._messages

    def _record(self, reply: StreamingResponse, message: ChatMessage) -> None:
        """Puts the text of a reply that has ended in its place."""
        message.content = reply.answer if isinstance(reply, ToolLoop) else reply.text
        message.reasoning = reply.answer_reasoning if isinstance(reply, ToolLoop) else reply.reasoning
        if isinstance(reply, ToolLoop):  # its calls stay even if it failed, since they have had their effects
            at = self._messages.index(message)
            self._messages[at:at] = [
                ChatMessage(m.role, m.content, history=self, reasoning=m.reasoning) for m in reply.exchanges
            ]
            self.kv_cache = reply.kv_cache

    def _settled(self) -> list[ChatMessage]:
        """The messages, once any reply under way has ended."""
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
        """Adds text, a picture, a reply, a ChatMessage or a dict. A user's `msg` may be a picture's path or URL.

        `text=` is always text, so use it for whatever comes from the network.
        """
        if msg is None and isinstance(role, ChatMessage | Mapping):
            role, msg = "user", role
        if isinstance(msg, Mapping):
            fields = {"text" if key == "content" else key: value for key, value in msg.items()}
            return self.append(**{"role": role, **fields, **kwargs})
        if isinstance(msg, ChatMessage):
            return self._add(msg)
        if msg is not None:
            kind = "text" if isinstance(msg, str) and role_name(role) != "user" else ChatMessage.content_type(msg)
            kind = "embedding" if self._is_embedding(msg) else kind
            if kwargs.get(kind) is not None:
                raise InputError(f"The message's {kind} is given twice.")
            kwargs[kind] = msg
        reply = kwargs.get("text")
        if isinstance(reply, StreamingResponse):
            if self._last_reply and self._last_reply[0] is reply and self._last_reply[1] in self.messages:
                return self._last_reply[1]  # generate() has recorded it
            self.kv_cache = reply.kv_cache
        if unexpected := kwargs.keys() - {"text", "image", "tokens", "embedding", "use_cache", "cached", "reasoning"}:
            raise InputError(f"A message has no {min(unexpected)!r}. It takes text, image, tokens or embedding.")
        if kwargs.get("text") is not None and kwargs.get("image") is not None:
            picture, question = ChatMessage(role, image=kwargs["image"]), ChatMessage(role, kwargs["text"])
            self._add(picture)
            return self._add(question)
        return self._add(ChatMessage(role, **kwargs))

    def _is_embedding(self, value: Any) -> bool:
        shape = tuple(getattr(value, "shape", ()))
        if len(shape) != 3 or shape[0] != 1 or "float" not in str(value.dtype):
            return False
        return bool(shape[2] == self.model.backend.local("An embedding").limits.width)

    def _check(self, message: ChatMessage) -> None:
        if message.type == "image" and not self.model.has_vision:
            raise InputError(f"{self.model.config.name} cannot see pictures. Try {VISION_MODEL}.")
        if isinstance(message.value, np.ndarray) and message.value.dtype.kind == "f":
            self.model.backend.local("An embedding").embedder.recognize(message.value)
        elif isinstance(message.value, np.ndarray):
            message.content = self.model.detokenize(message.value, skip_special_tokens=True)

    def _add(self, message: ChatMessage) -> ChatMessage:
        self._check(message)
        if message.history is not None and message in message.history.messages:
            message = copy.copy(message)  # a message has one place in one history
        message.history = self
        self._messages.append(message)
        pictures = [each.value for each in self._messages if isinstance(each.value, Picture)]
        for picture in pictures[:-_PICTURES_IN_MEMORY]:
            picture.shelve()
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
        end = first + 1 if stop is None else stop + length if stop < 0 else stop if stop or not start else length
        if not 0 <= first <= end <= length:
            raise InputError(f"Cannot remove messages {first} up to {end} from a history of {length}.")
        del self[first:end]

    def reindex(self) -> None:
        """Adopts messages that were put straight into `messages`."""
        for message in self.messages:
            self._check(message)
            message.history = self

    def turn(self, role: str = "user") -> bool:
        """Whether it is that role's turn to speak."""
        last = self.messages[-1].role if self.messages else None
        return last in ("user", "tool_response") if role_name(role) == "bot" else last != "tool_response"

    def to_list(self, messages: Sequence[ChatMessage] | None = None, html: bool = False) -> list[dict[str, Any]]:
        """A dict for each message, with its `role` and its `text` or `image`."""
        return [
            {
                "role": m.role,
                m.type: escape(m.content).replace("\n", "<br/>") if html and m.type == "text" else m.content,
            }
            for m in (self.messages if messages is None else messages)
        ]

    def to_html(self, messages: Sequence[ChatMessage] | None = None) -> list[dict[str, Any]]:
        return self.to_list(messages, html=True)

    def _parts(self, messages: Sequence[ChatMessage]) -> list[Part]:
        backend, parts = self.model.backend, []
        for message in messages:
            value = message.value
            content = (
                backend.local("An embedding").embedder.recognize(value) if isinstance(value, np.ndarray) else value
            )
            assert isinstance(content, str | Picture | Rows)
            parts.append(Part(ROLES[message.role], content, reasoning=message.reasoning))
        return parts

    def _prompt(self, messages: Sequence[ChatMessage]) -> Any:
        """In the backend's form. It ends where the reply would start, if it is the bot's turn."""
        if not (parts := self._parts(messages)):
            return Rows()
        shown, tools = self._toolbox.present(parts, self.template)
        template = self.template.with_thinking(self._prompt_thinking)
        return self.model.backend.render(shown, template, parts[-1].role in ("user", "tool"), tools)

    def rows(self, messages: Sequence[ChatMessage] | None = None) -> Rows:
        """The tokens and embeddings of the prompt for these messages."""
        self.model.backend.local("Counting or embedding a chat's tokens")
        return cast(Rows, self._prompt(quoted(self._settled() if messages is None else messages, self._quotes)))

    @property
    def recalled(self) -> list[str]:
        """The passages from turns that have left the context which the prompt now quotes."""
        return [str(passage) for message in self.messages for passage in self._quotes.get(message, ())]

    @property
    def num_tokens(self) -> int:
        return len(self.rows())

    def position(self, index: int) -> int:
        """The row at which a message starts."""
        return common_prefix(self.rows(self._settled()[:index]).keys, self.rows().keys)

    @property
    def cached_tokens(self) -> int:
        """How much of the conversation `kv_cache` holds."""
        return common_prefix(self.rows().keys, self.kv_cache.rows.keys) if self.kv_cache else 0

    def _trim_cache(self, rows: Rows | None = None) -> int:
        """Cuts `kv_cache` back to what it has in common with `rows`, by default the conversation."""
        if self.kv_cache is not None and self.kv_cache.lineage:
            self.kv_cache = None  # it was edited, and no longer follows from any list of messages
        if self.kv_cache is None:
            return 0
        self.kv_cache.pop(0)  # waits for any reply that is still adding to it
        try:
            kept = self.cached_tokens if rows is None else common_prefix(rows.keys, self.kv_cache.rows.keys)
        except InputError:  # the template refuses what is left, which the next deletion may put right
            kept = 0
        self.kv_cache.pop(len(self.kv_cache) - kept)
        return kept

    def _length(self, messages: Sequence[ChatMessage]) -> int:
        return len(self._prompt(messages))
