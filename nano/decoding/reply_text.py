"""The incremental detokenizer. It holds back whatever might be half a character or the start of a stop."""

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
    """The strings and the token sequences that end a reply."""

    strings: tuple[str, ...] = ()
    sequences: tuple[list[int], ...] = ()

    @staticmethod
    def parse(stops: Iterable[Any], control_tokens: dict[str, int], vocab_size: int) -> "Stops":
        """Reads `stop_tokens`. A string that names a control token also stops at that token."""
        strings, sequences = [], []
        for stop in stops:
            if isinstance(stop, str):
                strings.append(stop)
                if stop in control_tokens:
                    sequences.append([control_tokens[stop]])
            else:
                sequences.append(token_list(stop, vocab_size))
        if not all(strings) or not all(sequences):
            raise InputError("stop_tokens holds an empty entry, which would end every reply at once.")
        return Stops(tuple(strings), tuple(sequences))

    @property
    def single_tokens(self) -> set[int]:
        return {sequence[0] for sequence in self.sequences if len(sequence) == 1}


def _partial_stop_length(tail: Sequence[Any], stops: Iterable[Sequence[Any]]) -> int:
    """Returns the length of the longest suffix of `tail` that is a prefix of one of the stops."""
    return max(
        (n for stop in stops for n in range(1, min(len(stop), len(tail)) + 1) if tail[-n:] == stop[:n]), default=0
    )


class Detokenizer:
    """Detokenizes a reply one token at a time, and ends it at a stop.

    Each token passes three buffers: `_held_tokens` while it may begin a stop sequence, `_undecoded` until it completes
    a character, and `_held_text` while its text may begin a stop string.

    `before` has the prompt's last tokens, since some tokenizers drop a word's space at the start of a text. `trim`
    drops that space on purpose. The `splitter` takes the thinking out before stop strings are looked for.
    """

    def __init__(
        self,
        decode: Decode,
        stops: Stops | None = None,
        before: Sequence[int] = (),
        trim: bool = False,
        splitter: ThinkingSplitter | None = None,
    ) -> None:
        self.splitter = splitter or ThinkingSplitter(None)
        self.was_thinking = False
        """Whether the latest token and all those before it are known to belong to a thinking block."""
        self._decode = decode
        self._stops = stops or Stops()
        self._trim = trim
        self._context = [] if _INCOMPLETE in decode(list(before)) else list(before)
        self._held_tokens: list[int] = []
        self._undecoded: list[int] = []
        self._held_text = ""
        self.stopped = False

    @staticmethod
    def without_tokens() -> "Detokenizer":
        """Returns a placeholder for a reply that arrives as text, and so has nothing to detokenize."""
        return Detokenizer(lambda tokens: "")

    def add(self, token: int, may_stop: bool = True) -> str:
        """Takes the next token, and returns the text that it releases."""
        self.was_thinking = False
        tokens = [*self._held_tokens, token]
        sequences = self._stops.sequences
        matched = [len(stop) for stop in sequences if may_stop and tokens[-len(stop) :] == stop]
        if matched:
            self._held_tokens = tokens[: -max(matched)]
            released = self.flush()
            self.stopped = True
            return released
        safe_length = len(tokens) - _partial_stop_length(tokens, sequences)
        self._held_tokens = tokens[safe_length:]
        self._undecoded += tokens[:safe_length]
        text = self._pending_text()
        if text.endswith(_INCOMPLETE) or not self._undecoded:
            return ""
        self._context = self._undecoded
        self._undecoded = []
        in_block = self.splitter.is_thinking
        answer = self._split(text)
        self.was_thinking = (in_block or self.splitter.awaits_answer) and not answer and not self._held_tokens
        return self._release(answer, may_stop)

    def flush(self) -> str:
        """Ends the reply. Returns all that was held back, except for a last character that is incomplete."""
        if self.stopped:
            return ""
        self._undecoded += self._held_tokens
        # Some decoders spoil a whole run of byte tokens when its last character is incomplete.
        endings = (self._pending_text(len(self._undecoded) - cut).rstrip(_INCOMPLETE) for cut in range(4))
        answer = self._split(max(endings, key=len)) + self.splitter.flush()
        released = self._release(answer, may_stop=True) + self._held_text
        self._held_tokens = []
        self._undecoded = []
        self._held_text = ""
        return released

    def _pending_text(self, count: int | None = None) -> str:
        """Returns the text of the undecoded tokens, or of the first `count` of them."""
        pending = self._undecoded if count is None else self._undecoded[: max(count, 0)]
        return self._decode(self._context + pending)[len(self._decode(self._context)) :]

    def _split(self, new: str) -> str:
        """Returns the part of the new text that belongs to the answer."""
        if self._trim and new:
            new = new.removeprefix(" ")
            self._trim = False
        return self.splitter.feed(new)

    def _release(self, new: str, may_stop: bool) -> str:
        """Returns the text that is safe to show: up to a stop string, or to what may be the start of one."""
        text = self._held_text + new
        # A stop that lies wholly in the held text came while `may_stop` was false, so the search starts after it.
        starts = (text.find(stop, max(len(self._held_text) - len(stop) + 1, 0)) for stop in self._stops.strings)
        found = [start for start in starts if start >= 0]
        if found and may_stop:
            self.stopped = True
            self._held_text = ""
            return text[: min(found)]
        safe_length = len(text) - _partial_stop_length(text, self._stops.strings)
        self._held_text = text[safe_length:]
        return text[:safe_length]
