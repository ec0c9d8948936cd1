"""With one layer, a cache that has lost rows and been renumbered must equal a fresh prefill of the survivors."""

import numpy as np
import pytest
import torch

from nano import NanoError, NanoLLM
from tests.scheduler.test_preemption import exactly
from tests.support import checkpoints, oracle
from tests.support.oracle import random_tokens, relative_error

CONTEXT, KEPT = 64, 56
SMALL = {"quantization": "q0f16", "max_context_len": CONTEXT}


@pytest.fixture(scope="module")
def one_layer(made_once):
    return made_once("one-layer", lambda folder: checkpoints.tiny_llama(folder, num_hidden_layers=1))


@pytest.mark.parametrize(("kv_dtype", "tolerance"), [("float16", 2e-3), ("int8", 3e-2)])
def test_the_window_keeps_the_sinks_and_the_latest_rows(one_layer, kv_dtype, tolerance):
    tokens, reference, held = random_tokens(700), oracle.load(one_layer), []  # more than the model has positions
    with NanoLLM(one_layer, eviction="window", kv_dtype=kv_dtype, **SMALL) as model:
        found = model.logits(tokens)
    errors, with_a_row_less = [], []
    for place, token in enumerate(tokens):
        held = [*(held[:4] + held[4 - KEPT :] if len(held) == CONTEXT else held), token]
        if place % 31 == 30:
            errors.append(relative_error(found[place], oracle.logits(reference, held)[-1]))
            with_a_row_less.append(relative_error(found[place], oracle.logits(reference, held[:4] + held[5:])[-1]))
    assert np.mean(errors) < tolerance < np.mean(with_a_row_less)


@pytest.mark.parametrize("decay", [0, 0.05])
def test_h2o_keeps_the_rows_that_transformers_attends_to_most(one_layer, decay):
    reference, recent = oracle.load(one_layer, attn_implementation="eager"), 16
    with NanoLLM(one_layer, eviction="h2o", raw_window=recent, h2o_lambda=decay, **SMALL) as model:
        reply = model.generate([20], do_sample=True, temperature=2, seed=0, logprobs=0, **exactly(120)).wait()
    held, sums = [], np.zeros(0)
    for token, score in zip([20, *reply.tokens], reply.scores, strict=False):
        if len(held) == CONTEXT:
            heavy = sorted(range(4, CONTEXT - recent), key=lambda row: -sums[row])[: KEPT - 4 - recent]
            rows = [*range(4), *sorted(heavy), *range(CONTEXT - recent, CONTEXT)]
            held, sums = [held[row] for row in rows], sums[rows]
        held.append(token)
        result = reference(torch.tensor([held]), output_attentions=True)
        sums = np.append(sums * np.exp(-decay), 0) + result.attentions[0][0, :, -1].sum(0).numpy()
        assert score.logprob == pytest.approx(float(result.logits[0, -1].log_softmax(-1)[score.token]), abs=0.01)


@pytest.mark.parametrize("policy", ["window", "h2o"])
def test_nothing_changes_while_the_context_lasts(tiny, tiny_folder, policy):
    with NanoLLM(tiny_folder, eviction=policy, max_context_len=CONTEXT) as model:
        model.generate(random_tokens(200), max_new_tokens=1).wait()  # whose cache must not be lent to its beginning
        np.testing.assert_array_equal(model.logits(random_tokens(CONTEXT)), tiny.logits(random_tokens(CONTEXT)))
        prompt = random_tokens(200)[:40]
        assert model.generate(prompt, **exactly(24)).wait().tokens == tiny.generate(prompt, **exactly(24)).wait().tokens


def test_a_long_conversation_goes_on_where_it_was(tiny_folder):
    """Resent whole, or through a handle, which stays short. Other requests come and go meanwhile."""
    models = [NanoLLM(tiny_folder, eviction="window", max_context_len=CONTEXT) for _ in range(3)]
    whole, handle = [], None
    for turn in range(8):
        question = random_tokens(13, turn)
        resent = models[0].generate(whole + question, **exactly(70))
        models[0].generate([11, 12], max_new_tokens=2).wait()
        handed = models[1].generate(question, kv_cache=handle, speculate=False, **exactly(70)).wait()
        assert resent.wait().tokens == handed.tokens
        assert handed.stats.input_tokens == resent.stats.input_tokens == 13 + bool(turn)
        before, whole, handle = whole + question, whole + question + resent.tokens, handed.kv_cache
    assert len(handle) < 2 * CONTEXT + 83
    assert models[2].generate(before, **exactly(70)).wait().tokens == resent.tokens
    with pytest.raises(NanoError, match="Eviction has begun"):
        handle.remove(5, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eviction": "lru"}, "window"),
        ({"eviction": "window", "raw_window": 9}, "raw_window is for eviction='h2o'"),
        ({"eviction": "h2o", "raw_window": 2048}, "raw_window must be under 556"),
        ({"eviction": "h2o", "h2o_lambda": -1}, "h2o_lambda"),
        ({"eviction": "window", "max_context_len": 8}, "at least 32"),
        ({"eviction": "window", "api": "hf"}, "needs the compiled engine"),
        ({"kv_dtype": "int4"}, "int8"),
    ],
)
def test_mistakes(tiny_folder, options, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM(tiny_folder, **options)


def test_learnt_positions_cannot_be_renumbered(tmp_path):
    with pytest.raises(NanoError, match="cannot be renumbered"):
        NanoLLM(checkpoints.tiny_gpt2(tmp_path), eviction="window")


@pytest.mark.gpu
def test_the_gpu_evicts_the_same_rows(gpu, one_layer):
    options, tokens = {"eviction": "h2o", "raw_window": 8, "kv_dtype": "int8", **SMALL}, random_tokens(80)
    with NanoLLM(one_layer, device="cuda", **options) as found, NanoLLM(one_layer, device="cpu", **options) as expected:
        assert max(map(relative_error, found.logits(tokens), expected.logits(tokens))) < 0.02
