"""The search methods: best-of-N, sequential Monte Carlo (SMC) and power sampling.

Each is a generator that yields some paths and a length. It is sent those paths, each continued by sampling from q up
to that length or to its end. They know no model, thread or source of randomness, so tests can enumerate them.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias, TypeVar

from nano.decoding.search.paths import Path, has_ended, log_weight, mean_score
from nano.decoding.search.plan import SearchOptions

T = TypeVar("T")
Search: TypeAlias = Generator[tuple[list[Path], int], list[Path], T]
Pick = Callable[[Sequence[float]], int]
"""A function that draws an index, with probabilities in proportion to the weights."""


def _softmax(scores: Sequence[float]) -> list[float]:
    best = max(scores)
    weights = [1.0 if score == best else math.exp(score - best) for score in scores]  # the best may be infinite
    total = sum(weights)
    return [weight / total for weight in weights]


def _block_ends(plan: SearchOptions, max_tokens: int) -> list[int]:
    return [*range(plan.block_tokens, max_tokens, plan.block_tokens), max_tokens]


def best_of(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[Path]:
    """Samples whole replies, and draws one of the best `finalists` by the softmax of their scores."""
    paths = yield [()] * plan.candidates, max_tokens
    finalists = sorted(paths, key=lambda path: -mean_score(path, plan.score))[: plan.finalists]
    return finalists[pick(_softmax([mean_score(path, plan.score) for path in finalists]))]


def _systematic(shares: list[float], pick: Pick) -> list[int]:
    """Returns the parents that systematic resampling chooses: those under evenly spaced points with a random offset.

    All offsets between two edges give the same parents, so it draws one such span and takes its middle.
    """
    edges = [len(shares) * total for total in accumulate(shares[:-1])]
    spans = list(pairwise(sorted({0.0, 1.0, *(edge % 1 for edge in edges)})))
    low, high = spans[pick([stop - start for start, stop in spans])]
    offset = (low + high) / 2
    return [bisect_right(edges, offset + number) for number in range(len(shares))]


def weighted_particles(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[tuple[list[Path], list[float]]]:
    """Runs SMC, and returns the particles with their log weights.

    The mean weight on any reply is an unbiased estimate of the target there.
    """
    count = plan.candidates
    paths: list[Path] = [()] * count
    offsets = [0.0] * count
    for length in _block_ends(plan, max_tokens):
        paths = yield paths, length
        own = [log_weight(path, plan.score) for path in paths]
        weights = [weight + offset for weight, offset in zip(own, offsets, strict=True)]
        if length == max_tokens or all(map(has_ended, paths)):
            break
        shares = _softmax(weights)
        effective_sample_size = 1 / sum(share**2 for share in shares)
        if effective_sample_size < count / 2:
            log_mean_weight = max(weights) - math.log(max(shares) * count)
            parents = _systematic(shares, pick)
            paths = [paths[parent] for parent in parents]
            offsets = [log_mean_weight - own[parent] for parent in parents]  # each copy starts at the mean weight
    return paths, weights


def weighted_smc(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[Path]:
    paths, weights = yield from weighted_particles(plan, max_tokens, pick)
    return paths[pick(_softmax(weights))]


def _aggregate(path: Path, plan: SearchOptions) -> float:
    """Combines the scores of a path's blocks into one, as `plan.aggregation` says."""
    if plan.aggregation == "model_aggregate":
        return mean_score(path, plan.score)
    size = plan.block_tokens
    blocks = [mean_score(path[start : start + size], plan.score) for start in range(0, len(path), size)]
    if plan.aggregation == "product":
        return -abs(math.prod(blocks)) if all(blocks) else 0.0  # an overflow times a zero would be NaN
    return blocks[-1] if plan.aggregation == "last" else min(blocks)


def aggregated_smc(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[Path]:
    """Runs the pita library's heuristic SMC: after each block, unfinished paths are resampled among themselves."""
    paths: list[Path] = [()] * plan.candidates
    for length in _block_ends(plan, max_tokens):
        paths = yield paths, length
        unfinished = [path for path in paths if not has_ended(path)]
        if length == max_tokens or not unfinished:
            break
        shares = _softmax([_aggregate(path, plan) for path in unfinished])
        paths = [path if has_ended(path) else unfinished[pick(shares)] for path in paths]
    return max(paths, key=lambda path: _aggregate(path, plan))


def metropolis_step(path: Path, score: str, length: int, pick: Pick) -> Search[Path]:
    """Takes one Metropolis-Hastings step, which proposes a new ending from a random cut.

    The acceptance ratio has both paths' weights in full, and their lengths correct for the choice of cut.
    """
    cut = pick([1.0] * len(path))
    (proposal,) = yield [path[:cut]], length
    ratio = log_weight(proposal, score) - log_weight(path, score) + math.log(len(path) / len(proposal))
    chance = math.exp(min(ratio, 0))
    return proposal if pick([1 - chance, chance]) else path


def power(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[Path]:
    """Runs power sampling: it extends one path by a block, and refines it with Metropolis-Hastings steps."""
    path: Path = ()
    for length in _block_ends(plan, max_tokens):
        (path,) = yield [path], length
        for _ in range(plan.mh_steps):
            path = yield from metropolis_step(path, plan.score, length, pick)
        if has_ended(path):
            break
    return path


def start(plan: SearchOptions, max_tokens: int, pick: Pick) -> Search[Path]:
    smc = weighted_smc if plan.has_target else aggregated_smc
    return {"best_of": best_of, "smc": smc, "power": power}[plan.search](plan, max_tokens, pick)
