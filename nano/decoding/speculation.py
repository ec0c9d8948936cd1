"""Guesses at a reply's next tokens. A step checks several for little more than the cost of one.

A guess never changes a reply: each token is chosen as usual, and the guess only supplies the logits for the one after.
"""

from collections.abc import Sequence
from typing import Protocol

from nano.cache.prefix import PrefixCache
from nano.engines.protocol import Chunk, Engine, Want
from nano.weights.program import PAGE

MOST_GUESSES = PAGE - 1
_GUESSES_AFTER_MATCH = {24: MOST_GUESSES, 8: 7, 5: 3, 3: 1}
"""With the pending token, each makes a power of two of rows, which the kernels do best."""
_SEARCHED = 8192
_DRAFTED = 3
_LONGEST_REST = 32
_NO_TOKEN = chr(0x10FFFF)


class Source(Protocol):
    def guess(self, keys: list[int], most: int) -> list[int]:
        """What may follow. From one call to the next, `keys` only grows."""


def _as_text(keys: Sequence[int]) -> str:
    """A character for each token, so that `str.rfind` can do the searching."""
    return "".join(chr(key) if key >= 0 else _NO_TOKEN for key in keys)


class Lookup:
    """Finds the latest tokens earlier in the sequence, or in a draft of the reply, and guesses what came next there."""

    def __init__(self, prompt: list[int], draft: list[int]) -> None:
        lead = prompt[-max(_GUESSES_AFTER_MATCH) :]
        self._draft = _as_text([*lead, *draft[:_SEARCHED], -1]) if draft else ""
        self._text, self._seen = "", 0

    def guess(self, keys: list[int], most: int) -> list[int]:
        self._text = (self._text + _as_text(keys[max(self._seen, len(keys) - _SEARCHED) :]))[-_SEARCHED:]
        self._seen, text = len(keys), self._draft + self._text
        found = ""
        for match, count in reversed(_GUESSES_AFTER_MATCH.items()):
            if (start := text.rfind(text[-match:], 0, len(text) - 1)) < 0:
                break
            found = text[start + match : start + match + min(count, most)]
        return list(map(ord, found.partition(_NO_TOKEN)[0]))


class DraftModel:
    """A smaller model's greedy tokens. It does not see pictures, and it runs on the scheduler's thread."""

    def __init__(self, engine: Engine, vocab_size: int) -> None:
        self._engine, self._vocab_size = engine, min(vocab_size, engine.limits.vocab_size)
        self._cache = PrefixCache(engine.limits.pages, PAGE)

    def guess(self, keys: list[int], most: int) -> list[int]:
        limits, count = self._engine.limits, min(most, _DRAFTED)
        if len(keys) + count > limits.context or not (tokens := [key for key in keys if 0 <= key < self._vocab_size]):
            return []
        sequence, known = self._cache.open(tokens[:-1]), len(tokens)
        try:
            while len(tokens) < known + count and tokens[-1] < self._vocab_size:
                span = range(len(sequence), min(len(sequence) + limits.rows, len(tokens)))
                self._engine.move(self._cache.make_writable(sequence, span.start, span.stop))
                new, want = tokens[span.start : span.stop], Want(int(span.stop == len(tokens)))
                (chosen,) = self._engine.step([Chunk(new, {}, sequence.pages, span.start, span, want)])
                self._cache.append(sequence, new)
                tokens += chosen.tolist()
        finally:
            self._cache.truncate(sequence, min(known, len(sequence)))
            self._cache.close(sequence)
        return [token for token in tokens[known:] if token < self._vocab_size]


class Guesser:
    """Asks the first source that has a guess. One that misses rests, for twice as long each time in a row."""

    def __init__(self, prompt: list[int], draft: list[int], model: DraftModel | None) -> None:
        sources: list[Source] = [Lookup(prompt, draft), *([model] if model else [])]
        self._misses = dict.fromkeys(sources, 0)
        self._rest = dict.fromkeys(sources, 0)
        self._asked: Source | None = None

    def guess(self, keys: list[int], most: int) -> list[int]:
        for source, rest in self._rest.items():
            if rest:
                self._rest[source] -= 1
            elif guesses := source.guess(keys, most):
                self._asked = source
                return guesses
        return []

    def learn(self, guessed: int, right: int) -> None:
        """A guessed row costs about a third of a step, so fewer right ones than that are a miss."""
        assert self._asked
        misses = self._misses[self._asked] = 0 if 3 * right >= guessed else self._misses[self._asked] + 1
        self._rest[self._asked] = min(2**misses - 1, _LONGEST_REST)
