"""The incremental detokenizer. It holds back whatever might be half a character or the start of a stop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nano.errors import InputError
from nano.prompt.calls.markers import MARKERS
from nano.prompt.rows import token_list
from nano.prompt.thinking import CHANNEL, THINK, ThinkingSplitter

Decode = Callable[[list[int]], str]
_INCOMPLETE = "\ufffd"
_PARSED_TEXT = (*MARKERS, THINK.opening, THINK.closing, CHANNEL.opening, CHANNEL.closing)


def hidden_tokens(control_tokens: Mapping[str, int]) -> dict[int, str]:
    """Returns the control tokens that a reply's text leaves out: all but those that mark thinking or a tool call."""
    parsed = {text[:length] for text in _PARSED_TEXT for length in range(2, len(text) + 1)}
    return {token: name for name, token in control_tokens.items() if name not in parsed}


@dataclass(frozen=True)
class Stops:
    """The strings and the token sequences that end a reply, and the tokens that its text leaves out."""

    strings: tuple[str, ...] = ()
    sequences: tuple[list[int], ...] = ()
    hidden: Mapping[int, str] = field(default_factory=dict)
    """The name of each hidden token. A stop string may match it, though the text never has it."""

    @staticmethod
    def parse(stops: Iterable[Any], control_tokens: dict[str, int], hidden: dict[int, str], vocab_size: int) -> "Stops":
        """Reads `stop_tokens`. A string that names a control token also stops at that token."""
        strings, sequences = [], []
        for stop in stops:
            if not isinstance(stop, str):
                sequences.append(token_list(stop, vocab_size))
                continue
            strings.append(stop)
            if stop in control_tokens:
                sequences.append([control_tokens[stop]])
        if not all(strings) or not all(sequences):
            raise InputError("stop_tokens holds an empty entry, which would end every reply at once.")
        return Stops(tuple(strings), tuple(sequences), hidden)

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
        self._stop_tokens = self._stops.single_tokens
        self._longer_stops = [sequence for sequence in self._stops.sequences if len(sequence) > 1]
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
        matched = [len(stop) for stop in self._longer_stops if tokens[-len(stop) :] == stop]
        if token in self._stop_tokens:
            matched.append(1)
        if matched and may_stop:
            self._held_tokens = tokens[: -max(matched)]
            released = self.flush()
            self.stopped = True
            return released
        if may_stop and token in self._stops.hidden and not self.splitter.is_thinking:
            start = self._stop_through(self._stops.hidden[token])
            if start is not None:
                self._held_text = self._held_text[:start]
                released = self.flush()
                self.stopped = True
                return released
        safe_length = len(tokens) - _partial_stop_length(tokens, self._longer_stops)
        self._held_tokens = tokens[safe_length:]
        self._undecoded += self._shown(tokens[:safe_length])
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
        self._undecoded += self._shown(self._held_tokens)
        # Some decoders spoil a whole run of byte tokens when its last character is incomplete.
        endings = (self._pending_text(len(self._undecoded) - cut).rstrip(_INCOMPLETE) for cut in range(4))
        answer = self._split(max(endings, key=len)) + self.splitter.flush()
        released = self._release(answer, may_stop=True) + self._held_text
        self._held_tokens = []
        self._undecoded = []
        self._held_text = ""
        return released

    def _stop_through(self, name: str) -> int | None:
        """Returns how much of the held text comes before a stop string that runs into this name, if one does."""
        for start in range(len(self._held_text) + 1):
            text = self._held_text[start:] + name
            if any(text.startswith(stop) or stop.startswith(text) for stop in self._stops.strings):
                return start
        return None

    def _shown(self, tokens: list[int]) -> list[int]:
        return [token for token in tokens if token not in self._stops.hidden]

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
