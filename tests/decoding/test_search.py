"""Searches and batches on a real engine: what they compute, how they end, and how they share it."""

import numpy as np
import pytest
import torch

from nano import ChatHistory, NanoError, NanoLLM
from nano.decoding.options import Options
from nano.errors import Busy, ContextError, InputError
from tests.scheduler.test_scheduler import Gate
from tests.support.oracle import random_tokens

SEARCHES = {
    "best_of": {"search": "best_of"},
    "weighted": {"search": "smc", "block_tokens": 3},
    "aggregated": {"search": "SMC", "aggregation": "last", "score": "likelihood_confidence", "block_tokens": 3},
    "power": {"search": "power", "block_tokens": 7, "mh_steps": 3},
}
each_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
FIXED = {"max_new_tokens": 12, "min_new_tokens": 12, "seed": 0}


def watch_steps(model, monkeypatch, before=lambda steps: None):
    """For each step, the keys up to each row that it computes."""
    engine, steps = model.backend.scheduler.engine, []
    step = engine.step

    def watched(chunks):
        steps.append([(*c.sequence.keys, *c.keys[: n + 1]) for c in chunks for n in range(len(c.keys))])
        before(steps)
        return step(chunks)

    monkeypatch.setattr(engine, "step", watched)
    return steps


def hold(model):
    gate = Gate()
    reply = model.generate("a", min_new_tokens=9, functions=[gate])
    assert gate.reached.wait(30)
    reply.stop()
    return gate


@each_search
def test_a_search_computes_each_row_once_and_leaves_only_its_winner(tiny, monkeypatch, search):
    prompt, steps = random_tokens(21), watch_steps(tiny, monkeypatch)
    reply = tiny.generate(prompt, logprobs=2, **FIXED, **search).wait(30)
    rows = [row for step in steps for row in step]
    if search["search"] == "power":  # the row before a cut is computed again for its logits, and a draw may repeat
        assert all(len(step) == 1 for step in steps[1:]) and len(steps) <= 12 + 3 * (7 + 12)
    else:
        assert len(rows) == len(set(rows)) and len(steps) == 12 and max(map(len, steps[1:])) > 4
    assert (reply.stats.input_tokens, reply.stats.output_tokens, reply.stats.computed_tokens) == (21, 12, len(rows))
    assert [idle.keys for idle in tiny.backend.scheduler.cache.idle].count(prompt + reply.tokens[:-1]) == 1
    assert len(tiny.backend.scheduler.cache.idle) == 1 and tiny.backend.pages["used"] == 0
    assert tiny.generate([20], kv_cache=reply.kv_cache, max_new_tokens=1).wait().stats.cached_tokens == 21 + 11

    tiny.backend.scheduler.call(tiny.backend.scheduler.cache.clear)
    fresh = torch.tensor(tiny.logits(prompt + reply.tokens[:-1])[20:]).log_softmax(-1)
    assert [score.token for score in reply.scores] == reply.tokens
    np.testing.assert_allclose([score.logprob for score in reply.scores], fresh[range(12), reply.tokens], atol=1e-5)


def test_searches_that_crowd_the_queue_and_the_cache_give_what_they_give_alone(tiny_folder):
    searches = [search | FIXED | {"seed": seed} for seed in range(16) for search in SEARCHES.values()]
    with NanoLLM(tiny_folder, max_context_len=96) as model:
        gate = hold(model)
        replies = [model.generate(random_tokens(12, seed), **search) for seed, search in enumerate(searches)]
        with pytest.raises(Busy, match="64 requests"):
            model.generate("a", search="best_of")
        gate.open.set()
        assert all(len(reply.wait(60).tokens) == 12 for reply in replies)
        assert model.backend.jobs == (0, 0) and model.backend.scheduler.preemptions
    with NanoLLM(tiny_folder) as quiet:
        for seed in range(60, 64):
            assert quiet.generate(random_tokens(12, seed), **searches[seed]).wait().tokens == replies[seed].tokens


def test_candidates_that_wait_count_as_one_request(tiny, monkeypatch):
    gate, scheduler = Gate(), tiny.backend.scheduler
    watch_steps(tiny, monkeypatch, lambda steps: scheduler.jobs[1] > 10 and gate(""))
    scheduler.queue.max_waiting = 2
    search = tiny.generate("a", search="best_of", candidates=64, temperature=5, **FIXED)
    assert gate.reached.wait(30)
    other = tiny.generate("b", **FIXED)
    gate.open.set()
    assert len(search.wait(30).tokens) == len(other.wait(30).tokens) == 12


@each_search
@pytest.mark.parametrize("end", ["cancelled", "error", "closed"])
def test_a_search_can_end_at_any_time(tiny, monkeypatch, search, end):
    gate = hold(tiny)
    reply = tiny.generate("the cat", **FIXED, **search)
    action = {"cancelled": reply.stop, "error": lambda: 1 / 0, "closed": tiny.close}[end]
    steps = watch_steps(tiny, monkeypatch, lambda steps: len(steps) == 6 and action())
    gate.open.set()
    assert reply.join(30) and len(steps) == 6 and reply.text == ""
    assert reply.finish_reason == end.replace("closed", "error")
    assert isinstance(reply.error, {"cancelled": type(None), "error": ZeroDivisionError, "closed": NanoError}[end])
    if end != "closed":
        assert tiny.backend.jobs == (0, 0) and tiny.generate("b", kv_cache=reply.kv_cache, **FIXED).wait(30).tokens


