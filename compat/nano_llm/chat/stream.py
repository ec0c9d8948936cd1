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
    return next((text.removesuffix(token) for token in StopTokens if text.endswith(token)), text)


def _ending(reply: nano.StreamingResponse) -> str:
    """The token that stopped it, or the model's own. Programs look only for StopTokens, so it is one of those."""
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
        self.reply, self._yields_text = reply, detokenize
        self._pieces: list[Any] = []
        self._complete, self._fetching = threading.Event(), threading.Lock()
        self._read, self._paced = 0, False

    def __getattr__(self, name: str) -> Any:
        if name == "reply":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.reply, name)

    def __iter__(self) -> "StreamingResponse":
        return self

    def __next__(self) -> Any:
        with self._fetching:
            if self._read == len(self._pieces) and not self._complete.is_set():
                self._fetch()
        self._paced = self._read + 1 < len(self._pieces) or not self._complete.is_set()
        if self._read == len(self._pieces):
            raise StopIteration
        self._read += 1
        return self._pieces[self._read - 1]

    def _fetch(self) -> None:
        if (piece := next(self.reply, None)) is not None:
            self._pieces.append(piece)
            return
        self._pieces += [_ending(self.reply)] * self._yields_text
        self._complete.set()

    @property
    def eos(self) -> bool:
        return self.reply.stopped and not self._paced

    @property
    def text(self) -> str:
        if self._paced and self._yields_text:
            return "".join(self._pieces[: self._read])
        return self.reply.text + _ending(self.reply) if self.reply.stopped else self.reply.text

    @property
    def tokens(self) -> list[int]:
        return self.reply.tokens[: self._read] if self._paced else self.reply.tokens

    def wait(self, timeout: float | None = None) -> "StreamingResponse":
        self.reply.wait(timeout)
        self._paced = False
        return self


def deliver(reply: nano.StreamingResponse, streaming: bool | None, given: Mapping[str, Any]) -> Any:
    """What `generate` returns."""
    options = Options.parse(given)
    view = StreamingResponse(reply, options.detokenize)
    if streaming or streaming is None:
        return view
    read_whole(reply, options.typed)
    return view.text if options.detokenize else view.tokens
