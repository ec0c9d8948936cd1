"""Tokens in, text out. Nothing is released that might be half a character or the start of a stop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nano.errors import InputError
from nano.prompt.rows import token_list
from nano.prompt.thinking import ThinkingSplitter

Decode = Callable[[list[int]], str]
_INCOMPLETE = "\ufffd"


@dataclass(frozen=True)
class Stops:
    strings: tuple[str, ...] = ()
    sequences: tuple[list[int], ...] = ()

    @staticmethod
    def parse(stops: Iterable[Any], control_tokens: dict[str, int], vocab_size: int) -> "Stops":
        strings, sequences = [], []
        for stop in stops:
            if isinstance(stop, str):
                strings.append(stop)
                sequences += [[control_tokens[stop]]] if stop in control_tokens else []
            else:
                sequences.append(token_list(stop, vocab_size))
        if not all(strings) or not all(sequences):
            raise InputError("stop_tokens holds an empty entry, which would end every reply at once.")
        return Stops(tuple(strings), tuple(sequences))

    @property
    def single_tokens(self) -> set[int]:
        return {sequence[0] for sequence in self.sequences if len(sequence) == 1}


def _overlap(tail: Sequence[Any], stops: Iterable[Sequence[Any]]) -> int:
    """The length of the longest end of `tail` that begins one of the stops."""
    return max(
        (n for stop in stops for n in range(1, min(len(stop), len(tail)) + 1) if tail[-n:] == stop[:n]), default=0
    )


class ReplyText:
    def __init__(
        self,
        decode: Decode,
        stops: Stops | None = None,
        before: Sequence[int] = (),
        trim: bool = False,
        splitter: ThinkingSplitter | None = None,
    ) -> None:
        """`before` ends the prompt: some tokenizers drop a word's space at the start. `trim` drops it on purpose.

        The `splitter` takes the thinking out before stop strings are looked for.
        """
        self.splitter = splitter or ThinkingSplitter(None)
        self.was_thinking = False
        """Whether the latest token and all those before it are known to belong to a thinking block."""
        self._decode, self._stops, self._trim = decode, stops or Stops(), trim
        self._context = [] if _INCOMPLETE in decode(list(before)) else list(before)
        self._held_tokens: list[int] = []
        self._partial: list[int] = []
        self._held_text = ""
        self.stopped = False

    @staticmethod
    def without_tokens() -> "ReplyText":
        """For a reply that is made of text."""
        return ReplyText(lambda tokens: "")

    def add(self, token: int, may_stop: bool = True) -> str:
        """The text that this token releases."""
        self.was_thinking = False
        tokens, sequences = [*self._held_tokens, token], self._stops.sequences
        matched = [len(stop) for stop in sequences if may_stop and tokens[-len(stop) :] == stop]
        if matched:
            self._held_tokens = tokens[: -max(matched)]
            released = self.flush()
            self.stopped = True
            return released
        free = len(tokens) - _overlap(tokens, sequences)
        self._held_tokens = tokens[free:]
        self._partial += tokens[:free]
        text = self._pending_text()
        if text.endswith(_INCOMPLETE) or not self._partial:
            return ""
        self._context, self._partial = self._partial, []
        in_block = self.splitter.is_thinking
        answer = self._split(text)
        self.was_thinking = (in_block or self.splitter.awaits_answer) and not answer and not self._held_tokens
        return self._release(answer, may_stop)

    def flush(self) -> str:
        """All that was held back, but for a character that will now never be completed."""
        if self.stopped:
            return ""
        self._partial += self._held_tokens
        # Some decoders spoil a whole run of byte tokens when its last character is incomplete.
        endings = (self._pending_text(len(self._partial) - cut).rstrip(_INCOMPLETE) for cut in range(4))
        answer = self._split(max(endings, key=len)) + self.splitter.flush()
        released = self._release(answer, may_stop=True) + self._held_text
        self._held_tokens, self._partial, self._held_text = [], [], ""
        return released

    def _pending_text(self, count: int | None = None) -> str:
        pending = self._partial if count is None else self._partial[: max(count, 0)]
        return self._decode(self._context + pending)[len(self._decode(self._context)) :]

    def _split(self, new: str) -> str:
        """Returns the part of the new text that belongs to the answer."""
        if self._trim and new:
            new, self._trim = new.removeprefix(" "), False
        return self.splitter.feed(new)

    def _release(self, new: str, may_stop: bool) -> str:
        text = self._held_text + new
        # A stop that was complete before this text came was one that could not be obeyed.
        starts = (text.find(stop, max(len(self._held_text) - len(stop) + 1, 0)) for stop in self._stops.strings)
        found = [start for start in starts if start >= 0]
        if found and may_stop:
            self.stopped, self._held_text = True, ""
            return text[: min(found)]
        free = len(text) - _overlap(text, self._stops.strings)
        self._held_text = text[free:]
        return text[:free]
