"""A bundle may be deleted while its model runs, and whatever a power cut leaves of one is built again."""

import json
import shutil

import pytest

from nano import ChatHistory, NanoLLM
from nano.builder import store
from nano.weights.held_files import HeldFiles
from tests.support.disks import small_disk


def exercise(model, picture, folder):
    """Uses all that a model might read only when it is first needed."""
    chat = ChatHistory(model)
    chat.append("user", image=picture)
    replies = []
    for options in ({}, {"regex": "(the ){2}"}):
        chat.append("user", "the cat")
        replies.append("".join(chat.generate(max_new_tokens=4, **options)))
    chat.save(folder / "chat.json", cache=True)
    chat.load(folder / "chat.json")
    return replies, model.embed_text("the dog").tolist(), model.tokenizer.encode("the cat")


def test_a_model_runs_on_after_its_bundle_is_deleted(tiny_vlm, tiny_vlm_folder, cat, tmp_path, monkeypatch):
    expected = exercise(tiny_vlm, cat, tmp_path)
    bundle = shutil.copytree(tiny_vlm.backend.files.require("files"), tmp_path / "bundle")
    assert (bundle / "chat_template.jinja").exists()
    with NanoLLM.from_pretrained(bundle) as model:
        shutil.rmtree(bundle)
        assert exercise(model, cat, tmp_path) == expected


def test_held_files_outlast_their_folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/tokenizer.json").write_text("{}")
    held = HeldFiles(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    with held.folder() as folder:
        assert {path.name: json.loads(path.read_text()) for path in folder.iterdir()} == {"tokenizer.json": {}}


@pytest.fixture
def copy_into(tiny, monkeypatch):
    def copy(home):
        bundle = tiny.backend.files.require("files")
        monkeypatch.setenv("NANO_HOME", str(home))
        return shutil.copytree(bundle, home / "bundles" / bundle.name)

    return copy


@pytest.mark.parametrize("name", ["nano-bundle.json", "tokenizer.json"])
def test_a_bundle_with_a_file_of_zeros_is_built_again(tiny_folder, copy_into, tmp_path, name, caplog):
    path = copy_into(tmp_path) / name
    path.write_bytes(bytes(path.stat().st_size))
    NanoLLM.from_pretrained(tiny_folder).close()
    assert json.loads(path.read_text()) and "Building it again" in caplog.text


def test_earlier_kernels_serve_on_a_full_disk(tiny_folder, copy_into, tmp_path, monkeypatch, caplog):
    with small_disk(tmp_path / "disk", "16m") as disk:
        copy_into(disk.path)
        disk.fill("inodes")
        monkeypatch.setattr(store, "compiler_digest", lambda: "a later release")
        NanoLLM.from_pretrained(tiny_folder).close()
    assert "keeps its earlier kernels" in caplog.text