@each_search
def test_candidates_keep_to_a_grammar(tiny, search):
    schema = {"type": "array", "items": {"enum": ["cat", "door", 7]}, "minItems": 2, "maxItems": 3}
    reply = tiny.generate("the", schema=schema, seed=1, **search).wait(30)
    assert reply.finish_reason == "stop" and len(reply.data) in (2, 3) and set(reply.data) <= {"cat", "door", 7}
    assert tiny.generate("the", schema=schema, max_new_tokens=3, **search).wait(30).data is None


def test_a_stop_is_found_across_the_end_of_a_block(tiny):
    """With one candidate and blocks of one token, each token is drawn by a new job."""
    options = {"search": "smc", "aggregation": "last", "candidates": 1, "block_tokens": 1, "seed": 3}
    options |= {"max_new_tokens": 40, "repetition_penalty": 1.2, "temperature": 0.001}
    greedy = {"max_new_tokens": 40, "repetition_penalty": 1.2}
    whole = tiny.generate("the cat", **greedy).wait()
    for stop in (whole.text[20:26], whole.tokens[9:12]):
        found, expected = (tiny.generate("the cat", stop_tokens=[stop], **each).wait() for each in (options, greedy))
        assert (found.text, found.tokens, found.finish_reason) == (expected.text, expected.tokens, "stop")
        assert len(found.tokens) < len(whole.tokens)


def test_a_chat_records_the_winner_of_a_search_about_a_picture(tiny_vlm, cat):
    history = ChatHistory(tiny_vlm)
    history.append("user", image=cat, text="What is it?")
    reply = history.generate(search="smc", **FIXED).wait(30)
    assert history[-1].content == reply.text and reply.stats.computed_tokens <= reply.stats.input_tokens + 8 * 11


@pytest.mark.parametrize("eviction", [None, "window"])
def test_a_search_ends_where_the_context_does(tiny_folder, eviction):
    with NanoLLM(tiny_folder, max_context_len=64, eviction=eviction) as model:
        with pytest.raises(ContextError, match="64 tokens"):
            model.generate(random_tokens(64), search="smc")
        reply = model.generate(random_tokens(60), search="power", min_new_tokens=4).wait(30)
        assert (len(reply.tokens), reply.finish_reason) == (4, "length")
        assert model.generate("a", search="smc", max_new_tokens=0).wait(30).tokens == []


def test_a_chat_that_evicts_can_search_in_any_turn(tiny_folder):
    with NanoLLM(tiny_folder, max_context_len=128, eviction="window") as model:
        history = ChatHistory(model)
        for turn in range(12):
            history.append("user", f"the cat waits by door {turn}")
            reply = history.generate(**FIXED, search="smc" if turn % 3 == 2 else None).wait(30)
            assert len(reply.tokens) == 12 and reply.stats.get("computed_tokens", 0) < 4 * 128  # not a prompt each
        assert len(history) < 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "best"}, "Did you mean 'best_of'"),
        ({"search": "smc", "score": "logprob"}, "Did you mean 'logprobs'"),
        ({"candidates": 4}, "unless search is best_of or smc"),
        ({"search": "best_of", "mh_steps": 4}, "unless search is power"),
        ({"search": "smc", "candidates": 65}, "at most 64"),
        ({"search": "smc", "block_tokens": 0}, "at least 1"),
        ({"search": "best_of", "finalists": 9}, "at most the 8 candidates"),
        ({"search": "best_of", "temperature": 0}, "greedy"),
        ({"search": "best_of", "choices": ["a", "b"]}, "choices"),
        ({"search": "power", "top_p": 0.9}, "whole distribution"),
        ({"search": "smc", "repetition_penalty": 1.1}, "whole distribution"),
        ({"search": "power", "temperature": 1}, "plain sampling"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Options.parse(options)


def test_a_list_of_prompts_is_one_batch(tiny, monkeypatch):
    prompts = ["the cat", random_tokens(5), tiny.tokenize("a door"), tiny.embed_text("the window")]
    options = FIXED | {"do_sample": True, "speculate": False}
    alone, gate = [tiny.generate(prompt, streaming=False, **options) for prompt in prompts], hold(tiny)
    replies, steps = tiny.generate(prompts, **options), watch_steps(tiny, monkeypatch)
    gate.open.set()
    assert [reply.wait(30).text for reply in replies] == alone and len(steps) <= 13
    assert tiny.generate(prompts[:1], streaming=False, **options) == alone[:1]
    assert tiny.generate([prompts[1]], streaming=False, **options) == alone[1]  # which is [1, N]
    assert len(tiny.generate([[20, 21], [22]] * 60, streaming=False, max_new_tokens=2)) == 120  # more than may wait


def test_a_batch_with_a_bad_prompt_does_not_start(tiny, monkeypatch):
    cache, steps = tiny.generate("a", **FIXED).wait().kv_cache, watch_steps(tiny, monkeypatch)
    with pytest.raises(ContextError, match=r"Prompt 1: .* 700 tokens"):
        tiny.generate(["a", random_tokens(700)])
    with pytest.raises(InputError, match="one conversation"):
        tiny.generate(["a", "b"], kv_cache=cache)
    assert not steps and tiny.backend.jobs == (0, 0)
