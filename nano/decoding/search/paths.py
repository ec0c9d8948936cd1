"""Candidate replies, and their scores.

p is the model's own distribution, q the one that tokens are drawn from, and a is 1 / temperature.
"""

from collections.abc import Callable
from typing import NamedTuple

from nano.decoding.scores import TokenScore


class Step(NamedTuple):
    token: int
    log_q: float
    log_power: float
    """a log p"""
    entropy: float
    """Of p."""
    ends: bool
    shown: TokenScore | None = None
    """For the reply's `scores`, if they were asked for."""


Path = tuple[Step, ...]

# Each score's likelihood of a token, and whether the entropy is taken off it.
_SCORES: dict[str, tuple[Callable[[Step], float], bool]] = {
    "logprobs": (lambda step: step.log_q, False),
    "power_distribution": (lambda step: step.log_power, False),
    "entropy": (lambda step: 0.0, True),
    "likelihood_confidence": (lambda step: step.log_q, True),
}


def has_ended(path: Path) -> bool:
    return bool(path) and path[-1].ends


def _parts(path: Path, score: str) -> tuple[float, float]:
    """The sum of the likelihoods, and the mean entropy if it counts."""
    likelihood, doubts = _SCORES[score]
    return sum(map(likelihood, path)), sum(step.entropy for step in path) / len(path) if doubts else 0.0


def mean_score(path: Path, score: str) -> float:
    """Per token, so that a reply does not win by being short."""
    likelihood, entropy = _parts(path, score)
    return likelihood / len(path) - entropy


def log_weight(path: Path, score: str) -> float:
    """log(target / q). The target is p^a, or with another score S, q exp(S).

    exp(S) alone would not do: by logprobs it is q again, and by entropy nearly all of it lies on gibberish.
    """
    likelihood, entropy = _parts(path, score)
    return likelihood - entropy - (sum(step.log_q for step in path) if score == "power_distribution" else 0.0)
