"""AWQ, GPTQ and compressed-tensors: a bundle must hold exactly the values that the checkpoint stands for."""

import json
import pickle
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from compressed_tensors import ModelCompressor, QuantizationConfig
from compressed_tensors.quantization import apply_quantization_config, dequantize
from compressed_tensors.quantization import quantize as to_levels
from compressed_tensors.quantization.utils import calculate_qparams

from nano import NanoError
from nano.weights import imported, stored
from nano.weights.configs import read_config
from nano.weights.formats import find_format
from nano.weights.torch_file import read_torch_file
from tests.support import oracle, quantizers
from tests.support.bundles import Weights, assert_imported_exactly, planned_values
from tests.support.checkpoints import edit_json
from tests.support.quantizers import auto_awq, early_compressed_tensors, gptq, llm_awq, quantize, round_groups

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM", "zero_point": True}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False}
ACT_ORDER = GPTQ | {"desc_act": True}
V2_8BIT = GPTQ | {"bits": 8, "group_size": -1, "checkpoint_format": "gptq_v2"}


def compressed(**weights):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": False} | weights
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": groups}


def rounding(**options):
    return lambda name, weights: round_groups(weights, **options)


WRITERS = {
    "autoawq": (auto_awq, AWQ | {"group_size": 64}, rounding(size=64)),
    "gptq, symmetric": (gptq, GPTQ | {"sym": True}, rounding(zero=8)),
    "gptq, act-order, a short last group": (gptq, ACT_ORDER | {"group_size": 96}, rounding(size=96, seed=0)),
    "gptq, 8 bits": (gptq, GPTQ | {"bits": 8}, rounding(bits=8)),
    "gptq_v2, by rows": (partial(gptq, version=2), V2_8BIT, rounding(bits=8, size=-1)),
    "gptq, AutoGPTQ's file": (gptq, GPTQ, rounding(), "gptq_model-4bit-32g.safetensors"),
    "llm-awq v1": (partial(llm_awq, version=1), None, rounding(size=64), "model-awq.pt"),
    "llm-awq v2": (llm_awq, None, rounding(), "model-awq-v2.pt"),
    "compressed-tensors, act-order": (early_compressed_tensors, compressed(actorder="group"), rounding(seed=0)),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that tiny matrices are read in several, as real ones are."""
    monkeypatch.setattr(imported, "_VALUES_AT_ONCE", 12000)
    monkeypatch.setattr(stored, "_MAPPED_AT_ONCE", 3000)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_format_is_imported_exactly_and_its_size_is_known_from_its_config(original, tmp_path, writer):
    folder, twin = quantize(original(), tmp_path, *WRITERS[writer])
    weights = Weights(folder)
    assert_imported_exactly(weights, twin)
    assert weights.expected.tensors(weights.spec) == weights.manifest.tensors


@pytest.mark.parametrize(
    ("changes", "dtype"),
    [
        ({"symmetric": True}, torch.bfloat16),
        ({"group_size": 64, "actorder": "weight"}, torch.float16),
        ({"num_bits": 8, "strategy": "channel", "group_size": None}, torch.bfloat16),
        ({"num_bits": 8, "symmetric": True}, torch.float32),
    ],
)
def test_what_compressed_tensors_itself_writes(original, tmp_path, changes, dtype):
    folder, twin = (quantizers.copy_without_weights(original(), tmp_path / name) for name in ("quantized", "twin"))
    model = oracle.load(original(), dtype)
    values = {name: value.float().numpy() for name, value in model.state_dict().items()}
    apply_quantization_config(model, QuantizationConfig(**compressed(**changes), ignore=["lm_head"]))
    for name, layer in model.named_modules():
        if scheme := getattr(layer, "quantization_scheme", None):
            groups = layer.weight.reshape(*layer.weight_scale.shape, -1)
            scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), scheme.weights)
            layer.weight_scale.data, layer.weight_zero_point = scale, torch.nn.Parameter(zero, requires_grad=False)
            levels = to_levels(layer.weight, scale, zero, scheme.weights, torch.int8)
            values[f"{name}.weight"] = dequantize(levels, scale.float(), zero, scheme.weights).numpy()
    compressor = ModelCompressor.from_pretrained_model(model, "pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    quantizers.save(values, twin / "model.safetensors")

    weights, expected = Weights(folder), planned_values(twin)
    assert weights.expected.tensors(weights.spec) == weights.manifest.tensors
    if dtype == torch.float32:  # whose scales are rounded to 11 bits
        np.testing.assert_allclose(weights.values("decoder.1.up"), expected["decoder.1.up"], rtol=2**-11)
    else:
        assert_imported_exactly(weights, twin)


@pytest.mark.parametrize("family", ["qwen2", "gemma2", "phi3", "phi", "gpt_neox", "gpt2"])
def test_other_families(original, tmp_path, family):
    folder, twin = quantize(original(family), tmp_path, gptq, ACT_ORDER, rounding(seed=0))
    assert_imported_exactly(Weights(folder), twin)


_MIXTURE = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
_DELTA = {"num_hidden_layers": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 8, "head_dim": 32}


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("mixtral", {"num_local_experts": 3}),
        ("qwen3_moe", _MIXTURE),
        ("qwen3_5_text", _DELTA),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_experts_and_hybrids(original, tmp_path, family, changes):
    def all_but_the_router(name, weights):
        return None if name.endswith(".gate.weight") else round_groups(weights)

    folder, twin = quantize(original(family, **changes), tmp_path, auto_awq, AWQ, all_but_the_router)
    assert_imported_exactly(Weights(folder), twin)


def test_padded_heads_and_widths_keep_each_weight_with_its_scale(original, tmp_path):
    folder, twin = quantize(original(hidden_size=72, intermediate_size=104, head_dim=24), tmp_path, auto_awq, AWQ)
    weights = Weights(folder)
    assert_imported_exactly(weights, twin)
    assert [name for name, form in weights.matrices.items() if form.ordered] == [
        f"decoder.{layer}.attention_out" for layer in range(2)
    ]


def test_fused_projections_may_differ_in_precision(original, tmp_path):
    def mixed(name, weights):
        return None if "0.self_attn.v_proj" in name else round_groups(weights, 8 if "up_proj" in name else 4)

    folder, twin = quantize(original(), tmp_path, gptq, GPTQ, mixed)
    weights, expected = Weights(folder), planned_values(twin)
    assert [weights.matrices[f"decoder.{name}"].bits for name in ("0.qkv", "1.qkv", "1.up", "1.down")] == [8, 4, 8, 4]
    np.testing.assert_array_equal(weights.values("decoder.1.up"), expected["decoder.1.up"])
    np.testing.assert_array_equal(weights.values("decoder.0.qkv")[:192], expected["decoder.0.qkv"][:192])
    assert 0 < oracle.relative_error(weights.values("decoder.0.qkv")[192:], expected["decoder.0.qkv"][192:]) < 0.01


def test_settings_in_a_file_of_their_own_as_saved_on_windows(original, tmp_path):
    folder, twin = quantize(original(), tmp_path, auto_awq, None, rounding(size=64))
    text = json.dumps({"w_bit": 4, "q_group_size": 64, "zero_point": True}, indent=1)
    (folder / "quant_config.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert_imported_exactly(Weights(folder), twin)


@pytest.mark.parametrize(("writer", "file"), [("llm-awq v2", "model-awq-v2.pt"), ("gptq, 8 bits", "")])
def test_a_path_as_the_quantization_replaces_the_models_weights(original, tmp_path, writer, file):
    folder, twin = quantize(original(), tmp_path, *WRITERS[writer])
    model = quantizers.copy_without_weights(original(), tmp_path / "model")
    assert_imported_exactly(Weights(model, quantization=folder / file), twin)
    with pytest.raises(NanoError, match="must be llm-awq's"):
        Weights(model, quantization=twin)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "quant_method='bitsandbytes'"),
        ({"quant_method": "mxfp4"}, "quant_method='mxfp4'"),
        (AWQ | {"version": "gemv"}, "version='gemv'"),
        (GPTQ | {"rotation": "hadamard"}, "rotation='hadamard'"),
        (GPTQ | {"bits": 3}, "bits=3"),
        (GPTQ | {"group_size": 16}, "group_size=16"),
        (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format='marlin'"),
        (compressed() | {"format": "nvfp4-pack-quantized"}, "format='nvfp4-pack-quantized'"),
        (compressed() | {"kv_cache_scheme": {"num_bits": 8}}, "kv_cache_scheme="),
        (compressed(strategy="block"), "strategy='block'"),
        ({"quant_method": "mlc", "scheme": "q3f16_1"}, "scheme='q3f16_1'"),
    ],
)
def test_other_variants_are_refused_by_their_config(settings, named):
    with pytest.raises(NanoError, match=f"{named}.*cannot import. Name the original"):
        find_format({"quantization_config": settings})


def changed(change):
    def damage(folder):
        tensors = quantizers.load(folder)
        quantizers.save(tensors | change(tensors), folder / "model.safetensors")

    return damage


def relabelled(**changes):
    return lambda folder: edit_json(folder / "config.json", quantization_config=GPTQ | {"sym": True} | changes)


KEYS = "model.layers.0.self_attn.k_proj"
DAMAGE = {
    "scales an activation": changed(lambda t: {"model.layers.0.mlp.act.scales": np.ones(192, np.float16)}),
    "No order of the inputs": changed(lambda t: {f"{KEYS}.g_idx": np.arange(128, dtype=np.int32) % 4}),
    "names groups that have no scale": changed(lambda t: {f"{KEYS}.g_idx": t[f"{KEYS}.g_idx"] + 1}),
    "not 128 inputs at 4 or 8 bits": changed(lambda t: {f"{KEYS}.qweight": t[f"{KEYS}.qweight"][:8]}),
    "too large for float16": changed(lambda t: {f"{KEYS}.scales": np.full((4, 64), 1e6, np.float32)}),
    'Set "checkpoint_format": "gptq"': relabelled(checkpoint_format="gptq_v2"),
    "qweight .* config.json implies": relabelled(**AWQ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_tensors_that_cannot_be_imported_are_named(original, tmp_path, message):
    folder, _ = quantize(original(), tmp_path, *WRITERS["gptq, symmetric"])
    DAMAGE[message](folder)
    with pytest.raises(NanoError, match=message):
        Weights(folder)


def test_a_config_that_claims_a_quantization_is_not_enough(original, tmp_path):
    folder, _ = quantize(original(), tmp_path, gptq, GPTQ, lambda name, weights: None)
    with pytest.raises(NanoError, match="none of its layers is quantized"):
        Weights(folder)


def test_torch_files_are_read_without_torch(tmp_path):
    shared = torch.arange(24.0).reshape(6, 4)
    state = torch.nn.Linear(3, 2).bfloat16().state_dict()
    state |= {"part": shared[2:4], "whole": torch.nn.Parameter(shared), "count": torch.tensor(7)}
    torch.save(state, tmp_path / "state.pt")
    found = {tensor.name: tensor.whole().tolist() for tensor in read_torch_file(tmp_path / "state.pt")}
    assert found == {name: tensor.tolist() for name, tensor in state.items()}


def test_a_torch_file_runs_no_code_and_must_be_a_state_dict(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with zipfile.ZipFile(path := tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": Touch()}))
    with pytest.raises(NanoError, match="runs no code"):
        read_torch_file(path)
    assert not (tmp_path / "touched").exists()
    for content, message in (({"scale": [], "clip": []}, "--dump_quant"), ({"a": torch.eye(3).T}, "not contiguous")):
        torch.save(content, path)
        with pytest.raises(NanoError, match=message):
            read_torch_file(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(NanoError, match="is truncated"):
        read_torch_file(path)


@pytest.mark.parametrize("old", [compressed() | {"quant_method": "sparseml"}, {"quantization_config": compressed()}])
def test_the_early_key_of_compressed_tensors(original, tmp_path, old):
    folder, twin = quantize(original(), tmp_path, early_compressed_tensors, compressed(), rounding())
    edit_json(folder / "config.json", quantization_config=None, compression_config=old)
    assert_imported_exactly(Weights(folder), twin)
    edit_json(twin / "config.json", compression_config={"sparsity_config": {"format": "dense"}})
    assert not find_format(read_config(twin))
