"""Chooses the next token: penalties, temperature, top-k, top-p and min-p, in the order that transformers uses.

The arithmetic is in float32 and makes few passes over the whole vocabulary, since a batch repeats it for each reply.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from nano.arrays import Array, round_up
from nano.decoding.options import Options
from nano.errors import ModelError

_MAX_NATS_BELOW_PEAK = 64
"""A token this far below the likeliest gets weight 0. Smaller weights would be subnormal floats, which are slow."""
_BLOCK_TOKENS = 256
"""A draw first picks a block of this many tokens, because a cumulative sum over the whole vocabulary is slow."""


def token_mask(vocab_size: int, banned: Collection[int]) -> Array:
    """Returns a bitmask that allows every token but the banned ones, in the form that engines take."""
    allowed = np.arange(round_up(vocab_size, 32)) < vocab_size
    allowed[list(banned)] = False
    return np.packbits(allowed, bitorder="little").view(np.uint32)


def masked(logits: Array, allowed: Array | None) -> Array:
    """Returns the logits with -inf for each token that the bitmask does not allow."""
    if allowed is None:
        return logits
    logits = logits.copy()
    banned = np.unpackbits(~allowed.view(np.uint8), count=len(logits), bitorder="little")
    logits[banned.view(np.bool_)] = -np.inf
    return logits


def finite_peak(logits: Array) -> float:
    """Returns the largest logit. Raises ModelError if it is NaN or infinite."""
    peak = float(logits.max())
    if not math.isfinite(peak):
        raise ModelError("The model's output is not finite. Its weights or the given embeddings are out of range.")
    return peak


def tempered_weights(shifted: Array, temperature: float) -> Array:
    """Returns exp(shifted / temperature), for logits that are shifted so that the largest is 0."""
    temperature = min(max(float(temperature), 1e-20), 1e20)
    floor = -_MAX_NATS_BELOW_PEAK * temperature
    has_faint = shifted.min() <= floor
    weights: Array = (shifted.clip(floor, 0) if has_faint else shifted) * (1 / temperature)
    np.exp(weights, out=weights)
    if has_faint:
        weights *= shifted > floor
    return weights


def penalized(logits: Array, options: Options, prompt: set[int], counts: Mapping[int, int]) -> Array:
    """Applies the repetition, presence and frequency penalties.

    The first counts the prompt too, as in transformers. The other two count only the reply, as OpenAI's do.
    """
    if not options.penalizes:
        return logits
    logits = logits.copy()
    if options.repetition_penalty != 1:
        seen = list(prompt | counts.keys())
        logits[seen] *= np.where(logits[seen] > 0, 1 / options.repetition_penalty, options.repetition_penalty)
    if options.presence_penalty or options.frequency_penalty:
        logits[list(counts)] -= options.presence_penalty + options.frequency_penalty * np.array(list(counts.values()))
    return logits


def _locate(totals: Array, share: float) -> tuple[int, float]:
    """Finds the entry that holds a `share` of the cumulative sums `totals`. Returns it, and how far into it that is."""
    point = min(share * totals[-1], np.nextafter(totals[-1], 0))
    index = int(totals.searchsorted(point, side="right"))
    before = totals[index - 1] if index else 0.0
    return index, (point - before) / (totals[index] - before)


class Categorical:
    """The distribution of the next token after top-k, temperature, top-p and min-p. Many draws can share one."""

    def __init__(self, logits: Array, options: Options) -> None:
        self.tokens: Array | None = None
        """The token id for each of `weights`, or None if they cover the whole vocabulary."""
        if 0 < options.top_k < len(logits):
            self.tokens = np.flatnonzero(logits >= np.partition(logits, -options.top_k)[-options.top_k])
            logits = logits[self.tokens]
        self.weights = tempered_weights(logits - logits.max(), options.temperature)
        if options.top_p < 1:
            self._keep(self._nucleus(options.top_p))
        if options.min_p:
            self._keep(np.flatnonzero(self.weights >= options.min_p))  # the likeliest token weighs 1
        block_sums = np.add.reduceat(self.weights, np.arange(0, len(self.weights), _BLOCK_TOKENS))
        self._totals = block_sums.cumsum(dtype=np.float64)

    def _nucleus(self, top_p: float) -> Array:
        """Returns the indices of the likeliest weights that together reach `top_p`.

        To sort few, it tries ever lower bounds on a weight. All those under the last bound add up to less than the
        tail that top-p drops, so none of them can be in the nucleus.
        """
        weights = self.weights
        total = float(weights.sum())
        for bound in (1e-3, 1e-4, min((1 - top_p) * total / len(weights), 1)):
            likely = np.flatnonzero(weights >= bound)
            if weights[likely].sum(dtype=np.float64) >= top_p * total:
                break
        order = likely[np.argsort(-weights[likely], kind="stable")]
        return order[: weights[order].cumsum(dtype=np.float64).searchsorted(top_p * total) + 1]

    def _keep(self, indices: Array) -> None:
        self.tokens = indices if self.tokens is None else self.tokens[indices]
        self.weights = self.weights[indices]

    def draw(self, uniform: float) -> tuple[int, float]:
        """Maps a uniform number in [0, 1) to a token. Returns the token and its log probability."""
        block, share = _locate(self._totals, uniform)
        start = block * _BLOCK_TOKENS
        offset, _ = _locate(self.weights[start : start + _BLOCK_TOKENS].cumsum(dtype=np.float64), share)
        index = start + offset
        token = index if self.tokens is None else int(self.tokens[index])
        return token, math.log(self.weights[index] / self._totals[-1])


class Sampler:
    """Chooses one reply's tokens, and keeps the counts that its penalties need."""

    def __init__(self, options: Options, prompt: Iterable[int]) -> None:
        self._options = options
        self._prompt = {key for key in prompt if key >= 0}
        self._counts: Counter[int] = Counter()
        self._random = np.random.default_rng(options.seed) if options.do_sample and options.temperature else None
        self.needs_logits = bool(self._random or options.penalizes)
        """Whether it needs the logits. Otherwise the engine's own argmax is the next token."""

    def penalize(self, logits: Array) -> Array:
        return penalized(logits, self._options, self._prompt, self._counts)

    def choose(self, logits: Array, allowed: Array | None = None) -> int:
        finite_peak(logits)
        logits = masked(self.penalize(logits), allowed)
        if self._random is None:
            token = int(logits.argmax())
        else:
            token, _ = Categorical(logits, self._options).draw(self._random.random())
        self._counts[token] += 1
        return token
