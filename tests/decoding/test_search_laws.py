"""Each search against its exact distribution: by listing all that it can do, and by sampling it on the scheduler."""

import math
from collections import Counter
from functools import cache, partial

import pytest
from scipy.special import softmax
from scipy.stats import chi2

from nano.backends.local import LocalBackend
from nano.decoding.options import Options
from nano.decoding.search import methods
from nano.decoding.search.paths import PathStep
from nano.decoding.search.plan import AGGREGATIONS, SCORES, SearchOptions
from nano.prompt.rows import Rows
from nano.prompt.tokenizer import Tokenizer
from tests.support import table_model as table
from tests.support.table_model import END, LONGEST, TEMPERATURE, continuations, distance


@cache
def path_of(reply):
    return tuple(PathStep(token, *table.metrics(reply[: n + 1]), token == END) for n, token in enumerate(reply))


def reply_of(path):
    return tuple(step.token for step in path)


def outcomes(start):
    """Every result of a search with its chance, by running it once for each way that its draws can fall."""
    scripts = [()]
    while scripts:
        script, made, chances = scripts.pop(), [], []

        def pick(weights, script=script, made=made, chances=chances):
            if len(made) < len(script):
                index = script[len(made)]
            else:
                index, *others = (index for index, weight in enumerate(weights) if weight)
                scripts.extend((*made, other) for other in others)
            made.append(index)
            chances.append(weights[index] / sum(weights))
            return index

        search, paths = start(pick), None
        try:
            while True:
                paths, length = search.send(paths)
                laws = [continuations(reply_of(path), length) for path in paths]
                paths = [path_of(list(law)[pick(list(law.values()))]) for law in laws]
        except StopIteration as end:
            yield end.value, math.prod(chances)


def law_of(start):
    law = Counter()
    for path, chance in outcomes(start):
        law[reply_of(path)] += chance
    return law


def check(expected, **plan):
    assert distance(law_of(partial(methods.start, SearchOptions(**plan), LONGEST)), expected) < 1e-10
    assert distance(continuations(), expected) > 0.02  # so plain low temperature would fail


@pytest.mark.parametrize("score", ["logprobs", "power_distribution", "likelihood_confidence"])
def test_best_of_gives_the_maximum_of_its_samples(score):
    check(table.best_of_law(score, 2), search="best_of", score=score, candidates=2)


def test_finalists_are_drawn_by_the_softmax_of_their_scores():
    expected = Counter()
    for replies, chance in table.jointly([continuations()] * 3):
        best = sorted(replies, key=lambda reply: table.score(reply, "logprobs", True))[1:]
        for reply, share in zip(best, softmax([table.score(each, "logprobs", True) for each in best]), strict=True):
            expected[reply] += chance * share
    check(expected, search="best_of", score="logprobs", candidates=3, finalists=2)


@pytest.mark.parametrize("aggregation", AGGREGATIONS[1:])
@pytest.mark.parametrize(("score", "block"), list(zip(SCORES, (1, 2, 1, 2), strict=True)))
def test_each_aggregation_has_its_law(aggregation, score, block):
    expected = table.aggregated_law(score, aggregation, block)
    check(expected, search="smc", score=score, aggregation=aggregation, candidates=2, block_tokens=block)


@pytest.mark.parametrize("score", ["power_distribution", "likelihood_confidence"])
def test_weighted_particles_estimate_the_target_without_bias(score, monkeypatch):
    """Three particles are the fewest that can be resampled."""
    resampled, systematic, estimate = [], methods._systematic, Counter()
    monkeypatch.setattr(methods, "_systematic", lambda *given: resampled.append(1) or systematic(*given))
    for (paths, weights), chance in outcomes(
        partial(methods.weighted_particles, SearchOptions("smc", score, 3), LONGEST)
    ):
        for path, weight in zip(paths, weights, strict=True):
            estimate[reply_of(path)] += chance * math.exp(weight) / 3
    assert estimate == pytest.approx({reply: table.unnormalized_target(reply, score) for reply in continuations()})
    assert resampled


def test_the_answer_is_drawn_from_the_particles_by_weight():
    expected, target = Counter(), table.target("power_distribution")
    for replies, chance in table.jointly([continuations()] * 2):
        weights = [target[reply] / continuations()[reply] for reply in replies]
        for reply, weight in zip(replies, weights, strict=True):
            expected[reply] += chance * weight / sum(weights)
    check(expected, search="smc", candidates=2)


@pytest.mark.parametrize("score", SCORES)
def test_a_metropolis_step_is_in_detailed_balance_with_its_target(score):
    target = table.target(score)
    moves = {old: law_of(partial(methods.metropolis_step, path_of(old), score, LONGEST)) for old in target}

    def imbalance(law):
        return max(abs(law[old] * moves[old][new] - law[new] * moves[new][old]) for old in law for new in law)

    assert imbalance(target) < 1e-10 and imbalance(continuations()) > 1e-3


@pytest.mark.parametrize(("block", "steps"), [(3, 2), (2, 1)])
def test_power_sampling_has_its_law_after_so_many_steps(block, steps):
    check(table.power_law("power_distribution", block, steps), search="power", block_tokens=block, mh_steps=steps)


@pytest.fixture(scope="module")
def sample(tiny_folder):
    backend = LocalBackend(table.TableEngine(), Tokenizer(tiny_folder), tiny_folder, None, "low")

    @cache
    def sample(**given):
        given |= {"max_new_tokens": LONGEST, "temperature": TEMPERATURE, "top_p": 1}
        replies = (backend.reply(None, None, Rows([0]), Options(**given, seed=seed)) for seed in range(300))
        return Counter(tuple(reply.wait(30).tokens) for reply in replies)

    yield sample
    backend.close()


def chi_square(counts, law):
    """The p-value. Replies that are expected under five times count as one."""
    total = counts.total()
    common = [reply for reply in law if law[reply] * total >= 5]
    cells = [(counts[reply], law[reply] * total) for reply in common]
    cells.append((total - sum(found for found, _ in cells), total - sum(expected for _, expected in cells)))
    return chi2.sf(sum((found - expected) ** 2 / max(expected, 1) for found, expected in cells), len(cells) - 1)


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({"search": "best_of", "candidates": 4}, lambda: table.best_of_law("power_distribution", 4)),
        (
            {"search": "smc", "aggregation": "minimum", "candidates": 2, "block_tokens": 1},
            lambda: table.aggregated_law("power_distribution", "minimum", 1),
        ),
        (
            {"search": "smc", "candidates": 3, "block_tokens": 1},
            lambda: law_of(partial(methods.start, SearchOptions("smc", candidates=3), LONGEST)),
        ),
        ({"search": "power", "block_tokens": 2, "mh_steps": 3}, lambda: table.power_law("power_distribution", 2, 3)),
    ],
    ids=["best_of", "aggregated", "weighted", "power"],
)
def test_searches_on_the_scheduler_follow_their_laws_and_low_temperature_does_not(sample, options, law):
    exact, plain = law(), sample(do_sample=True)
    assert chi_square(sample(**options), exact) > 0.01 > chi_square(plain, exact)
    assert chi_square(plain, continuations()) > 0.01
