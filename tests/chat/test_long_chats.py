"""Chats that outlast their context, or their process."""

import os

import numpy as np
import pytest

from nano import ChatHistory, NanoError, NanoLLM
from nano.backends import cache_file, saved_cache
from tests.support.oracle import random_tokens

DIGITS = {"regex": "[0-9]{12}"}
"""A reply whose text has the same tokens as it was generated with."""


def ask(history, text, **options):
    history.append("user", text)
    return history.generate(**options or DIGITS).wait()


@pytest.mark.parametrize("policy", ["window", "h2o"])
def test_with_eviction_no_turn_is_computed_twice(tiny_folder, policy):
    with NanoLLM(tiny_folder, eviction=policy, max_context_len=128) as model:
        history = ChatHistory(model, system_prompt="the robot")
        computed = [ask(history, f"the cat {turn % 10}").stats.input_tokens for turn in range(30)]
        assert len(history) < 9 and set(computed[1:]) == {computed[1]} and computed[1] < 20
        assert len(ask(history, "talk", regex="[0-9]{300}", max_new_tokens=300).text) == 300
        assert ask(history, "the cat 0").stats.input_tokens <= computed[1]

        history.reset()
        fresh = ChatHistory(NanoLLM(tiny_folder), system_prompt="the robot")
        assert (
            ask(history, "the cat 0", logprobs=1, **DIGITS).scores
            == ask(fresh, "the cat 0", logprobs=1, **DIGITS).scores
        )


def test_a_chat_that_drops_turns_equals_one_long_sequence(tiny_folder):
    with NanoLLM(tiny_folder, eviction="window", max_context_len=128) as model:
        history, whole = ChatHistory(model, system_prompt="the robot"), "<|im_start|>system\nthe robot<|im_end|>\n"
        for turn in range(12):
            reply = ask(history, f"door {turn}", logprobs=0, **DIGITS)
            whole += f"<|im_start|>user\ndoor {turn}<|im_end|>\n<|im_start|>assistant\n"
            prompt, whole = whole, f"{whole}{reply.text}<|im_end|>\n"
        assert model.generate(prompt, logprobs=0, **DIGITS).wait().scores == reply.scores


@pytest.fixture
def saved(tiny_vlm, tmp_path):
    history = ChatHistory(tiny_vlm)
    history.append("user", image=np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8))
    ask(history, "the small cat waits by the open window")
    history.save(tmp_path / "chat.json", cache=True)
    return tmp_path / "chat.json", ask(history, "and the door", logprobs=0, **DIGITS)


def resume(folder, path, **options):
    with NanoLLM(folder, **options) as model:
        history = ChatHistory(model)
        history.load(path)
        return ask(history, "and the door", logprobs=0, **DIGITS)


def test_a_saved_cache_leaves_only_the_new_question_to_compute(tiny_vlm_folder, saved):
    path, expected = saved
    found = resume(tiny_vlm_folder, path, max_context_len=200)
    assert found.scores == expected.scores and found.stats.input_tokens <= expected.stats.input_tokens


@pytest.mark.parametrize("change", ["kv_dtype", "flipped", "cut"])
def test_a_cache_that_does_not_fit_is_computed_from_the_text(tiny_vlm_folder, saved, change, caplog):
    (path, expected), options = saved, {"kv_dtype": "int8"} if change == "kv_dtype" else {}
    data = bytearray((file := path.with_name("chat.json.kv")).read_bytes())
    data[-100] ^= change == "flipped"
    file.write_bytes(data[: len(data) // 2] if change == "cut" else data)
    found = resume(tiny_vlm_folder, path, **options)
    assert found.stats.cached_tokens == 0 and "computed from the text" in caplog.text
    assert options or found.scores == expected.scores


def test_saving_replaces_a_cache_and_no_other_file(tiny, saved):
    history, (path, _) = ChatHistory(tiny), saved
    history.append("user", "the door")
    history.save(path)
    file = path.with_name("chat.json.kv")
    assert not file.exists()
    file.write_text("mine")
    with pytest.raises(NanoError, match="not a saved cache"):
        history.save(path, cache=True)
    history.save(path)
    assert file.read_text() == "mine"


@pytest.mark.parametrize(("policy", "context"), [("window", 64), ("h2o", 64), ("h2o", 128)])
def test_a_chat_that_evicts_resumes_from_its_saved_cache(tiny_folder, tmp_path, policy, context, caplog):
    """At 64 the chat has just begun to evict when it is saved. At 128 that begins after it is loaded."""
    options, long_reply = {"eviction": policy, "max_context_len": context}, {"regex": "[0-9]{100}", "logprobs": 0}
    with NanoLLM(tiny_folder, **options) as model:
        history = ChatHistory(model)
        history.append("user", "the cat")
        history.generate(regex=f"[0-9]{{{68 - history.num_tokens}}}").wait()
        history.save(tmp_path / "chat.json", cache=True)
    with NanoLLM(tiny_folder, **options) as model, NanoLLM(tiny_folder, **options) as fresh:
        resumed = ChatHistory(model)
        resumed.load(tmp_path / "chat.json")
        rows = resumed.rows().keys
        found, expected = (each.generate(rows, **long_reply).wait() for each in (model, fresh))
    assert found.stats.cached_tokens >= 63 and len(found.text) == 100 and not caplog.text
    same = 100 if policy == "window" else max(context - len(rows), 0)  # the attention so far is not saved
    assert found.scores[:same] == expected.scores[:same]


def test_other_replies_go_on_while_a_cache_is_written_and_read(tiny_folder, tmp_path, monkeypatch):
    """Each write, fsync and read waits for a reply that needs the whole cache, as if the disk were that slow."""
    monkeypatch.setattr(saved_cache, "BYTES_AT_ONCE", 1)
    with NanoLLM(tiny_folder, max_context_len=128) as model:
        history = ChatHistory(model)
        ask(history, "the small cat waits by the open window")
        replies = []

        def after_a_reply(function, length):
            def slowly(*arguments):
                replies.append(model.generate(random_tokens(length, len(replies)), max_new_tokens=1).wait(30))
                return function(*arguments)

            return slowly

        with monkeypatch.context() as patch:
            patch.setattr(cache_file, "_framed", after_a_reply(cache_file._framed, 127))
            patch.setattr(os, "fsync", after_a_reply(os.fsync, 127))
            history.save(tmp_path / "chat.json", cache=True)
        expected = ask(history, "and the door", logprobs=0, **DIGITS)
        model.backend.cache_control.provider.clear()
        saves = len(replies)
        monkeypatch.setattr(cache_file.CacheReader, "page", after_a_reply(cache_file.CacheReader.page, 2))
        history.load(tmp_path / "chat.json")
        saved_rows = history.num_tokens
        found = ask(history, "and the door", logprobs=0, **DIGITS)
    assert len(replies) > saves + 2 > 6
    assert found.scores == expected.scores and found.stats.cached_tokens == saved_rows
