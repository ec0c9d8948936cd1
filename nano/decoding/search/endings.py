"""Where a candidate ends. A search may go on from the middle of any, so this can be set up after any tokens."""

from collections.abc import Sequence
from typing import Protocol

from nano.arrays import Array
from nano.decoding.answer import Request
from nano.decoding.reply_text import Decode, ReplyText, Stops
from nano.decoding.sampling import token_mask
from nano.prompt.thinking import ThinkingSplitter

_LONGEST_CHARACTER = 4


class Ending(Protocol):
    """One candidate's place on the way to its end. A grammar's `Constraint` is one too."""

    def mask(self) -> Array | None:
        """The tokens that may come next."""

    def accept(self, token: int) -> bool:
        """Whether the candidate is now complete."""


class FreeEndings:
    """For a reply that ends at a stop."""

    def __init__(self, request: Request, stops: Stops, decode: Decode, trim: bool) -> None:
        self._stops, self._decode, self._trim = stops, decode, trim
        self._before = [key for key in request.prompt.keys[-1:] if key >= 0]
        self._thinking = request.prompt.thinking
        self._fewest = request.options.min_new_tokens
        self._early = token_mask(request.limits.vocab_size, banned=stops.single_tokens)
        lengths = [*(len(stop.encode(errors="replace")) for stop in stops.strings), *map(len, stops.sequences)]
        self._reach = max(lengths, default=0) + _LONGEST_CHARACTER
        """No stop that is yet to be completed can have begun more tokens back than this."""

    def after(self, tokens: Sequence[int]) -> Ending:
        start = max(len(tokens) - self._reach, 0)
        before = tokens[start - 1 : start] if start else self._before
        splitter = ThinkingSplitter(self._thinking)
        if self._thinking and self._stops.strings:  # which do not count inside the block
            splitter.feed(self._decode(list(tokens[:start])))
        text = ReplyText(self._decode, self._stops, before, self._trim and not start, splitter)
        for token in tokens[start:]:
            text.add(token, may_stop=False)
        return _FreeEnding(text, self._fewest - len(tokens), self._early)


class _FreeEnding:
    def __init__(self, text: ReplyText, owed: int, early: Array) -> None:
        """For `owed` more tokens nothing stops it, and its mask is `early`."""
        self._text, self._owed, self._early = text, owed, early

    def mask(self) -> Array | None:
        return self._early if self._owed > 0 else None

    def accept(self, token: int) -> bool:
        self._text.add(token, may_stop=self._owed <= 0)
        self._owed -= 1
        return self._text.stopped
