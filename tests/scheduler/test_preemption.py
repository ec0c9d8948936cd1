"""Requests that together outgrow the cache."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano import NanoLLM
from nano.prompt.rows import Rows
from nano.scheduler.admission import Claim, grant
from nano.scheduler.batching import PREFILL_BESIDE_DECODE
from nano.scheduler.job import Prefill
from tests.support.oracle import random_tokens


def exactly(count):
    return {"max_new_tokens": count, "min_new_tokens": count}


@contextmanager
def together(model):
    """Holds the scheduler, so that it finds all the requests made meanwhile at once."""
    held, released = Event(), Event()
    Thread(target=model.backend.scheduler.call, args=[lambda: held.set() or released.wait(30)]).start()
    assert held.wait(30)
    try:
        yield
    finally:
        released.set()


def record_steps(model, monkeypatch):
    """The rows of each chunk of each step from now on."""
    engine, steps = model.backend.scheduler.engine, []
    step = engine.step
    monkeypatch.setattr(engine, "step", lambda chunks: steps.append([len(c.keys) for c in chunks]) or step(chunks))
    return steps


def assert_no_page_is_held(model):
    scheduler = model.backend.scheduler
    scheduler.call(scheduler.cache.clear)
    assert (scheduler.jobs, scheduler.cache.pool.free) == ((0, 0), model.backend.limits.pages)


@pytest.fixture
def small(tiny_folder):
    with NanoLLM(tiny_folder, max_context_len=256, threads=1) as model:
        yield model


@given(st.lists(st.builds(Claim, st.integers(1, 20), st.booleans(), st.just(False)), min_size=1), st.integers(1, 6))
def test_the_oldest_always_runs_and_nothing_is_overdrawn(claims, seats):
    granted = grant(claims, 20, seats)
    assert granted[0] and sum(granted) <= seats
    assert sum(claim.pages for claim, runs in zip(claims, granted, strict=True) if runs) <= 20


def test_a_small_job_passes_a_large_one_and_later_gives_way():
    assert grant([Claim(10, True), Claim(18, False), Claim(4, False)], 20, 8) == [True, False, True]
    assert grant([Claim(18, False), Claim(4, True)], 20, 8) == [True, False]
    assert grant([Claim(10, True), Claim(18, False), Claim(4, False, pinned=True)], 20, 8) == [True, False, False]
    assert grant([Claim(18, True), Claim(4, True, pinned=True)], 20, 8) == [False, True]


def test_replies_that_may_fill_the_context_still_share_steps(small, monkeypatch):
    steps = record_steps(small, monkeypatch)
    with together(small):
        replies = [small.generate([token], speculate=False, **exactly(255)) for token in (20, 21, 22, 23)]
    assert [len(reply.wait(30).tokens) for reply in replies] == [255] * 4
    assert steps[:80] == [[1] * 4] * 80
    assert small.backend.scheduler.preemptions >= 3
    assert sum(map(sum, steps)) < 2 * 4 * 255  # so they do not keep pushing each other out


@pytest.mark.parametrize("seed", range(4))
def test_preempted_requests_get_their_solo_results(small, seed):
    random = np.random.default_rng(seed)
    kinds = [
        lambda: exactly(int(random.integers(60, 150))),
        lambda: exactly(120) | {"do_sample": True, "seed": 5, "frequency_penalty": 0.5, "logprobs": 2},
        lambda: {"regex": "[a-z ]{90}", "max_new_tokens": 100},
        lambda: {"choices": ["the cat", "the cat waits", "the robot", "a red door", "a red window"]},
    ]
    requests = [
        (random_tokens(int(random.integers(1, 40))) + random_tokens(int(random.integers(60)), n), kinds[n % 4]())
        for n in range(20)
    ]

    def outcome(reply):
        reply.wait(30)
        return reply.tokens, reply.text, reply.scores, reply.probabilities, reply.finish_reason

    with together(small):
        replies = [small.generate(prompt, **options) for prompt, options in requests]
    found = list(map(outcome, replies))
    assert small.backend.scheduler.preemptions > 0
    totals = small.backend.totals
    assert totals["input_tokens"] + totals["cached_tokens"] == sum(len(prompt) for prompt, _ in requests)
    assert totals["output_tokens"] == sum(len(reply.tokens) for reply in replies)
    for reply, (prompt, _) in zip(replies, requests, strict=True):
        assert 0 <= reply.stats.cached_tokens == len(prompt) - reply.stats.input_tokens < len(prompt)
    assert_no_page_is_held(small)
    assert found == [outcome(small.generate(prompt, **options)) for prompt, options in requests]


def test_preempted_logits_are_whole(small):
    tokens, scheduler = random_tokens(200, seed=1), small.backend.scheduler
    with ThreadPoolExecutor(1) as thread:
        with together(small):
            # A function makes the older request jump in length while the logits are under way.
            grow = iter([None, "z" * 200])
            older = small.generate([20], **exactly(40), functions=[lambda text: next(grow, None)])
            logits = thread.submit(small.logits, tokens)
            while scheduler.jobs[1] < 2 and not logits.done():
                Event().wait(0.001)
        older.wait(30)
        found = logits.result(30)
    assert scheduler.preemptions == 1
    np.testing.assert_array_equal(found, small.logits(tokens))


def test_a_reply_on_an_edited_cache_is_never_preempted(small, caplog):
    def edited():
        cache = small.generate(random_tokens(60), max_new_tokens=0).wait().kv_cache
        cache.remove(3, 30)
        return cache

    expected, cache = small.generate([20], kv_cache=edited(), **exactly(200)).wait().tokens, edited()
    with together(small):
        older = small.generate([21], **exactly(250))
        reply = small.generate([20], kv_cache=cache, **exactly(200))
    assert reply.wait(30).tokens == expected and len(older.wait(30).tokens) == 250
    assert small.backend.scheduler.preemptions == 1 and not caplog.text


def test_a_preempted_reply_can_be_stopped(small):
    def stop_once_preempted(text):
        if small.backend.scheduler.preemptions:
            newer.stop()

    with together(small):
        older = small.generate([20], **exactly(255), functions=[stop_once_preempted])
        newer = small.generate([21], **exactly(255))
    assert newer.wait(30).finish_reason == "cancelled" and 100 < len(newer.tokens) < 255
    older.wait(30)
    assert_no_page_is_held(small)


def test_a_long_prompt_does_not_stall_a_reply(tiny, monkeypatch):
    steps = record_steps(tiny, monkeypatch)
    with together(tiny):
        replies = [tiny.generate([5], **exactly(20)), tiny.generate(random_tokens(400), **exactly(1))]
    assert all(reply.wait(30).tokens for reply in replies)
    assert steps[:7] == [[1, PREFILL_BESIDE_DECODE]] * 6 + [[1, 16]]
    steps.clear()
    tiny.generate(random_tokens(400, seed=1), **exactly(1)).wait()
    assert steps == [[256], [144]]


def test_a_prompt_that_arrives_several_times_at_once_is_computed_once(tiny, monkeypatch):
    steps = record_steps(tiny, monkeypatch)
    with together(tiny):
        replies = [tiny.generate(random_tokens(150), **exactly(5)) for _ in range(3)]
    assert [reply.wait(30).stats.cached_tokens for reply in replies] == [0, 149, 149]
    assert steps[:2] == [[150], [1, 1, 1]]


def test_a_salt_keeps_rows_apart_without_pinning_them(small):
    """An encoder's output is such a salt: the rows depend on it, but can be computed again."""
    scheduler = small.backend.scheduler
    cached = []

    class Salted(Prefill):
        def __init__(self, salt):
            super().__init__(Rows(random_tokens(200, seed=1)))
            self.salt = salt

        def begin(self, found):
            cached.append(found)

        def plan(self, start, row_budget, output_budget):
            return super().plan(start, 1, output_budget)

    with together(small):
        older = small.generate([20], **exactly(255))
        scheduler.submit(job := Salted(-1))
    job.wait()
    assert scheduler.preemptions == 1 and older.stopped
    cached.clear()
    for salt in (-1, -2):
        scheduler.submit(job := Salted(salt))
        job.wait()
    assert cached == [200, 0]
