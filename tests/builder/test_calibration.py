"""AWQ and SmoothQuant, on the arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from nano import NanoError
from nano.architectures.families import read_spec
from nano.builder.calibration import calibrate
from nano.builder.observe import observe
from nano.builder.samples import BUILT_IN_TEXT, Sample, text_samples
from nano.weights.checkpoint import Checkpoint
from nano.weights.plan import plan_tensors
from nano.weights.quantize import round_4bit
from nano.weights.schemes import SCHEMES
from nano.weights.search import search_4bit
from nano.weights.source import read_config
from tests.support import checkpoints, oracle
from tests.support.architectures import WRITERS
from tests.support.oracle import random_tokens, relative_error

SAMPLES = [Sample(random_tokens(40)), Sample(random_tokens(23, seed=1))]


def calibrated(folder, method):
    spec = read_spec(read_config(folder))
    checkpoint, plain = Checkpoint(folder, spec.renames), plan_tensors(spec, SCHEMES[method])
    scaled = calibrate(checkpoint, plain, spec, SAMPLES, lambda total: lambda size: None)
    return checkpoint, spec, *({plan.name: plan for plan in plans} for plans in (plain, scaled))


@pytest.mark.parametrize("name", WRITERS)
def test_the_scales_fold_away(made_once, name):
    """Each matrix gets the input that it had, divided by its scales, so every layer computes what it did."""
    checkpoint, spec, plain, scaled = calibrated(made_once(name, WRITERS[name]), "smoothquant")
    before, after = (observe(checkpoint, plans, spec, SAMPLES, lambda size: None) for plans in (plain, scaled))
    assert len(before) >= 4 * len(spec.decoder.stack.layers)
    first = spec.decoder.stack.layers[0]
    unscaled = ["experts.down", "input_gate", "input_out", "layer_projection"]
    unscaled += [] if getattr(first.feed_forward, "gated", True) else ["down"]
    unscaled += ["attention_out"] if getattr(first.mixer, "value_norm", False) else []
    for matrix, inputs in before.items():
        scales = np.ones(1) if scaled[matrix].column_scale is None else scaled[matrix].column_scale
        assert relative_error(after[matrix].peak * scales, inputs.peak) < 3e-3  # the cache has 11 bits
        assert scales.std() > 0.03 or matrix.endswith(tuple(unscaled)), matrix


def test_the_observed_inputs_are_those_of_transformers(tiny_folder):
    checkpoint, spec, plain, _ = calibrated(tiny_folder, "awq")
    reference, seen = oracle.load(tiny_folder), []
    reference.model.layers[1].mlp.down_proj.register_forward_pre_hook(lambda _, x: seen.append(x[0][0].numpy()))
    for sample in SAMPLES:
        oracle.logits(reference, sample.keys)
    found = observe(checkpoint, plain, spec, SAMPLES, lambda size: None)["decoder.1.down"]
    assert relative_error(found.peak, np.abs(np.concatenate(seen)).max(0)) < 2e-3


def test_a_planted_outlier_is_rounded_more_finely(tmp_path):
    weights = load_file(checkpoints.tiny_llama(tmp_path) / "model.safetensors")
    weights["model.layers.0.input_layernorm.weight"][[3, 40]] = 30
    save_file(weights, tmp_path / "model.safetensors")
    checkpoint, _, plain, scaled = calibrated(tmp_path, "awq")
    unseen = np.random.default_rng(0).standard_normal((50, 64))

    def product(plans, rounded=True):
        matrix, norm = (plans[f"decoder.0.{name}"] for name in ("qkv", "attention_norm"))
        keys = matrix.read(checkpoint, 0, 96)  # the values' rows are scaled for the next matrix
        return unseen * norm.read(checkpoint, 0, 64).T @ (matrix.method.round(keys).values() if rounded else keys).T

    exact = product(plain, rounded=False)
    assert relative_error(product(scaled), exact) < 0.4 * relative_error(product(plain), exact)


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.sampled_from([32, 96, 4096]), st.sampled_from([1e-3, 1, 50]))
def test_the_search_never_loses_to_plain_rounding(seed, rows, columns, size):
    random = np.random.default_rng(seed)
    weights = (random.standard_t(4, (rows, columns)) * size).astype(np.float32)
    weights[0, :32], importance = 0, random.lognormal(0, 2, columns) * (random.random(columns) > 0.1)
    searched, plain = (
        (np.square(matrix.values() - weights) * importance).reshape(rows, -1, 32).sum(2)
        for matrix in (search_4bit(weights, importance), round_4bit(weights))
    )
    assert (searched <= 1.02 * plain + 1e-20).all()  # scales have 11 bits
    assert rows * columns < 1000 or searched.sum() < 0.8 * plain.sum()


def test_samples_come_from_all_over_the_text_however_it_was_saved(tiny_folder, tmp_path):
    tokenizer, text = Tokenizer.from_file(str(tiny_folder / "tokenizer.json")), BUILT_IN_TEXT.read_text("utf-8")
    decoder = read_spec(read_config(tiny_folder) | {"max_position_embeddings": 100}).decoder
    samples = text_samples(BUILT_IN_TEXT, tokenizer, decoder)
    assert [len(sample.keys) for sample in samples] == [100] * 6
    assert text.startswith(tokenizer.decode(samples[0].keys)) and text.endswith(tokenizer.decode(samples[-1].keys))
    (path := tmp_path / "notepad.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert text_samples(path, tokenizer, decoder) == samples
    path.write_text("Too short.")
    with pytest.raises(NanoError, match="needs at least 128"):
        text_samples(path, tokenizer, decoder)
