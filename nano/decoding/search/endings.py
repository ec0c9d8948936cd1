"""Decides where a search's candidates end. A search may resume in the middle of one, so this starts at any token."""

from collections.abc import Sequence
from typing import Protocol

from nano.arrays import Array
from nano.decoding.reply_text import Decode, Detokenizer, Stops
from nano.decoding.request import Request
from nano.decoding.sampling import token_mask
from nano.prompt.thinking import ThinkingSplitter

_LONGEST_CHARACTER = 4


class Ending(Protocol):
    """Follows one candidate's tokens up to its end. A grammar's `Constraint` is one too."""

    def mask(self) -> Array | None:
        """Returns the tokens that may come next, or None for all."""

    def accept(self, token: int) -> bool:
        """Takes the next token, and returns whether the candidate is now complete."""


class FreeEndings:
    """Makes the endings of a reply that has no grammar, and so ends at a stop."""

    def __init__(self, request: Request, stops: Stops, decode: Decode, trim: bool) -> None:
        self._stops = stops
        self._decode = decode
        self._trim = trim
        self._last_prompt_token = [key for key in request.prompt.keys[-1:] if key >= 0]
        self._thinking = request.prompt.thinking
        self._min_tokens = request.options.min_new_tokens
        self._mask_without_stops = token_mask(request.limits.vocab_size, banned=stops.single_tokens)
        lengths = [*(len(stop.encode(errors="replace")) for stop in stops.strings), *map(len, stops.sequences)]
        self._lookback = max(lengths, default=0) + _LONGEST_CHARACTER
        """An unfinished stop cannot have begun more tokens back than this."""

    def after(self, tokens: Sequence[int]) -> Ending:
        """Returns the ending of a candidate that has these tokens so far."""
        start = max(len(tokens) - self._lookback, 0)
        before = tokens[start - 1 : start] if start else self._last_prompt_token
        splitter = ThinkingSplitter(self._thinking)
        if self._thinking and self._stops.strings:  # Stop strings do not count inside a thinking block.
            splitter.feed(self._decode(list(tokens[:start])))
        text = Detokenizer(self._decode, self._stops, before, self._trim and not start, splitter)
        for token in tokens[start:]:
            text.add(token, may_stop=False)
        return _FreeEnding(text, self._min_tokens - len(tokens), self._mask_without_stops)


class _FreeEnding:
    def __init__(self, text: Detokenizer, tokens_owed: int, mask_without_stops: Array) -> None:
        """Nothing stops the candidate until it has `tokens_owed` more tokens."""
        self._text = text
        self._tokens_owed = tokens_owed
        self._mask_without_stops = mask_without_stops

    def mask(self) -> Array | None:
        return self._mask_without_stops if self._tokens_owed > 0 else None

    def accept(self, token: int) -> bool:
        self._text.add(token, may_stop=self._tokens_owed <= 0)
        self._tokens_owed -= 1
        return self._text.stopped
