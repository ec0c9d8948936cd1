"""Checkpoints that are missing or damaged, and a stand-in Hub that refuses."""

import shutil

import pytest
import safetensors.numpy

from nano import NanoError, NanoLLM
from tests.support import checkpoints
from tests.support.commands import error_of, python
from tests.support.servers import serve


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def change_tensors(folder, change):
    tensors = {name: value.copy() for name, value in safetensors.numpy.load_file(folder / "model.safetensors").items()}
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


DAMAGE = {
    "is truncated: it has": lambda f: cut(f / "model.safetensors", -100),
    "truncated or is not a safetensors": lambda f: cut(f / "model.safetensors", 20),
    "Git LFS pointer": lambda f: (f / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n"),
    "model.safetensors is missing": lambda f: (f / "model.safetensors").unlink(),
    "no config.json": lambda f: (f / "config.json").unlink(),
    "config.json is not valid JSON": lambda f: cut(f / "config.json", 30),
    "no tokenizer.json": lambda f: (f / "tokenizer.json").unlink(),
    "tokenizer.json is damaged": lambda f: cut(f / "tokenizer.json", 30),
    "no tensor model.norm.weight": lambda f: change_tensors(f, lambda t: t.pop("model.norm.weight")),
    "NaN or infinity": lambda f: change_tensors(f, lambda t: t["lm_head.weight"].fill(float("nan"))),
    "config.json implies": lambda f: checkpoints.edit_json(f / "config.json", intermediate_size=128),
    "'mamba'; it supports .*llama.*api=\"hf\"": lambda f: checkpoints.edit_json(f / "config.json", model_type="mamba"),
    "'internvl_chat'; it supports .*on a server": lambda f: checkpoints.edit_json(
        f / "config.json", model_type="internvl_chat", auto_map={}
    ),
    "no folder or Hugging Face model owner/tower": lambda f: checkpoints.edit_json(
        f / "config.json", model_type="llava", mm_vision_tower="owner/tower"
    ),
    "hidden_act='relu2'": lambda f: checkpoints.edit_json(f / "config.json", hidden_act="relu2"),
    "rope_type='new'": lambda f: checkpoints.edit_json(f / "config.json", rope_scaling={"type": "new"}),
    "hidden_size must be a positive": lambda f: checkpoints.edit_json(f / "config.json", hidden_size="64"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_checkpoint_is_refused_with_the_cause(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained(folder)


@pytest.mark.parametrize("message", ["is truncated: it has", "no tensor model.norm.weight"])
def test_the_transformers_engine_refuses_damage_too(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained(folder, api="hf")


@pytest.mark.parametrize(
    ("name", "message"), [("./gone", "no folder"), ("a/b/c", "no folder"), ("", "must be"), (None, "must be")]
)
def test_a_name_that_is_neither_folder_nor_hub_id(name, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained(name)


def test_files_saved_on_windows_give_the_same_model(folder, tiny):
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    with NanoLLM.from_pretrained(f"{folder}/") as model:
        assert model.config.name == "model"
        assert model.generate("the cat", streaming=False) == tiny.generate("the cat", streaming=False)


@pytest.mark.parametrize(
    ("status", "code", "message"), [(403, "GatedRepo", "is gated"), (404, "RepoNotFound", "Check the spelling")]
)
def test_the_hubs_refusals_are_explained(tmp_path, status, code, message):
    with serve(lambda path: (status, {"X-Error-Code": code}, b"{}")) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": ""}
        env["NANO_HOME"] = str(tmp_path)  # Other tests leave a bundle of this name.
        result = python("-m", "nano.completion", "--model", "owner/model", env=env | {"HUGGINGFACE_TOKEN": "hf_secret"})
    assert message in error_of(result)
    assert "hf_secret" not in result.stderr
    assert any(headers["Authorization"] == "Bearer hf_secret" for _, headers in hub.requests)
