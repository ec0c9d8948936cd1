"""Vision models are calibrated on photos, and bundles from before that keep working.

tests/data/vlm-bundle-v1 is `tiny_vlm` at `awq` as the first release wrote it, with no kernels.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from tokenizers import Tokenizer

from nano import ChatHistory, NanoError, NanoLLM
from nano.architectures.families import read_spec
from nano.builder import store
from nano.builder.observe import observe, unquantized_tower
from nano.builder.recipe import Recipe
from nano.builder.samples import BUILT_IN_PHOTOS, choose_photos, photo_samples
from nano.cli import main
from nano.device import memory, plan
from nano.errors import ModelError
from nano.media.tiling import read_tiling
from nano.weights import schemes
from nano.weights.bundle import Bundle
from nano.weights.checkpoint import Checkpoint
from nano.weights.plan import plan_tensors
from nano.weights.source import CheckpointSource, read_config
from tests.support import oracle
from tests.support.architectures import WRITERS
from tests.support.bundles import Weights
from tests.support.hub import stand_in_hub

RELEASED = Path(__file__).parents[1] / "data" / "vlm-bundle-v1"


def layer_bits(matrices):
    return {form.bits for name, form in matrices.items() if name.startswith("decoder.0.")}


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos" / "yard" / "@eaDir").mkdir(parents=True)
    Image.fromarray(skimage.data.coffee()).save(tmp_path / "photos" / "cup.JPG")
    Image.fromarray(skimage.data.brick()).save(tmp_path / "photos" / "yard" / "wall.png")
    Image.new("RGB", (8, 8)).save(tmp_path / "photos" / "yard" / "@eaDir" / "thumbnail.jpg")
    return tmp_path / "photos"


@pytest.mark.parametrize("name", ["llava, clip", "qwen3-vl"])
def test_what_calibration_sees_of_a_photo_is_what_transformers_computes(made_once, name):
    folder = made_once(name, WRITERS[name])
    spec, tokenizer = read_spec(read_config(folder)), Tokenizer.from_file(str(folder / "tokenizer.json"))
    checkpoint, tiling = Checkpoint(folder, spec.renames), read_tiling(folder, spec.vision)
    plans = {each.name: each for each in plan_tensors(spec, schemes.SCHEMES["awq"])}
    tower, photo = unquantized_tower(checkpoint, plans, spec, lambda size: None), BUILT_IN_PHOTOS / "pagoda.jpg"
    (sample,) = photo_samples([photo], tiling, tower, tokenizer, spec.decoder)
    found = observe(checkpoint, plans, spec, [sample], lambda size: None)["decoder.1.down"]

    reference, seen = oracle.load(folder, torch.float32, vision=True), []
    down = reference.model.language_model.layers[1].mlp.down_proj
    down.register_forward_pre_hook(lambda _, x: seen.append(x[0][0].numpy()))
    kind = "Qwen2VLImageProcessorPil" if name == "qwen3-vl" else "CLIPImageProcessorPil"
    pixels = getattr(oracle.transformers, kind).from_pretrained(folder)(Image.open(photo), return_tensors="pt")
    ids = torch.tensor([[key if key >= 0 else tokenizer.token_to_id(tiling.token) for key in sample.keys]])
    types = {"mm_token_type_ids": (torch.tensor([sample.keys]) < 0).int()} if name == "qwen3-vl" else {}
    reference(input_ids=ids, **pixels, **types)
    assert len(sample.embeddings) > 20 and oracle.relative_error(found.peak, np.abs(seen[0]).max(0)) < 5e-3


def test_only_a_small_decoder_beside_a_tower_keeps_8_bits(tiny_folder, tiny_vlm_folder, monkeypatch):
    assert (layer_bits(Weights(tiny_folder).matrices), layer_bits(Weights(tiny_vlm_folder).matrices)) == ({4}, {8})
    monkeypatch.setattr(schemes, "SMALL_DECODER", 1000)
    large = Weights(tiny_vlm_folder)
    assert layer_bits(large.matrices) == {4} and large.manifest.calibration_photos == 5


def test_a_folder_of_photos_takes_the_place_of_the_built_in_ones(tiny_vlm_folder, photos):
    assert [path.name for path in choose_photos(photos)] == ["cup.JPG", "wall.png"]
    own, built_in = Weights(tiny_vlm_folder, calibration=photos), Weights(tiny_vlm_folder)
    assert own.manifest.calibration_photos == 2
    assert not np.array_equal(own.values("decoder.0.mlp_norm"), built_in.values("decoder.0.mlp_norm"))
    source, recipe = CheckpointSource.parse(tiny_vlm_folder), Recipe.parse({"calibration": photos})
    before = store._fingerprint(source, recipe)
    Image.fromarray(skimage.data.grass()).save(photos / "lawn.png")
    assert store._fingerprint(source, recipe) != before


def test_calibration_that_cannot_work_is_refused(tiny_folder, tiny_vlm_folder, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    for folder, calibration, message in [
        (tiny_folder, photos, "cannot see pictures"),
        (tiny_vlm_folder, tmp_path / "empty", "holds no pictures"),
        (tiny_vlm_folder, photos / "cup.JPG", "name a folder"),
    ]:
        with pytest.raises(NanoError, match=message):
            NanoLLM(folder, calibration=calibration)
    (photos / "cut.jpg").write_bytes(b"not a picture")
    with pytest.raises(NanoError, match=r"cut\.jpg is broken"):
        NanoLLM(tiny_vlm_folder, calibration=photos)


@pytest.fixture
def released(empty_home):
    """The first release's bundle, where it kept that of the Hub's owner/vlm."""
    return shutil.copytree(RELEASED, store._place(CheckpointSource.parse("owner/vlm"), Recipe()))


def answers(model, cat):
    history = ChatHistory(model)
    history.append("user", image=cat, text="the cat?")
    return history.generate(choices=["yes", "no"]).wait().probabilities["yes"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        yield hub


def test_a_released_bundle_runs_as_it_is_without_its_checkpoint(released, tiny_vlm, cat, hub, caplog):
    with NanoLLM("owner/vlm") as cached, NanoLLM(RELEASED) as given:
        assert answers(cached, cat) == answers(given, cat) == pytest.approx(answers(tiny_vlm, cat), abs=0.15)
    assert Bundle(released).files["weights.bin"] == Bundle(RELEASED).files["weights.bin"] and not hub.downloaded
    assert "hf download owner/vlm" in caplog.text and "with nano-edge build" in caplog.text


def test_a_released_bundle_is_built_again_once_and_never_lost(released, tiny_vlm_folder, hub, monkeypatch, caplog):
    hub.repositories["owner/vlm"] = tiny_vlm_folder
    CheckpointSource.parse("owner/vlm").download(["*"])
    hub.repositories.clear()

    def fail(*arguments):
        raise ModelError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("nano.builder.child.write_weights", fail)
        NanoLLM("owner/vlm").close()
    assert layer_bits(Bundle(released).matrices) == {4} and "could not be built again: The disk" in caplog.text
    NanoLLM("owner/vlm").close()
    assert layer_bits(Bundle(released).matrices) == {8}
    monkeypatch.setattr(store, "build_bundle", fail)
    caplog.clear()
    NanoLLM("owner/vlm").close()
    assert not caplog.text


def test_bench_measures_the_shift_on_a_folder_of_pictures(tiny_vlm_folder, photos, capsys):
    def shift(quantization):
        main(
            [
                "bench",
                "--model",
                str(tiny_vlm_folder),
                "--quantization",
                quantization,
                "--quality",
                str(photos),
                "--json",
            ]
        )
        report = json.loads(capsys.readouterr().out)
        assert report["pictures"] == 2
        return report["mean_p_yes_shift"]

    assert shift("q0f16") == 0 < shift("awq") < shift("q4")


def test_a_released_bundle_stays_if_its_replacement_would_not_fit(released, tiny_vlm_folder, hub, monkeypatch, caplog):
    monkeypatch.setattr(plan, "_committed", [])
    monkeypatch.setattr(plan, "_shares", {})
    with NanoLLM("owner/vlm", max_context_len=128) as model:
        items = model.config.memory_plan
    hub.repositories["owner/vlm"] = tiny_vlm_folder
    CheckpointSource.parse("owner/vlm").download(["*"])
    room = items["total"] - items["rest_of_process"] + plan.LEFT_FOR_SYSTEM
    monkeypatch.setattr(memory, "available_bytes", lambda: room)
    NanoLLM("owner/vlm", max_context_len=128).close()
    assert layer_bits(Bundle(released).matrices) == {4}
    assert "could not be built again: owner/vlm needs" in caplog.text
