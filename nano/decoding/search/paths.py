"""Candidate replies, and their scores.

p is the model's own distribution, q the one that tokens are drawn from, and a is 1 / temperature.
"""

from collections.abc import Callable
from typing import NamedTuple

from nano.decoding.scores import TokenScore


class PathStep(NamedTuple):
    """One token of a candidate reply."""

    token: int
    log_q: float
    log_power: float
    """The token's log probability under the power distribution, a log p, not normalized."""
    entropy: float
    """The entropy of p at this position."""
    ends: bool
    shown: TokenScore | None = None
    """The token's entry in the reply's `scores`, if they were asked for."""


Path = tuple[PathStep, ...]

# For each score: a token's log likelihood, and whether the mean entropy is subtracted.
_SCORES: dict[str, tuple[Callable[[PathStep], float], bool]] = {
    "logprobs": (lambda step: step.log_q, False),
    "power_distribution": (lambda step: step.log_power, False),
    "entropy": (lambda step: 0.0, True),
    "likelihood_confidence": (lambda step: step.log_q, True),
}


def has_ended(path: Path) -> bool:
    return bool(path) and path[-1].ends


def _score_terms(path: Path, score: str) -> tuple[float, float]:
    """Returns the sum of the log likelihoods, and the mean entropy, which is 0 if the score does not use it."""
    likelihood, uses_entropy = _SCORES[score]
    entropy = sum(step.entropy for step in path) / len(path) if uses_entropy else 0.0
    return sum(map(likelihood, path)), entropy


def mean_score(path: Path, score: str) -> float:
    """Returns the score per token, so that a reply does not win by being short."""
    likelihood, entropy = _score_terms(path, score)
    return likelihood / len(path) - entropy


def log_weight(path: Path, score: str) -> float:
    """Returns the importance weight log(target / q). The target is p^a, or for another score S it is q exp(S).

    exp(S) alone would not do as a target: by logprobs it is q again, and by entropy nearly all of it is on gibberish.
    """
    likelihood, entropy = _score_terms(path, score)
    log_q = sum(step.log_q for step in path) if score == "power_distribution" else 0.0
    return likelihood - entropy - log_q
