"""One piece of a conversation: some text, a picture, a clip, or ready-made embeddings."""

import os
from typing import Any, Protocol

import numpy as np
from PIL import Image

from nano.arguments import is_valid_unicode
from nano.arrays import Array, to_numpy
from nano.backends.response import StreamingResponse
from nano.errors import InputError, choose
from nano.media.picture_files import names_picture
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.model.facade import NanoLLM
from nano.prompt.rows import Rows
from nano.prompt.templates import Template

ROLES = {"system": "system", "user": "user", "bot": "assistant", "tool_response": "tool"}
"""nano's name for each role, and the name that chat templates use. A caller may give either."""


def role_name(role: str) -> str:
    """Checks a role, and returns nano's name for it."""
    ours = {theirs: name for name, theirs in ROLES.items()}
    chosen = choose("role", role, {*ROLES, *ours})
    return ours.get(chosen, chosen)


class MessageOwner(Protocol):
    """What a message needs of its history, to answer questions about its place in the prompt."""

    model: NanoLLM
    template: Template

    @property
    def messages(self) -> list["ChatMessage"]: ...

    @property
    def cached_tokens(self) -> int: ...

    def rows(self) -> Rows: ...

    def position(self, index: int) -> int: ...


class ChatMessage:
    """One message. It copies its content, so later changes to an array or a file do not reach it."""

    def __init__(
        self,
        role: str = "user",
        text: str | StreamingResponse | None = None,
        image: Any = None,
        *,
        video: Any = None,
        tokens: Any = None,
        embedding: Any = None,
        history: MessageOwner | None = None,
        use_cache: bool = True,
        cached: bool | None = None,
        reasoning: str = "",
    ) -> None:
        """`tokens` and `embedding` are the content only if there is no other: the template always sees the text.

        `use_cache` and `cached` are accepted as in NanoLLM, and ignored, because the cache finds a prefix by content.
        """
        self.role = role_name(role)
        self.history = history
        if not isinstance(reasoning, str) or not is_valid_unicode(reasoning):
            raise InputError("A message's reasoning must be a string of valid Unicode.")
        self.reasoning = reasoning
        """The thinking that came before a reply. It is set once the reply has ended."""
        self.was_refused = False
        """Whether it was part of a turn that did not fit the context."""
        self.value: str | StreamingResponse | Picture | Video | Array
        if text is not None and image is not None:
            raise InputError("A message holds text or a picture. Append one of each, and they make a single turn.")
        if video is not None and (text is not None or image is not None):
            raise InputError("A message with a clip holds nothing else. Append the rest, and they make a single turn.")
        if video is not None:
            self.value = video if isinstance(video, Video) else Video(video)
        elif image is not None:
            self.value = image if isinstance(image, Picture) else Picture(image)
        elif text is not None:
            self.content = text
        elif tokens is not None:
            self.value = np.array(to_numpy(tokens), np.int64)  # The history turns them into text.
        elif embedding is not None:
            self.value = np.array(to_numpy(embedding), np.float32)
        else:
            raise InputError("A message needs text, a picture or an embedding.")

    def __repr__(self) -> str:
        content = repr(self.content) if self.type == "text" else f"<{self.type}>"
        return f"ChatMessage({self.role!r}, {content})"

    @staticmethod
    def content_type(content: Any) -> str:
        """Returns "image" for a picture or its path or URL, "video" for a Video, and "text" for other text."""
        if isinstance(content, str):
            return "image" if names_picture(content) else "text"
        if isinstance(content, StreamingResponse):
            return "text"
        if isinstance(content, Video):
            return "video"
        if (
            isinstance(content, os.PathLike | bytes | Picture)
            or hasattr(content, "shape")
            or hasattr(content, "getbands")
        ):
            return "image"
        raise InputError(f"A message must be text or a picture, not {type(content).__name__}.")

    @property
    def type(self) -> str:
        if isinstance(self.value, Picture):
            return "image"
        if isinstance(self.value, Video):
            return "video"
        return "embedding" if isinstance(self.value, np.ndarray) else "text"

    def is_type(self, type: str) -> bool:
        return self.type == type

    @property
    def content(self) -> Any:
        """The text (so far, for a reply under way), a PIL image, a Video, or the embeddings."""
        if isinstance(self.value, StreamingResponse):
            return self.value.text
        return self.value.apply(Image.Image.copy) if isinstance(self.value, Picture) else self.value

    @content.setter
    def content(self, text: str | StreamingResponse) -> None:
        if not isinstance(text, str | StreamingResponse):
            raise InputError(f"A message's text must be a string, not {type(text).__name__}.")
        if isinstance(text, str) and not is_valid_unicode(text):
            raise InputError("The message is not valid Unicode. Send it as UTF-8.")
        self.value = text

    def _owner(self) -> MessageOwner:
        if self.history is None or self not in self.history.messages:
            raise InputError("This message is not in a ChatHistory.")
        return self.history

    @property
    def index(self) -> int:
        return self._owner().messages.index(self)

    @property
    def prev(self) -> "ChatMessage | None":
        return self._owner().messages[self.index - 1] if self.index else None

    @property
    def next(self) -> "ChatMessage | None":
        return next(iter(self._owner().messages[self.index + 1 :]), None)

    @property
    def template(self) -> Any:
        return self._owner().template

    @property
    def start_token(self) -> int:
        return self._owner().position(self.index)

    @property
    def num_tokens(self) -> int:
        """The number of its tokens, with the template's around them, so that the counts add up to the history's."""
        return self._owner().position(self.index + 1) - self.start_token

    @property
    def cached(self) -> bool:
        """Whether the history's `kv_cache` covers this message."""
        return self._owner().position(self.index + 1) <= self._owner().cached_tokens

    @property
    def tokens(self) -> Array | None:
        """The ids of the text alone, as [1, N]."""
        if self.type != "text":
            return None
        tokenizer = self._owner().model.backend.tokenization.require("A message's tokens").tokenizer
        return np.array([tokenizer.encode(self.content, literal=True)], np.int32)

    def embed(self) -> Array:
        """Returns this message's part of the prompt, as float32 [1, num_tokens, width]."""
        history = self._owner()
        embedder = history.model.backend.embeddings.require("A message's embedding")
        return embedder.embed(history.rows()[self.start_token : history.position(self.index + 1)])

    embedding = property(embed)
