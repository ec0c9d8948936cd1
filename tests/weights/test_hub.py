"""Downloads by the real client, from a stand-in Hub that fails as the real one does."""

import json
import shutil
from types import SimpleNamespace

import pytest

from nano import ClipModel, NanoError, NanoLLM
from nano.cli import main
from nano.model.options import LoadOptions, locate
from nano.weights import hub as hub_module
from nano.weights.checkpoint import Checkpoint
from nano.weights.lora import fetch_adapter
from nano.weights.source import CheckpointSource
from tests.support import checkpoints
from tests.support.hub import commit_of, stand_in_hub

LISTING, WEIGHTS = "/api/models/", r"GET .*\.(safetensors|gguf)$"


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that nano asks for. Neither it nor the client really sleeps."""
    pauses = []
    monkeypatch.setattr(hub_module, "time", SimpleNamespace(sleep=pauses.append))
    for module in ("file_download", "utils._http"):
        monkeypatch.setattr(f"huggingface_hub.{module}.time", SimpleNamespace(sleep=lambda seconds: None))
    return pauses


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny_folder, pauses):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories["owner/model"] = tiny_folder
        yield hub


def folder_with(folder, **files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def fetch(name="owner/model", **options):
    source = CheckpointSource.parse(name, **options)
    return source.fetch_weights(source.fetch_metadata(lambda folder: None))


def fetch_gguf(name="owner/model-GGUF", **options):
    return locate(name, LoadOptions.parse(options, name)).fetch()[0]


@pytest.mark.parametrize(
    ("request_", "faults"),
    [
        (LISTING, [(429, {}), (503, {}), "reset", "cut"]),
        ("HEAD .*config.json", [(500, {}), "reset", (429, {})]),
        (WEIGHTS, [(503, {}), (502, {}), (429, {})]),
        (WEIGHTS, ["cut"] * 8),  # more than the client takes by itself
        (WEIGHTS, ["reset", "short"]),
    ],
)
def test_passing_failures_are_retried(hub, tiny_folder, request_, faults):
    hub.faults[request_] = list(faults)
    assert (fetch() / "model.safetensors").read_bytes() == (tiny_folder / "model.safetensors").read_bytes()
    assert not hub.faults[request_]


def test_gguf_files_and_adapters_are_retried_too(hub, tmp_path):
    adapter = {"adapter_config.json": '{"peft_type": "LORA"}', "adapter_model.safetensors": "adapter"}
    hub.repositories["owner/adapter"] = folder_with(tmp_path / "adapter", **adapter)
    hub.repositories["owner/model-GGUF"] = folder_with(tmp_path / "gguf", **{"model-Q8_0.gguf": "gguf"})

    def fetch_lora():
        return fetch_adapter(CheckpointSource.parse("owner/adapter")) / "adapter_model.safetensors"

    for obtain, content in ((fetch_gguf, "gguf"), (fetch_lora, "adapter")):
        hub.faults = {LISTING: [(429, {})], WEIGHTS: [(503, {}), "short"]}
        assert obtain().read_text() == content and not any(hub.faults.values())


@pytest.mark.parametrize("headers", [{"Retry-After": "55"}, {"RateLimit": '"api";r=0;t=55'}])
def test_a_rate_limit_is_waited_out(hub, pauses, headers):
    hub.faults[LISTING] = [(429, headers)]
    fetch()
    assert pauses == [55]


@pytest.mark.parametrize(
    ("request_", "fault", "tries", "message"),
    [
        (LISTING, (503, {}), 5, "status 503. Try again later"),
        (WEIGHTS, (500, {}), 5, "status 500. Try again later"),
        (LISTING, (429, {"Retry-After": "86400"}), 1, "rate limit"),
        (LISTING, (401, {}), 1, "Check the spelling"),
        (LISTING, "silence", 2, "timed out. Check the network"),
    ],
)
def test_lasting_failures_end_with_their_cause(hub, monkeypatch, request_, fault, tries, message):
    if fault == "silence":
        monkeypatch.setattr(hub_module, "TIMEOUT", 0.3)
    hub.faults[request_] = [fault] * 99
    with pytest.raises(NanoError, match=message):
        fetch()
    assert 99 - len(hub.faults[request_]) == tries


@pytest.mark.parametrize(
    ("index", "shard"),
    [
        ("model.safetensors.index.json", "model.safetensors-{}-of-9.safetensors"),
        ("model.safetensors.index.json", "weights/layers[{}].safetensors"),
        ("gptq_model-4bit.safetensors.index.json", "gptq_model-4bit-{}-of-9.safetensors"),
    ],
)
def test_shards_are_those_that_the_index_names(hub, tiny_folder, tmp_path, index, shard):
    folder = checkpoints.tiny_llama(tmp_path / "sharded", shard="150KB")
    (folder / "weights").mkdir()
    names = {path.name: shard.format(number) for number, path in enumerate(folder.glob("*.safetensors"))}
    for old, new in names.items():
        (folder / old).rename(folder / new)
    listed = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    (folder / "model.safetensors.index.json").unlink()
    (folder / index).write_text(json.dumps({"weight_map": {name: names[old] for name, old in listed.items()}}))
    (folder / "model-00001-of-00001.safetensors").write_text("left from an earlier upload")
    hub.repositories["owner/model"] = folder
    assert len(names) > 1 and Checkpoint(fetch()).tensors.keys() == Checkpoint(tiny_folder).tensors.keys()
    shards = {name.removeprefix("owner/model/") for name in hub.downloaded if name.endswith(".safetensors")}
    assert shards == set(names.values())

    (folder / new).unlink()
    hub.repositories["owner/broken"] = folder
    with pytest.raises(NanoError, match="owner/broken lacks"):
        fetch("owner/broken")


def test_each_revision_is_a_model_of_its_own_and_starts_again_offline(hub, tiny, tmp_path):
    other = checkpoints.tiny_llama(tmp_path / "other", seed=1)
    hub.repositories["owner/model@refs/pr/1"] = other

    def logits(name="owner/model", **options):
        with NanoLLM.from_pretrained(name, use_cache=True, **options) as model:
            assert model.config.name == "model"
            return model.logits("the cat").tolist()

    usual, pinned = logits(), logits(revision="refs/pr/1")
    assert usual == tiny.logits("the cat").tolist() != pinned
    on_transformers = logits(revision=commit_of(other), api="hf")
    assert on_transformers == logits(revision="refs/pr/1", api="hf") != logits(api="hf")
    with pytest.raises(NanoError, match="has no revision v9"):
        logits(revision="v9")
    hub.requests.clear()
    assert logits(revision=commit_of(other), api="hf") == on_transformers
    shutil.rmtree(tmp_path / "hub")
    assert (logits(revision="main"), logits("owner/model@refs/pr/1")) == (usual, pinned) and not hub.requests


def test_a_gguf_revision_is_never_taken_for_another(hub, tmp_path):
    for name, text in (("owner/model-GGUF", "main"), ("owner/model-GGUF@v1", "v1")):
        hub.repositories[name] = folder_with(tmp_path / text, **{"model-Q8_0.gguf": text})
    for _ in range(2):
        hub.requests.clear()
        found = [fetch_gguf(revision="v1"), fetch_gguf(), fetch_gguf("owner/model-GGUF@v1")]
        assert [path.read_text() for path in found] == ["v1", "main", "v1"]
    assert not hub.requests


def test_a_clip_models_name_keeps_its_revision(hub, tiny_clip_folder):
    hub.repositories["owner/clip@v1"] = tiny_clip_folder
    hub.faults[WEIGHTS] = [(503, {})]
    with ClipModel("owner/clip", revision="v1") as model:
        hub.requests.clear()
        with ClipModel(model.name) as again:  # as an index does
            assert again.embed_text("cat").tolist() == model.embed_text("cat").tolist() and not hub.requests


@pytest.mark.parametrize(
    ("name", "revision", "message"),
    [
        (".", "v1", "is on this machine"),
        ("owner/model@v1", "v2", "names a revision already"),
        ("owner/model", "../../x", "must be the name of a branch"),
        ("owner/model@", None, "must be the name of a branch"),
    ],
)
def test_bad_revisions(name, revision, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM(name, revision=revision)


def test_flags_and_graph_files_take_a_revision(hub, tmp_path, capsys):
    graph = tmp_path / "graph.yaml"
    graph.write_text("version: 1\nnodes:\n  ask: {type: ChatQuery, model: owner/model, load: {revision: 1.0}}\n")
    for arguments, message in (
        (["completion", "--model", "owner/model", "--revision", "v9", "--prompt", "a"], "has no revision v9"),
        (["build", "owner/model", "--revision", "v9", "-o", str(tmp_path / "bundle")], "has no revision v9"),
        (["run", "--check", str(graph)], "put it in quotes"),
    ):
        assert main(arguments) and message in capsys.readouterr().err


def test_a_checkpoint_without_a_tokenizer_config_is_found_while_the_hub_is_down(hub, tiny_folder, tmp_path):
    hub.repositories["owner/model"] = shutil.copytree(tiny_folder, tmp_path / "model")
    (tmp_path / "model/tokenizer_config.json").unlink()
    first = fetch()
    hub.faults[LISTING] = ["reset"] * 99
    assert fetch() == first


def test_a_model_whose_weights_come_from_elsewhere_is_found_while_the_hub_is_down(hub):
    source = CheckpointSource.parse("owner/model")
    first = source.fetch_metadata(lambda folder: None, needs_weights=False)
    hub.faults[LISTING] = ["reset"] * 99
    assert source.fetch_metadata(lambda folder: None, needs_weights=False) == first
    with pytest.raises(NanoError, match="Check the network"):
        fetch()


FLOAT4 = {"group_0": {"weights": {"type": "float", "num_bits": 4}}}


@pytest.mark.parametrize("api", ["mlc", "hf"])
@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        ("hf_quant_config.json", {"quantization": {"quant_algo": "W4A8_AWQ"}}, "W4A8_AWQ"),
        ("hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4", "group_size": 16}}, "NVFP4"),
        ("config.json", {"quantization_config": {"quant_algo": "NVFP4"}}, "NVFP4"),
        ("config.json", {"quantization_config": {"quant_method": "fp8", "scale_fmt": "ue8m0"}}, "ue8m0"),
        ("config.json", {"text_config": {"quantization_config": {"quant_method": "mxfp4"}}}, "mxfp4"),
        ("config.json", {"compression_config": {"format": "float-quantized", "config_groups": FLOAT4}}, "num_bits=4"),
        ("config.json", {"dtype": "float8_e4m3fn"}, "float8"),
        ("config.json", {"quantization": {"bits": 4, "group_size": 64}}, "mlx"),
    ],
)
def test_formats_that_cannot_run_are_refused_before_the_download(
    hub, tiny_folder, tmp_path, api, file, values, message
):
    folder = hub.repositories["owner/refused"] = shutil.copytree(tiny_folder, tmp_path / "model")
    (folder / "hf_quant_config.json").write_text("{}")
    checkpoints.edit_json(folder / file, **values)
    with pytest.raises(NanoError, match=message if api == "mlc" else "is quantized"):
        NanoLLM("owner/refused", api=api)
    assert "owner/refused/model.safetensors" not in hub.downloaded
