"""Replies that end in a stop token, which is how NanoLLM's programs know that one is over."""

import threading
from collections.abc import Mapping
from typing import Any

import nano
from nano.decoding.options import Options
from nano.model.facade import read_whole

StopTokens = ["</s>", "<|endoftext|>", "<|im_end|>", "<eos>", "<|end_of_text|>", "<|eot_id|>"]


def remove_special_tokens(text: str) -> str:
    for token in ("<s>", *StopTokens):
        text = text.replace(token, "")
    return text


def without_ending(text: str) -> str:
    """Returns the text without the stop token that it ends in, if any."""
    for token in StopTokens:
        if text.endswith(token):
            return text.removesuffix(token)
    return text


def _ending(reply: nano.StreamingResponse) -> str:
    """Returns the stop token to end a reply's text with: the one that stopped it, or else the model's own.

    It is always one of StopTokens, since programs look only for those.
    """
    backend = reply.model.backend
    if not backend.counts_tokens:  # a remote server
        return StopTokens[0]
    last = reply.tokens[-1:] if reply.finish_reason == "stop" else []
    names = (backend.tokenizer.decode([token]) for token in (*last, *backend.tokenizer.end_tokens))
    return next((name for name in names if name in StopTokens), StopTokens[0])


class StreamingResponse:
    """A view of nano's reply. While it is being iterated, `text`, `tokens` and `eos` keep pace with the reader.

    `copy.copy` gives a second reader, which gets every piece too.
    """

    def __init__(self, reply: nano.StreamingResponse, detokenize: bool = True) -> None:
        self.reply = reply
        self._yields_text = detokenize
        # Copies share these three.
        self._pieces: list[Any] = []
        self._complete = threading.Event()
        self._fetching = threading.Lock()
        # Each copy has its own count of the pieces that it has read, and knows whether it is midway through them.
        self._read = 0
        self._midway = False

    def __getattr__(self, name: str) -> Any:
        if name == "reply":  # It is not set yet while a copy is being made.
            raise AttributeError(name)
        return getattr(self.reply, name)

    def __iter__(self) -> "StreamingResponse":
        return self

    def __next__(self) -> Any:
        with self._fetching:
            if self._read == len(self._pieces) and not self._complete.is_set():
                self._fetch()
        self._midway = self._read + 1 < len(self._pieces) or not self._complete.is_set()
        if self._read == len(self._pieces):
            raise StopIteration
        self._read += 1
        return self._pieces[self._read - 1]

    def _fetch(self) -> None:
        """Waits for the reply's next piece. At the end of a reply of text, the last piece is a stop token."""
        piece = next(self.reply, None)
        if piece is not None:
            self._pieces.append(piece)
            return
        if self._yields_text:
            self._pieces.append(_ending(self.reply))
        self._complete.set()

    @property
    def eos(self) -> bool:
        return self.reply.stopped and not self._midway

    @property
    def text(self) -> str:
        if self._midway and self._yields_text:
            return "".join(self._pieces[: self._read])
        return self.reply.text + _ending(self.reply) if self.reply.stopped else self.reply.text

    @property
    def tokens(self) -> list[int]:
        return self.reply.tokens[: self._read] if self._midway else self.reply.tokens

    def wait(self, timeout: float | None = None) -> "StreamingResponse":
        self.reply.wait(timeout)
        self._midway = False
        return self


def deliver(reply: nano.StreamingResponse, streaming: bool | None, given: Mapping[str, Any]) -> Any:
    """Returns the result of `generate`: the stream, or with streaming off the whole text or its tokens."""
    options = Options.parse(given)
    view = StreamingResponse(reply, options.detokenize)
    if streaming or streaming is None:
        return view
    read_whole(reply, options.typed)
    return view.text if options.detokenize else view.tokens
