"""Log probabilities, entropy and the likeliest alternatives for each token of a reply."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nano.arrays import Array
from nano.decoding.sampling import finite_peak, tempered_weights
from nano.errors import InputError

Token = int | bytes
"""A token's id, or its bytes if it comes from a remote server, which gives no ids."""

FLOOR = -9999.0
"""The logprob of a token that the model rules out, since JSON has no infinity."""


class Metrics(NamedTuple):
    """The figures that need the whole vocabulary's logits, in nats."""

    entropy: float
    log_normalizer: float
    tempered_log_normalizer: float
    tempered_logprob: float


@dataclass(frozen=True, slots=True)
class TokenScore:
    """One token's score under the model's own distribution.

    That is before penalties, top-k, top-p and any grammar. Only the `tempered_` figures depend on the temperature.
    """

    token: Token
    logprob: float
    top: dict[Token, float]
    """The logprobs of the likeliest tokens at this position, likeliest first."""
    _metrics: Metrics | None = None

    def _known(self, name: str) -> Metrics:
        if self._metrics is None:
            raise InputError(f"A remote server gives logprobs but no logits, so no {name}. Run the model here.")
        return self._metrics

    @property
    def logprobs(self) -> dict[Token, float]:
        """The logprobs of the chosen token, and then of the rest of `top`."""
        return {self.token: self.logprob} | self.top

    @property
    def logits(self) -> dict[Token, float]:
        """The logits of the same tokens as `logprobs`."""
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
        """Returns the chosen token's logit, the entropy, both normalizers and the tempered logprob, by name."""
        return {"logit": self.logits[self.token]} | self._known("metrics")._asdict()


class TokenDistribution:
    """The model's own distribution over the token at one position."""

    def __init__(self, logits: Array) -> None:
        self._logits = logits
        self._peak = finite_peak(logits)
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
        """Scores a token and the likeliest `alternatives`. A temperature of 0 has no normalizer, so it counts as 1."""
        logits = self._logits
        count = min(alternatives, len(logits))
        temperature = temperature or 1
        best = np.argpartition(logits, -count)[-count:].tolist() if count else []
        best.sort(key=lambda other: (-logits[other], other))
        top: dict[Token, float] = {other: self.logprob(other) for other in best}
        tempered_total = self._total if temperature == 1 else tempered_weights(self._shifted, temperature).sum()
        log_tempered_total = math.log(tempered_total)
        metrics = Metrics(
            entropy=self.entropy(),
            log_normalizer=self._peak + math.log(self._total),
            tempered_log_normalizer=self._peak / temperature + log_tempered_total,
            tempered_logprob=max(float(self._shifted[token]) / temperature - log_tempered_total, FLOOR),
        )
        return TokenScore(token, self.logprob(token), top, metrics)


def score(logits: Array, token: int, alternatives: int, temperature: float) -> TokenScore:
    return TokenDistribution(logits).score(token, alternatives, temperature)
