"""What the model thought of each token of a reply."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nano.arrays import Array
from nano.decoding.sampling import finite_peak, tempered_weights
from nano.errors import InputError

Token = int | bytes
"""An id, or from a remote server, which tells no ids, the token's bytes."""

FLOOR = -9999.0
"""For a token that the model rules out, since JSON has no infinity."""


class Metrics(NamedTuple):
    """Those that take all of the logits. In nats."""

    entropy: float
    log_normalizer: float
    tempered_log_normalizer: float
    tempered_logprob: float


@dataclass(frozen=True, slots=True)
class TokenScore:
    """By the model's own distribution: before penalties, truncation, any grammar and, unless tempered, temperature."""

    token: Token
    logprob: float
    top: dict[Token, float]
    """The likeliest tokens in this place, from the likeliest down."""
    _metrics: Metrics | None = None

    def _known(self, name: str) -> Metrics:
        if self._metrics is None:
            raise InputError(f"A remote server gives logprobs but no logits, so no {name}. Run the model here.")
        return self._metrics

    @property
    def logprobs(self) -> dict[Token, float]:
        """The chosen token, and then the rest of `top`."""
        return {self.token: self.logprob} | self.top

    @property
    def logits(self) -> dict[Token, float]:
        """Of the same tokens as `logprobs`."""
        shift = self._known("logits").log_normalizer
        return {token: logprob + shift for token, logprob in self.logprobs.items()}

    @property
    def entropy(self) -> float:
        return self._known("entropy").entropy

    @property
    def log_normalizer(self) -> float:
        return self._known("log_normalizer").log_normalizer

    @property
    def tempered_log_normalizer(self) -> float:
        return self._known("tempered_log_normalizer").tempered_log_normalizer

    @property
    def tempered_logprob(self) -> float:
        return self._known("tempered_logprob").tempered_logprob

    def metrics(self) -> dict[str, float]:
        """The chosen token's logit and the four numbers above, by name."""
        return {"logit": self.logits[self.token]} | self._known("metrics")._asdict()


class Prediction:
    """The model's own distribution in one place."""

    def __init__(self, logits: Array) -> None:
        self._logits, self._peak = logits, finite_peak(logits)
        shifted = logits - self._peak
        self._shifted = shifted.clip(FLOOR, 0) if shifted.min() < FLOOR else shifted
        self._weights = tempered_weights(self._shifted, 1)
        self._total = float(self._weights.sum())

    def logprob(self, token: int) -> float:
        return max(float(self._shifted[token]) - math.log(self._total), FLOOR)

    def entropy(self) -> float:
        # Not np.dot, since BLAS would wake threads of its own, which then spin beside the engine's.
        return math.log(self._total) - float(np.einsum("i,i", self._weights, self._shifted)) / self._total

    def score(self, token: int, alternatives: int, temperature: float) -> TokenScore:
        """A temperature of 0 has no normalizer, so it counts as 1."""
        logits, count, temperature = self._logits, min(alternatives, len(self._logits)), temperature or 1
        best = np.argpartition(logits, -count)[-count:].tolist() if count else []
        top: dict[Token, float] = {
            other: self.logprob(other) for other in sorted(best, key=lambda other: (-logits[other], other))
        }
        tempered = math.log(self._total if temperature == 1 else tempered_weights(self._shifted, temperature).sum())
        metrics = Metrics(
            self.entropy(),
            self._peak + math.log(self._total),
            self._peak / temperature + tempered,
            max(float(self._shifted[token]) / temperature - tempered, FLOOR),
        )
        return TokenScore(token, self.logprob(token), top, metrics)


def score(logits: Array, token: int, alternatives: int, temperature: float) -> TokenScore:
    return Prediction(logits).score(token, alternatives, temperature)
