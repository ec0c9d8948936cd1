"""Whole tiny models against transformers in float64."""

import numpy as np
import pytest
import torch
from PIL import Image

from nano import ChatHistory, NanoError, NanoLLM
from nano.device.cpu import runnable_targets
from nano.engines.protocol import Chunk, OutputRequest
from nano.media.tiling import cut
from nano.weights.schemes import SCHEMES
from tests.support import checkpoints, oracle
from tests.support.oracle import random_tokens, relative_error, with_rounded_weights


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_sharded_checkpoint_and_a_prompt_of_several_steps(tmp_path, dtype):
    checkpoints.tiny_llama(tmp_path, dtype=dtype, shard="40KB", tie_word_embeddings=True)
    tokens = random_tokens(300)
    with NanoLLM(tmp_path, quantization="q0f16") as model:
        assert relative_error(model.logits(tokens), oracle.logits(oracle.load(tmp_path), tokens)) < 3e-3


@pytest.mark.parametrize("quantization", [name for name, scheme in SCHEMES.items() if not scheme.calibration])
def test_each_scheme_computes_with_its_rounded_weights(tiny_folder, quantization):
    """What is left is the rounding of activations, which is a tenth of that of 4-bit weights."""
    tokens = random_tokens(70)
    expected = oracle.logits(with_rounded_weights(tiny_folder, SCHEMES[quantization]), tokens)
    with NanoLLM(tiny_folder, quantization=quantization) as model:
        assert relative_error(model.logits(tokens), expected) < 0.03


def test_the_portable_kernels_run_a_whole_model(tiny_folder, monkeypatch):
    monkeypatch.setenv("NANO_CPU", runnable_targets()[-1])
    tokens = random_tokens(70)
    expected = oracle.logits(with_rounded_weights(tiny_folder, SCHEMES["q4"]), tokens)
    with NanoLLM(tiny_folder, quantization="q4") as model:
        assert model.config.target.endswith("portable")
        assert relative_error(model.logits(tokens), expected) < 0.03


@pytest.mark.parametrize(
    ("options", "tolerance"), [({"quantization": "q0f16"}, 2e-3), ({}, 0.03), ({"api": "hf"}, 1e-5)]
)
def test_vision_tower(tiny_vlm_folder, options, tolerance):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    reference = oracle.load(tiny_vlm_folder, vision=True).model
    with NanoLLM(tiny_vlm_folder, **options) as model:
        found = model.embed_image(pixels, return_dict=True)
        _, (tile,) = cut(model.backend.pictures.tiling, Image.fromarray(pixels), "low")
    hidden = reference.vision_model(pixel_values=torch.tensor(tile).permute(2, 0, 1)[None].double()).last_hidden_state
    assert relative_error(found.hidden_state, hidden.numpy()) < tolerance
    assert relative_error(found.embedding, reference.connector(hidden).numpy()) < tolerance


def test_a_smaller_tile(tiny_vlm_folder, cat):
    reference = oracle.load(tiny_vlm_folder, vision=True).model
    pixels = torch.tensor(np.array(cat.resize((36, 36), Image.Resampling.LANCZOS))).permute(2, 0, 1)[None] / 127.5 - 1
    hidden = reference.vision_model(pixel_values=pixels.double()).last_hidden_state
    with NanoLLM(tiny_vlm_folder, quantization="q0f16", image_size=36) as model:
        assert relative_error(model.embed_image(cat), reference.connector(hidden).numpy()) < 2e-3
        history = ChatHistory(model)
        history.append("user", image=cat, text="the cat")
        assert sum(key < 0 for key in history.rows().keys) == 9
    with pytest.raises(NanoError, match="multiple of 12 up to 60"):
        NanoLLM(tiny_vlm_folder, image_size=40)


def test_a_rows_result_does_not_depend_on_its_batch(tiny):
    first, second = random_tokens(23, seed=1), random_tokens(9, seed=2)
    alone = tiny.logits(first), tiny.logits(second)
    engine = tiny.backend.scheduler.engine

    def chunk(tokens, pages, start, stop):
        return Chunk(tokens[start:stop], {}, pages, start, range(start, stop), OutputRequest(stop - start, logits=True))

    one = engine.step([chunk(first, [7, 3], 0, 17), chunk(second, [5], 0, 8)])
    two = engine.step([chunk(second, [5], 8, 9), chunk(first, [7, 3], 17, 23)])
    np.testing.assert_array_equal(np.concatenate([one[0], two[1]]), alone[0])
    np.testing.assert_array_equal(np.concatenate([one[1], two[0]]), alone[1])


def test_the_transformers_engine_runs_what_is_not_compiled(tmp_path):
    checkpoints.tiny_gpt2(tmp_path)
    tokens = random_tokens(40)
    expected = oracle.load(tmp_path).generate(torch.tensor([tokens]), max_new_tokens=20, min_new_tokens=20)[0, 40:]
    with NanoLLM(tmp_path, api="HF") as model:
        response = model.generate(tokens, max_new_tokens=20, min_new_tokens=20).wait()
        assert response.tokens == expected.tolist()
        with pytest.raises(NanoError, match="cannot be renumbered"):
            response.kv_cache.remove(1, 3)
