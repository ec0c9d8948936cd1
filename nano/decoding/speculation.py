"""Speculative decoding: proposes draft tokens, several of which a step checks for little more than the cost of one.

A draft never changes a reply. Each token is chosen as usual, and a matching draft only supplies the logits after it.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from nano.cache.prefix import PrefixCache
from nano.engines.protocol import Chunk, Engine, OutputRequest

_DRAFTS_AFTER_MATCH = {3: 1, 5: 3, 8: 7, 24: 15}
"""How many tokens to propose after a match of each length.

With the token before them, they make a power of two of rows, which the kernels compute best.
"""
_SEARCHED_TOKENS = 8192
_MODEL_DRAFTS = 3
_LONGEST_PAUSE = 32
_NO_TOKEN = chr(0x10FFFF)


class DraftSource(Protocol):
    def propose(self, keys: list[int], limit: int) -> list[int]:
        """Returns up to `limit` tokens that may follow `keys`. From one call to the next, `keys` only grows."""


def _as_text(keys: Sequence[int]) -> str:
    """Writes each token as one character, so that `str.rfind` can do the searching."""
    return "".join(chr(key) if key >= 0 else _NO_TOKEN for key in keys)


class PromptLookup:
    """Finds the latest tokens earlier in the sequence or in the caller's draft, and proposes what followed there."""

    def __init__(self, prompt: list[int], draft: list[int]) -> None:
        end_of_prompt = prompt[-max(_DRAFTS_AFTER_MATCH) :]
        self._draft = _as_text([*end_of_prompt, *draft[:_SEARCHED_TOKENS]]) + _NO_TOKEN if draft else ""
        self._text = ""
        self._keys_seen = 0

    def propose(self, keys: list[int], limit: int) -> list[int]:
        new_keys = keys[max(self._keys_seen, len(keys) - _SEARCHED_TOKENS) :]
        self._keys_seen = len(keys)
        self._text = (self._text + _as_text(new_keys))[-_SEARCHED_TOKENS:]
        text = self._draft + self._text
        found = ""
        for match_length, count in _DRAFTS_AFTER_MATCH.items():
            start = text.rfind(text[-match_length:], 0, len(text) - 1)
            if start < 0:
                break
            after_match = start + match_length
            found = text[after_match : after_match + min(count, limit)]
        return [ord(character) for character in found.partition(_NO_TOKEN)[0]]


class DraftModel:
    """Proposes a smaller model's greedy tokens. It does not see pictures, and it runs on the scheduler's thread."""

    def __init__(self, engine: Engine, vocab_size: int) -> None:
        self._engine = engine
        self._vocab_size = min(vocab_size, engine.limits.vocab_size)
        limits = engine.limits
        self._cache = PrefixCache(limits.pages, limits.page_size, states=limits.states, windows=limits.windows)

    def propose(self, keys: list[int], limit: int) -> list[int]:
        limits = self._engine.limits
        count = min(limit, _MODEL_DRAFTS)
        tokens = [key for key in keys if 0 <= key < self._vocab_size]
        if not tokens or len(keys) + count > limits.context:
            return []
        known = len(tokens)
        sequence = self._cache.open(tokens[:-1])
        try:
            while len(tokens) < known + count and tokens[-1] < self._vocab_size:
                span = range(len(sequence), min(len(sequence) + limits.rows, len(tokens)))
                new_tokens = tokens[span.start : span.stop]
                want = OutputRequest(1 if span.stop == len(tokens) else 0)
                self._engine.move(self._cache.make_writable(sequence, span.start, span.stop))
                states = None
                if self._cache.checkpoints:  # The next call goes on from the known tokens, whatever is accepted.
                    states = self._cache.checkpoints.plan(sequence, span.stop, 0, [known], [sequence])
                chunk = Chunk(new_tokens, {}, sequence.pages, span.start, span, want, states=states)
                (chosen,) = self._engine.step([chunk])
                self._cache.append(sequence, new_tokens)
                tokens += chosen.tolist()
        finally:
            self._cache.rewind(sequence, min(known, len(sequence)))
            self._cache.close(sequence)
        return [token for token in tokens[known:] if token < self._vocab_size]


class _TrainedHead:
    """Proposes what the model's own draft head does. The scheduler runs that, since it shares the reply's pages."""

    ask: Callable[[int], list[int]] | None = None

    def propose(self, keys: list[int], limit: int) -> list[int]:
        return self.ask(limit) if self.ask else []


class DraftProposer:
    """Takes one reply's drafts from the first source that has some.

    A source whose drafts miss is paused, for twice as many steps with each miss in a row.
    """

    def __init__(self, prompt: list[int], draft: list[int], model: DraftModel | None) -> None:
        self._head = _TrainedHead()
        sources: list[DraftSource] = [PromptLookup(prompt, draft), self._head]
        if model:
            sources.append(model)
        self._misses = dict.fromkeys(sources, 0)
        self._pauses = dict.fromkeys(sources, 0)
        self._last_source: DraftSource | None = None

    def propose(self, keys: list[int], limit: int, ask_head: Callable[[int], list[int]] | None = None) -> list[int]:
        self._head.ask = ask_head
        for source, pause in self._pauses.items():
            if pause:
                self._pauses[source] -= 1
                continue
            drafts = source.propose(keys, limit)
            if drafts:
                self._last_source = source
                return drafts
        return []

    def learn(self, proposed: int, accepted: int) -> None:
        """Counts a miss if under a third of the drafts were accepted, since each costs about a third of a step."""
        source = self._last_source
        assert source
        self._misses[source] = 0 if 3 * accepted >= proposed else self._misses[source] + 1
        self._pauses[source] = min(2 ** self._misses[source] - 1, _LONGEST_PAUSE)
