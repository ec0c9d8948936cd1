"""One job's error is its own."""

from types import SimpleNamespace

import pytest

from nano import ChatHistory, NanoLLM
from nano.decoding.speculation import DraftProposer
from tests.scheduler.test_preemption import assert_no_page_is_held, exactly, together
from tests.support.oracle import random_tokens

POISON = 299
PROMPTS = [random_tokens(20, seed) for seed in (1, 2)]


def solo_replies(model):
    return [model.generate(prompt, speculate=False, **exactly(30)).wait().tokens for prompt in PROMPTS]


def beside_others(model, start_failing_reply):
    """Returns the reply that fails, after checking that two others in the same steps are as they are alone."""
    expected = solo_replies(model)
    model.backend.cache_control.provider.clear()
    with together(model):
        before = model.generate(PROMPTS[0], speculate=False, **exactly(30))
        failing = start_failing_reply()
        after = model.generate(PROMPTS[1], speculate=False, **exactly(30))
    assert [before.wait(60).tokens, after.wait(60).tokens] == expected
    assert failing.join(60)
    assert_no_page_is_held(model)
    assert model.backend.trouble(60) is None
    return failing


def test_a_failed_draft_ends_only_its_own_reply(tiny, monkeypatch):
    monkeypatch.setattr(DraftProposer, "propose", lambda *_: 1 / 0)
    failing = beside_others(tiny, lambda: tiny.generate("the cat", **exactly(20)))
    assert isinstance(failing.error, ZeroDivisionError)


@pytest.mark.parametrize("can_rewind", [True, False])
def test_rows_that_the_engine_fails_on_end_only_their_own_reply(tiny, monkeypatch, can_rewind):
    scheduler = tiny.backend.scheduler
    step = scheduler.engine.step

    def fail_on_poison(chunks):
        results = step(chunks)
        if any(chunk.keys[:1] == [POISON] and chunk.start == 0 for chunk in chunks):
            raise RuntimeError("poison")
        return results

    monkeypatch.setattr(scheduler.engine, "step", fail_on_poison)
    monkeypatch.setattr(scheduler.cache, "can_rewind", can_rewind)
    failing = beside_others(tiny, lambda: tiny.generate([POISON, 20, 21], **exactly(20)))
    assert str(failing.error) == "poison"


def test_a_failed_copy_of_a_page_ends_only_the_reply_that_needed_it(tiny, monkeypatch):
    monkeypatch.setattr(tiny.backend.scheduler.engine, "move", lambda moves: 1 / 0)
    failing = beside_others(tiny, lambda: tiny.generate([*PROMPTS[0][:9], 20], **exactly(20)))
    assert isinstance(failing.error, ZeroDivisionError)


def test_a_state_that_cannot_be_copied_ends_only_the_reply_that_needed_it(tiny, monkeypatch):
    """A recurrent model's state takes megabytes, so there may be no memory for a copy."""
    state = SimpleNamespace(fork=lambda source, copy: 1 / 0, truncate=lambda sequence, length: None)

    def start():
        monkeypatch.setattr(tiny.backend.scheduler.cache, "_states", [state])
        return tiny.generate([*PROMPTS[0][:9], 20], **exactly(20))

    assert isinstance(beside_others(tiny, start).error, ZeroDivisionError)


@pytest.mark.parametrize("stage", ["views", "encode_tile", "store_tile"])
def test_a_picture_that_fails_ends_only_its_own_reply(tiny_vlm, cat, monkeypatch, stage):
    history = ChatHistory(tiny_vlm)
    history.append("user", image=cat, text="What?")
    owner = type(tiny_vlm.backend.pictures.tiling) if stage == "views" else tiny_vlm.backend.scheduler.engine
    with monkeypatch.context() as patch:
        patch.setattr(owner, stage, lambda *_: 1 / 0)
        assert isinstance(beside_others(tiny_vlm, history.generate).error, ZeroDivisionError)
    found = history.generate(logprobs=1, **exactly(3)).wait().scores
    with NanoLLM(tiny_vlm.model_path) as fresh:
        history = ChatHistory(fresh)
        history.append("user", image=cat, text="What?")
        assert found == history.generate(logprobs=1, **exactly(3)).wait().scores


def test_a_callback_that_fails_as_a_reply_ends_harms_nobody(tiny, caplog):
    def start():
        reply = tiny.generate("the cat", **exactly(3))
        reply.on_change = lambda: reply.stopped and 1 / 0
        return reply

    reply = beside_others(tiny, start)
    assert "A reply failed as it ended" in caplog.text
    assert tiny.generate("more", kv_cache=reply.kv_cache, **exactly(2)).wait(30).tokens
