"""Chooses the next token: penalties, temperature, top-k, top-p and min-p, in the order that transformers uses.

All of it is in float32, and passes over the whole vocabulary are few, since a batch pays for them once for each reply.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from nano.arrays import Array, round_up
from nano.decoding.options import Options
from nano.errors import ModelError

_FAINTEST = 64
"""A token this many nats under the likeliest weighs nothing. Fainter ones would be subnormal, and those are slow."""
_RUN = 256
"""A draw first finds its run of so many tokens, because a running total over all of them is slow."""


def token_mask(vocab_size: int, banned: Collection[int]) -> Array:
    """Every token but the banned ones, in the form that engines take."""
    allowed = np.arange(round_up(vocab_size, 32)) < vocab_size
    allowed[list(banned)] = False
    return np.packbits(allowed, bitorder="little").view(np.uint32)


def masked(logits: Array, allowed: Array | None) -> Array:
    if allowed is None:
        return logits
    logits, banned = logits.copy(), np.unpackbits(~allowed.view(np.uint8), count=len(logits), bitorder="little")
    logits[banned.view(np.bool_)] = -np.inf
    return logits


def finite_peak(logits: Array) -> float:
    if not math.isfinite(peak := float(logits.max())):
        raise ModelError("The model's output is not finite. Its weights or the given embeddings are out of range.")
    return peak


def tempered_weights(shifted: Array, temperature: float) -> Array:
    """exp(shifted / temperature), for logits whose largest is 0."""
    temperature = min(max(float(temperature), 1e-20), 1e20)
    floor = -_FAINTEST * temperature
    has_faint = shifted.min() <= floor
    weights: Array = (shifted.clip(floor, 0) if has_faint else shifted) * (1 / temperature)
    np.exp(weights, out=weights)
    if has_faint:
        weights *= shifted > floor
    return weights


def penalized(logits: Array, options: Options, prompt: set[int], counts: Mapping[int, int]) -> Array:
    """Repetition counts the prompt too, as in transformers. The other two count only the reply, as OpenAI's do."""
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
    """Where that share of a running total falls, and the share of that entry that comes before it."""
    point = min(share * totals[-1], np.nextafter(totals[-1], 0))
    index = int(totals.searchsorted(point, side="right"))
    before = totals[index - 1] if index else 0.0
    return index, (point - before) / (totals[index] - before)


class Lottery:
    """The tokens that may be drawn in one place. Any number of draws share the work."""

    def __init__(self, logits: Array, options: Options) -> None:
        self.tokens: Array | None = None
        """Whose the weights are, unless they are the whole vocabulary's."""
        if 0 < options.top_k < len(logits):
            self.tokens = np.flatnonzero(logits >= np.partition(logits, -options.top_k)[-options.top_k])
            logits = logits[self.tokens]
        self.weights = tempered_weights(logits - logits.max(), options.temperature)
        if options.top_p < 1:
            self._keep(self._nucleus(options.top_p))
        if options.min_p:
            self._keep(np.flatnonzero(self.weights >= options.min_p))  # the likeliest token weighs 1
        self._totals = np.add.reduceat(self.weights, np.arange(0, len(self.weights), _RUN)).cumsum(dtype=np.float64)

    def _nucleus(self, top_p: float) -> Array:
        """Sorts as few as it can. Those under the last bound cannot reach into the nucleus even all together."""
        weights, total = self.weights, float(self.weights.sum())
        for bound in (1e-3, 1e-4, min((1 - top_p) * total / len(weights), 1)):
            likely = np.flatnonzero(weights >= bound)
            if weights[likely].sum(dtype=np.float64) >= top_p * total:
                break
        order = likely[np.argsort(-weights[likely], kind="stable")]
        return order[: weights[order].cumsum(dtype=np.float64).searchsorted(top_p * total) + 1]

    def _keep(self, places: Array) -> None:
        self.tokens, self.weights = places if self.tokens is None else self.tokens[places], self.weights[places]

    def draw(self, uniform: float) -> tuple[int, float]:
        """From a number in [0, 1): a token, and the log of its chance."""
        run, share = _locate(self._totals, uniform)
        place = run * _RUN + _locate(self.weights[run * _RUN : (run + 1) * _RUN].cumsum(dtype=np.float64), share)[0]
        token = place if self.tokens is None else int(self.tokens[place])
        return token, math.log(self.weights[place] / self._totals[-1])


class Sampler:
    def __init__(self, options: Options, prompt: Iterable[int]) -> None:
        self._options = options
        self._prompt = {key for key in prompt if key >= 0}
        self._counts: Counter[int] = Counter()
        self._random = np.random.default_rng(options.seed) if options.do_sample and options.temperature else None
        self.needs_logits = bool(self._random or options.penalizes)
        """If not, the engine's own argmax is the answer."""

    def penalize(self, logits: Array) -> Array:
        return penalized(logits, self._options, self._prompt, self._counts)

    def choose(self, logits: Array, allowed: Array | None = None) -> int:
        finite_peak(logits)
        logits = masked(self.penalize(logits), allowed)
        if self._random is None:
            token = int(logits.argmax())
        else:
            token, _ = Lottery(logits, self._options).draw(self._random.random())
        self._counts[token] += 1
        return token
