"""The searches, as generators that know no model, no thread and no source of randomness, so tests can enumerate them.

Each yields some paths and a length. It is sent those paths, each continued from q up to that length or to its end.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias, TypeVar

from nano.decoding.search.paths import Path, has_ended, log_weight, mean_score
from nano.decoding.search.plan import Plan

T = TypeVar("T")
Search: TypeAlias = Generator[tuple[list[Path], int], list[Path], T]
Pick = Callable[[Sequence[float]], int]
"""Draws an index, with chances in proportion to the weights."""


def _softmax(scores: Sequence[float]) -> list[float]:
    best = max(scores)
    weights = [1.0 if score == best else math.exp(score - best) for score in scores]  # the best may be infinite
    total = sum(weights)
    return [weight / total for weight in weights]


def _block_ends(plan: Plan, longest: int) -> list[int]:
    return [*range(plan.block_tokens, longest, plan.block_tokens), longest]


def best_of(plan: Plan, longest: int, pick: Pick) -> Search[Path]:
    paths = yield [()] * plan.candidates, longest
    finalists = sorted(paths, key=lambda path: -mean_score(path, plan.score))[: plan.finalists]
    return finalists[pick(_softmax([mean_score(path, plan.score) for path in finalists]))]


def _systematic(shares: list[float], pick: Pick) -> list[int]:
    """The indices under evenly spaced points with a random offset. Offsets between two edges give the same ones."""
    edges = [len(shares) * total for total in accumulate(shares[:-1])]
    spans = list(pairwise(sorted({0.0, 1.0, *(edge % 1 for edge in edges)})))
    offset = sum(spans[pick([stop - start for start, stop in spans])]) / 2
    return [bisect_right(edges, offset + number) for number in range(len(shares))]


def weighted_particles(plan: Plan, longest: int, pick: Pick) -> Search[tuple[list[Path], list[float]]]:
    """Paths and their log weights. The mean weight on any reply is an unbiased estimate of the target there."""
    count = plan.candidates
    paths: list[Path] = [()] * count
    offsets = [0.0] * count
    for length in _block_ends(plan, longest):
        paths = yield paths, length
        own = [log_weight(path, plan.score) for path in paths]
        weights = [weight + offset for weight, offset in zip(own, offsets, strict=True)]
        if length == longest or all(map(has_ended, paths)):
            break
        shares = _softmax(weights)
        if 1 / sum(share**2 for share in shares) < count / 2:
            mean, parents = max(weights) - math.log(max(shares) * count), _systematic(shares, pick)
            paths, offsets = [paths[parent] for parent in parents], [mean - own[parent] for parent in parents]
    return paths, weights


def weighted_smc(plan: Plan, longest: int, pick: Pick) -> Search[Path]:
    paths, weights = yield from weighted_particles(plan, longest, pick)
    return paths[pick(_softmax(weights))]


def _aggregate(path: Path, plan: Plan) -> float:
    if plan.aggregation == "model_aggregate":
        return mean_score(path, plan.score)
    size = plan.block_tokens
    blocks = [mean_score(path[start : start + size], plan.score) for start in range(0, len(path), size)]
    if plan.aggregation == "product":
        return -abs(math.prod(blocks)) if all(blocks) else 0.0  # or an overflow would meet a zero
    return blocks[-1] if plan.aggregation == "last" else min(blocks)


def aggregated_smc(plan: Plan, longest: int, pick: Pick) -> Search[Path]:
    """pita's heuristic. After each block, the paths that go on are drawn again from among themselves."""
    paths: list[Path] = [()] * plan.candidates
    for length in _block_ends(plan, longest):
        paths = yield paths, length
        going = [path for path in paths if not has_ended(path)]
        if length == longest or not going:
            break
        shares = _softmax([_aggregate(path, plan) for path in going])
        paths = [path if has_ended(path) else going[pick(shares)] for path in paths]
    return max(paths, key=lambda path: _aggregate(path, plan))


def metropolis_step(path: Path, score: str, length: int, pick: Pick) -> Search[Path]:
    """Draws the end again from a random cut. Both ends count in full, and the lengths make up for the choice of cut."""
    (proposal,) = yield [path[: pick([1.0] * len(path))]], length
    ratio = log_weight(proposal, score) - log_weight(path, score) + math.log(len(path) / len(proposal))
    chance = math.exp(min(ratio, 0))
    return proposal if pick([1 - chance, chance]) else path


def power(plan: Plan, longest: int, pick: Pick) -> Search[Path]:
    path: Path = ()
    for length in _block_ends(plan, longest):
        (path,) = yield [path], length
        for _ in range(plan.mh_steps):
            path = yield from metropolis_step(path, plan.score, length, pick)
        if has_ended(path):
            break
    return path


def start(plan: Plan, longest: int, pick: Pick) -> Search[Path]:
    smc = weighted_smc if plan.has_target else aggregated_smc
    return {"best_of": best_of, "smc": smc, "power": power}[plan.search](plan, longest, pick)
