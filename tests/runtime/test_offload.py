import os

import numpy as np
import pytest

from nano import NanoError, NanoLLM
from nano.device import memory, plan
from nano.model.loaders import needs
from tests.support import checkpoints
from tests.support.architectures import WRITERS
from tests.support.oracle import random_tokens

LAYERS, LAYER_BYTES = 6, 2 * 64 * (128 + 64 + 3 * 160)
EXPERT_BYTES = 2 * 3 * 64 * 64
ON_GPU = pytest.mark.gpu
OPTIONS = {"quantization": "q0f16", "max_context_len": 128}


@pytest.fixture(scope="module")
def deep(made_once):
    return made_once("deep", lambda folder: checkpoints.tiny_llama(folder, num_hidden_layers=LAYERS))


@pytest.fixture
def short_by(monkeypatch):
    """Leaves the machine some bytes less than a model took. Its margins are made as small as the model is."""
    monkeypatch.setattr(needs, "_READ_AHEAD_BYTES", 0)
    monkeypatch.setattr(plan, "_SLACK", 0)
    monkeypatch.setattr(plan, "_committed", [])
    monkeypatch.setattr(plan, "_shares", {})

    def leave(model, missing):
        items = model.config.memory_plan
        room = items["total"] - items["rest_of_process"] + plan.LEFT_FOR_SYSTEM - missing
        monkeypatch.setattr(memory, "available_bytes", lambda: room)

    return leave


@pytest.mark.parametrize(("missing", "streamed"), [(0, 0), (1, 3), (2 * LAYER_BYTES + 1, 5), (4 * LAYER_BYTES, 6)])
def test_as_few_layers_as_needed_come_from_disk_and_nothing_changes(deep, short_by, missing, streamed):
    with NanoLLM(deep, **OPTIONS) as whole:
        logits, tokens = whole.logits(random_tokens(70)).copy(), whole.generate([20], max_new_tokens=30).wait().tokens
    short_by(whole, missing)
    with NanoLLM(deep, offload=True, **OPTIONS) as model:
        assert model.config.offloaded_layers == streamed
        np.testing.assert_array_equal(model.logits(random_tokens(70)), logits)
        assert model.generate([20], max_new_tokens=30).wait().tokens == tokens


def test_the_plan_offers_it(deep, short_by):
    with NanoLLM(deep, **OPTIONS) as whole:
        short_by(whole, LAYER_BYTES)
    with pytest.raises(NanoError, match=r"offload=True .* with max_context_len=128"):
        NanoLLM(deep, **OPTIONS)


@pytest.mark.gpu
def test_on_the_gpu(gpu, deep, monkeypatch):
    with NanoLLM(deep, device="cuda", **OPTIONS) as whole:
        logits, items = whole.logits(random_tokens(5)), whole.config.memory_plan
    room = items["weights"] + items["kv_cache"] + items["scratch"] - 2 * LAYER_BYTES
    monkeypatch.setattr(type(gpu), "free_bytes", lambda self: room)
    with NanoLLM(deep, device="cuda", offload=True, **OPTIONS) as model:
        assert model.config.offloaded_layers == 3
        np.testing.assert_array_equal(model.logits(random_tokens(5)), logits)


@pytest.mark.parametrize(("name", "device"), [("qwen3-moe", "cpu"), pytest.param("qwen3.5-moe", "cuda", marks=ON_GPU)])
def test_only_the_chosen_experts_come_from_disk(request, made_once, short_by, monkeypatch, name, device):
    gpu = request.getfixturevalue("gpu") if device == "cuda" else None
    folder, options = made_once(name, WRITERS[name]), OPTIONS | {"device": device}
    with NanoLLM(folder, **options) as whole:
        logits, items = whole.logits(random_tokens(9)).copy(), whole.config.memory_plan
    if gpu:
        room = items["weights"] + items["kv_cache"] + items["scratch"] - 1
        monkeypatch.setattr(type(gpu), "free_bytes", lambda self: room)
    else:
        short_by(whole, 1)
    with NanoLLM(folder, offload=True, **options) as model:
        np.testing.assert_array_equal(model.logits(random_tokens(9)), logits)
        sizes, preadv = [], os.preadv
        monkeypatch.setattr(os, "preadv", lambda *arguments: sizes.append(preadv(*arguments)) or sizes[-1])
        np.testing.assert_allclose(model.logits(random_tokens(1))[0], logits[0], atol=0.02 if gpu else 0)
        active_experts = 3 if gpu else 2
        assert sum(sizes) == model.config.offloaded_layers * active_experts * EXPERT_BYTES > 0
