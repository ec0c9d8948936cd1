import numpy as np
import pytest
import torch

from nano import NanoError, NanoLLM
from tests.support import oracle
from tests.support.oracle import random_tokens

TWELVE = {"max_new_tokens": 12, "min_new_tokens": 12}


@pytest.fixture(params=[{"quantization": "q0f16"}, {"api": "hf"}], ids=["compiled", "hf"])
def model(request, tiny_folder):
    with NanoLLM(tiny_folder, **request.param) as model:
        yield model


def prefill(model, tokens):
    return model.generate(tokens, max_new_tokens=0).wait().kv_cache


def cold(folder, tokens):
    return oracle.load(folder).generate(torch.tensor([tokens]), **TWELVE)[0, len(tokens) :].tolist()


def test_appending_equals_resending(model, tiny_folder):
    first, more = random_tokens(37), random_tokens(5, seed=1)
    response = model.generate(first, **TWELVE).wait()
    assert len(response.kv_cache) == response.kv_cache.num_tokens == 49
    second = model.generate(more, kv_cache=response.kv_cache, **TWELVE).wait()
    assert second.tokens == cold(tiny_folder, first + response.tokens + more)
    assert (second.stats.cached_tokens, second.stats.input_tokens) == (48, 6)
    assert second.kv_cache is response.kv_cache


def test_pop_then_branch_inside_a_page(model, tiny_folder):
    tokens, more = random_tokens(40), random_tokens(3, seed=1)
    cache = prefill(model, tokens)
    cache.pop(0)
    cache.pop(19)
    assert model.generate(more, kv_cache=cache, **TWELVE).wait().tokens == cold(tiny_folder, tokens[:21] + more)
    assert model.stats.cached_tokens == 21
    assert model.generate(tokens, **TWELVE).wait().tokens == cold(tiny_folder, tokens)
    assert model.stats.cached_tokens == 39


def test_remove_renumbers_the_later_keys(model, tiny_folder):
    tokens, more = random_tokens(330), random_tokens(4, seed=1)
    edited = prefill(model, tokens)
    edited.remove(7, 30)
    assert len(edited) == 307
    reply = model.generate(more, kv_cache=edited, **TWELVE).wait().tokens
    expected = oracle.after_removal(oracle.load(tiny_folder), tokens, 7, 30, more + reply[:-1])[-12:]
    expected[:, 1] = -np.inf
    assert reply == expected.argmax(1).tolist()
    assert model.stats.cached_tokens == 307


def test_an_edited_cache_is_not_offered_to_others(model):
    tokens = random_tokens(60)
    prefill(model, tokens).remove(5, 40)
    survivors = tokens[:5] + tokens[40:]
    reply = model.generate(survivors, **TWELVE).wait().tokens
    assert model.stats.cached_tokens <= 5
    uncached = model.logits(survivors + reply[:-1])[-12:]
    uncached[:, 1] = -np.inf
    assert reply == uncached.argmax(1).tolist()


def test_a_handle_outlives_its_pages(tiny_folder, caplog):
    with NanoLLM(tiny_folder, quantization="q0f16", max_context_len=128) as model:
        tokens = random_tokens(100)
        plain, edited = prefill(model, tokens), prefill(model, random_tokens(30, seed=5))
        edited.remove(0, 3)
        for seed in (1, 2):
            prefill(model, random_tokens(128, seed))
        assert model.generate([20], kv_cache=plain, **TWELVE).wait().tokens == cold(tiny_folder, [*tokens, 20])
        assert not caplog.text
        model.generate([20], kv_cache=edited).wait()
        assert "edited KV cache lost its pages" in caplog.text


def test_bad_edits_change_nothing(tiny, tiny_vlm):
    cache = prefill(tiny, random_tokens(10))
    for edit in (lambda: cache.pop(11), lambda: cache.pop(-1), lambda: cache.remove(4, 2), lambda: cache.remove(0, 11)):
        with pytest.raises(ValueError):
            edit()
    with pytest.raises(NanoError, match="same model"):
        tiny_vlm.generate("a", kv_cache=cache)
    assert len(cache) == 10
    cache.remove(0, 10)
    assert not cache
