"""A model is components with a spec for each layer, and the programs that the first release traced still run."""

import json
import platform
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from nano import ClipModel, NanoError, NanoLLM
from nano.architectures import decoders
from nano.architectures.families import read_any_spec
from nano.config_file import Config
from nano.engines import self_test
from nano.engines.opening import open_on_cpu
from nano.weights.bundle import Bundle
from nano.weights.source import read_config
from tests.support import checkpoints, oracle

RELEASE = Path(__file__).parents[1] / "data" / "release-0.1"
COMPONENTS = RELEASE.with_name("release-0.1-components")
TARGET = "arm-portable" if platform.machine() == "aarch64" else "x86-portable"
BUNDLES = {"vlm": RELEASE / "vlm", "clip": RELEASE / "clip", "siglip": COMPONENTS / "siglip"}
SELF_TESTS = {
    "vlm": COMPONENTS / "vlm-self-test.json",
    "clip": COMPONENTS / "clip-self-test.json",
    "siglip": COMPONENTS / "siglip" / "self-test.json",
}


@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_a_released_bundle_gives_the_same_vectors_with_no_compiler(name, empty_home, monkeypatch):
    monkeypatch.setenv("NANO_CPU", TARGET)
    monkeypatch.setenv("CC", "no-such-cc")
    expected = json.loads((COMPONENTS / "vectors.json").read_text())[name]
    tolerance = 1e-5 if TARGET == "x86-portable" else 0.01  # the vectors are from x86, and Arm rounds differently
    with ClipModel(BUNDLES[name]) as model:
        np.testing.assert_allclose(model.embed_image(RELEASE / "photos" / "0.png"), expected["image"], atol=tolerance)
        np.testing.assert_allclose(model.embed_text("a red door"), expected["text"], atol=tolerance)
    assert not empty_home.exists()


@pytest.mark.parametrize("name", BUNDLES)
def test_released_kernels_pass_the_released_self_test_and_each_result_counts(name):
    known = json.loads(SELF_TESTS[name].read_text())
    spec = read_any_spec(read_config(BUNDLES[name]))
    with closing(open_on_cpu(Bundle(BUNDLES[name]), spec, 64, TARGET, threads=1)) as engine:
        self_test.check(engine, spec, known, self_test.GPU_TOLERANCE)
        for result, values in known.items():
            with pytest.raises(NanoError, match=f"{result} is off by"):
                self_test.check(engine, spec, known | {result: values[::-1]}, self_test.GPU_TOLERANCE)


def test_layers_may_differ_in_their_heads_and_their_mlps(tmp_path, monkeypatch):
    """No family has such layers, so transformers' reference is a Llama with one layer from another config."""
    other = checkpoints.llama_config(num_attention_heads=6, num_key_value_heads=3, hidden_size=48, head_dim=16)
    other.update({"hidden_size": 64, "intermediate_size": 200, "hidden_act": "gelu", "attention_bias": True})
    reference = oracle.load(checkpoints.tiny_llama(tmp_path))
    donor = checkpoints._randomize(transformers.LlamaForCausalLM(other), seed=1)
    reference.model.layers[1] = donor.model.layers[1].double().requires_grad_(False)
    weights = {name: tensor.to(torch.float32) for name, tensor in reference.state_dict().items()}
    save_file(weights, tmp_path / "model.safetensors")

    def mixed(config):
        decoder = decoders.llama(config)
        layers = (decoder.stack.layers[0], decoders.llama(Config(other.to_dict())).stack.layers[1])
        return replace(decoder, stack=replace(decoder.stack, layers=layers))

    monkeypatch.setitem(decoders.DECODERS, "llama", mixed)
    tokens = oracle.random_tokens(40)
    with NanoLLM(tmp_path, quantization="q0f16") as model:
        assert oracle.relative_error(model.logits(tokens), oracle.logits(reference, tokens)) < 3e-3
