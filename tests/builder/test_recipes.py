"""Quantized checkpoints and adapters, from a name to logits."""

import shutil

import pytest

from nano import NanoError, NanoLLM
from nano.architectures.families import read_spec
from nano.builder import child, store
from nano.builder.recipe import Recipe
from nano.cli import main
from nano.model.options import LoadOptions
from nano.weights.bundle import Bundle, Kernels
from nano.weights.program import INTERFACE
from nano.weights.source import CheckpointSource
from tests.support import mlc, oracle, quantizers
from tests.support.adapters import write_adapter
from tests.support.checkpoints import edit_json
from tests.support.hub import stand_in_hub

pytestmark = pytest.mark.usefixtures("empty_home")

ACT_ORDER = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False, "desc_act": True}
TOKENS = oracle.random_tokens(20)


def act_order(original, root):
    def scattered(name, weights):
        return quantizers.round_groups(weights, seed=0)

    return quantizers.quantize(original, root, quantizers.gptq, ACT_ORDER, scattered)


@pytest.fixture
def obtain(monkeypatch):
    """A model's bundle, with nothing compiled for it."""

    def no_kernels(bundle, spec, target, stage):
        (bundle.folder / "nothing").touch()
        return Kernels("nothing", "nothing", INTERFACE, store.compiler_digest())

    monkeypatch.setattr(child, "compile_kernels", no_kernels)

    def bundle(model, **options):
        targets = [store.Target(name) for name in ("x86-portable", "arm-portable")]
        return store.find_bundle(
            CheckpointSource.parse(model), LoadOptions.parse(options).recipe, targets, read_spec
        ).obtain()

    monkeypatch.setattr(store, "check_compilers", lambda targets: None)
    return bundle


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        yield hub


def weights_of(bundle):
    return bundle.files["weights.bin"]


def test_an_import_is_exported_and_gets_new_kernels_without_its_checkpoint(tiny_folder, tmp_path):
    (folder, twin), output = act_order(tiny_folder, tmp_path), tmp_path / "bundle"
    store.export_bundle(CheckpointSource.parse(folder), Recipe(), [], output)
    shutil.rmtree(folder)
    with NanoLLM(output, api="auto_gptq") as model:
        assert oracle.relative_error(model.logits(TOKENS), oracle.logits(oracle.load(twin), TOKENS)) < 0.03
        assert model.config.quant == "gptq-4bit"
        assert model.config.memory_plan["weights"] == Bundle(output).weight_bytes


def test_the_build_command_merges_an_adapter(tiny_folder, tmp_path):
    adapted, output = write_adapter(tiny_folder, tmp_path / "adapter"), str(tmp_path / "bundle")
    main(["build", str(tiny_folder), "--lora", str(tmp_path / "adapter"), "--quantization", "q0f16", "-o", output])
    with NanoLLM(output) as model:
        assert oracle.relative_error(model.logits(TOKENS), oracle.logits(adapted, TOKENS)) < 3e-3
    with pytest.raises(NanoError, match="is a bundle, whose weights are final"):
        NanoLLM(output, lora=tmp_path / "adapter")


def test_bundles_follow_their_adapters(tiny_folder, tmp_path, obtain):
    write_adapter(tiny_folder, tmp_path / "adapter")
    plain, first = obtain(tiny_folder), obtain(tiny_folder, lora=tmp_path / "adapter")
    write_adapter(tiny_folder, tmp_path / "adapter", seed=1)
    second = obtain(tiny_folder, lora=tmp_path / "adapter")
    assert plain.folder != first.folder == second.folder
    assert weights_of(plain) != weights_of(first) != weights_of(second)


def test_a_weights_file_needs_none_of_the_models_and_is_followed(tiny_folder, tmp_path, obtain, hub):
    hub.repositories["owner/model"], found = tiny_folder, []
    for zero in (8, None):

        def rounding(name, weights, zero=zero):
            return quantizers.round_groups(weights, zero=zero)

        folder, _ = quantizers.quantize(
            tiny_folder, tmp_path / str(zero), lambda m: quantizers.llm_awq(m, 1), None, rounding, "w.pt"
        )
        path = shutil.copyfile(folder / "w.pt", tmp_path / "w.pt")
        found.append(obtain("owner/model", api="awq", quantization=str(path)).matrices["decoder.0.qkv"].zero_points)
    assert found == [False, True]
    assert "owner/model/model.safetensors" not in hub.downloaded


def test_what_came_from_the_hub_starts_again_without_it(tiny_folder, tmp_path, obtain, hub):
    write_adapter(tiny_folder, tmp_path / "adapter")
    hub.repositories |= {"owner/model": tiny_folder, "owner/adapter": tmp_path / "adapter"}
    hub.repositories["owner/mlc"] = mlc.convert(tiny_folder, tmp_path)[0]
    first = [obtain("owner/mlc"), obtain("owner/model", lora="owner/adapter")]
    assert weights_of(first[1]) == weights_of(obtain(tiny_folder, lora=tmp_path / "adapter"))
    hub.repositories.clear(), hub.requests.clear(), shutil.rmtree(tmp_path / "hub")
    again = [obtain("owner/mlc"), obtain("owner/model", lora="owner/adapter")]
    assert [bundle.manifest for bundle in again] == [bundle.manifest for bundle in first] and not hub.requests
    with pytest.raises(NanoError, match="is mlc-q4f16_1, not awq"):
        obtain("owner/mlc", quantization="awq")


def test_refusals_come_before_any_weights_download(tiny_folder, tmp_path, hub):
    folder, _ = act_order(tiny_folder, tmp_path)
    write_adapter(tiny_folder, tmp_path / "adapter", use_dora=True)
    hub.repositories |= {"owner/gptq": folder, "owner/model": tiny_folder, "owner/adapter": tmp_path / "adapter"}
    with pytest.raises(NanoError, match="use_dora"):
        NanoLLM("owner/model", lora="owner/adapter")
    with pytest.raises(NanoError, match="memory"):
        NanoLLM("owner/gptq", memory_limit="1MB")
    edit_json(folder / "config.json", quantization_config=ACT_ORDER | {"bits": 2})
    with pytest.raises(NanoError, match="bits=2"):
        NanoLLM("owner/gptq")
    assert not [name for name in hub.downloaded if name.endswith(".safetensors")]


def test_the_awq_api_quantizes_only_what_is_not_quantized(tiny_folder, tmp_path, obtain):
    assert LoadOptions.parse({"api": "awq"}).recipe.scheme == "awq"
    assert LoadOptions.parse({"api": "awq", "quantization": "q4"}).recipe.without_defaults().scheme == "q4"
    assert obtain(act_order(tiny_folder, tmp_path)[0], api="awq").manifest.quantization == "gptq-4bit"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantization": "gone.pt"}, "neither a method .* nor a path"),
        ({"lora": "./gone"}, "lora must be a folder or a Hugging Face id"),
        ({"lora": "."}, "not a PEFT adapter"),
        ({"lora": ".", "api": "hf"}, "api='hf'.*Leave"),
    ],
)
def test_bad_options(tiny_folder, options, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM(tiny_folder, **options)
