from queue import Queue

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano import NanoError, NanoLLM
from nano.decoding.speculation import DraftProposer, PromptLookup
from tests.support.oracle import random_tokens

LONG = {"max_new_tokens": 60, "min_new_tokens": 60}
TEXT = "The robot waits by the red door, and the small cat looks out of the open window at the empty street."


@pytest.fixture
def guessing(monkeypatch):
    """Makes replies guess these tokens, from wherever they have got to."""

    def guess(prompt, tokens):
        monkeypatch.setattr(
            DraftProposer, "propose", lambda self, keys, most, _: tokens[len(keys) - len(prompt) :][:most]
        )
        monkeypatch.setattr(DraftProposer, "learn", lambda *_: None)

    return guess


def outcome(response):
    response.wait()
    return response.tokens, response.text, response.finish_reason, response.scores, len(response.kv_cache)


@pytest.mark.parametrize(
    "options",
    [
        LONG,
        {"max_new_tokens": 60, "min_new_tokens": 5, "logprobs": 2},
        {"do_sample": True, "seed": 1, "repetition_penalty": 1.3, **LONG},
        {"regex": "[a-z]{20}[0-9]{20}"},
        {"functions": [lambda text: "cat" if len(text) % 7 == 0 else None], **LONG},
    ],
)
def test_no_guess_changes_a_reply(tiny, guessing, options):
    prompt = random_tokens(21)
    expected = outcome(tiny.generate(prompt, speculate=False, **options))
    right = expected[0]
    half_right = [token if place % 5 else 299 for place, token in enumerate(right)]
    for guesses, least in ((right + [20] * 9, 0.5), (half_right, 0.3), ([299] * 99, 0), ([], 0)):
        guessing(prompt, guesses)
        response = tiny.generate(prompt, **options)
        assert outcome(response) == expected
        assert response.stats.guessed_tokens >= least * len(right) * (0.5 if "functions" in options else 1)


def test_a_stop_inside_a_guess_ends_the_reply_and_its_cache(tiny, guessing):
    prompt = random_tokens(9)
    tokens = tiny.generate(prompt, do_sample=True, seed=0, speculate=False).wait().tokens
    guessing(prompt, tokens)
    stopped = tiny.generate(prompt, do_sample=True, seed=0, stop_tokens=[tokens[5:8]], max_new_tokens=60).wait()
    assert (stopped.tokens, stopped.finish_reason) == (tokens[:8], "stop")
    assert len(stopped.kv_cache) == 9 + 8


def test_a_reply_that_is_stopped_takes_no_more_guesses(tiny, guessing):
    prompt, replies, seen = random_tokens(9), Queue(), []

    def stop_at_the_third(text):
        seen.append(text)
        if len(seen) == 3:
            replies.get(timeout=30).stop()

    guessing(prompt, tiny.generate(prompt, speculate=False, **LONG).wait().tokens)
    replies.put(reply := tiny.generate(prompt, functions=[stop_at_the_third], **LONG))
    assert reply.wait(30).stats.guessed_tokens and (len(seen), reply.finish_reason) == (3, "cancelled")


def test_guesses_stay_within_the_context_beside_other_replies(tiny_folder, guessing):
    prompt = random_tokens(30)
    with NanoLLM(tiny_folder, max_context_len=64) as model:
        expected = model.generate(prompt, speculate=False).wait().tokens
        assert len(expected) == 34
        guessing(prompt, expected + [20] * 20)
        responses = [model.generate(prompt) for _ in range(3)]
        assert [response.wait().tokens for response in responses] == [expected] * 3


@given(st.lists(st.integers(-1, 2), min_size=30, max_size=80), st.integers(1, 15))
def test_a_lookup_guesses_what_followed_the_same_tokens_before(keys, most):
    lookup = PromptLookup(keys[:25], [])
    lookup.propose(keys[:27], most)
    guesses = lookup.propose(keys, most)
    followers = [keys[end : end + len(guesses)] for end in range(3, len(keys)) if keys[end - 3 : end] == keys[-3:]]
    assert len(guesses) <= most and min(guesses, default=0) >= 0
    assert not guesses or guesses in followers


def test_a_source_that_misses_is_asked_less_and_less():
    guesser, keys, asked = DraftProposer([1, 2, 3], [], None), [1, 2, 3] * 9, 0
    for _ in range(300):
        if guesses := guesser.propose(keys, 15):
            guesser.learn(len(guesses), 0)
            asked += 1
    assert 8 < asked < 16


def test_copying_and_drafts_are_guessed(smollm):
    for prompt, draft in ((f"Original: {TEXT}\nExact copy: The robot", None), ("The capital of France", ...)):
        plain = smollm.generate(prompt, max_new_tokens=20, speculate=False).wait()
        guessed = smollm.generate(prompt, max_new_tokens=20, draft=draft and plain.text).wait()
        assert guessed.tokens == plain.tokens
        assert plain.stats.guessed_tokens == 0 and guessed.stats.guessed_tokens > len(plain.tokens) / 2


def test_a_draft_model(tiny, tiny_folder, tiny_vlm_folder, monkeypatch):
    """It is the same model here, so all its guesses must be right."""
    monkeypatch.setattr(PromptLookup, "propose", lambda *_: [])
    with NanoLLM(tiny_folder, draft_model=tiny_folder) as model:
        for prompt in (random_tokens(300), random_tokens(290) + random_tokens(5, 1)):
            response = model.generate(prompt, max_new_tokens=41).wait()
            assert response.tokens == tiny.generate(prompt, max_new_tokens=41).wait().tokens
            assert response.stats.guessed_tokens == 30
    with pytest.raises(NanoError, match="has other tokens"):
        NanoLLM(tiny_folder, draft_model=tiny_vlm_folder)
