"""A load plans its memory once, before the costly work."""

import shutil

import pytest

from nano import ClipModel, NanoError, NanoLLM
from nano.builder import process
from nano.device import memory, plan
from nano.model.loaders import base
from nano.weights.bundle import Bundle
from tests.support import checkpoints
from tests.support.architectures import tiny_gemma3_with_tower


@pytest.fixture
def events(monkeypatch):
    """Lists each memory plan, build, check of the weights and parse of a program, in order."""
    seen = []

    def record(owner, name, event, counts=lambda **options: True):
        original = getattr(owner, name)

        def recorded(*arguments, **options):
            if counts(**options):
                seen.append(event)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, recorded)

    record(base, "make_plan", "plan")
    record(process, "_run_child", "build")
    record(Bundle, "verify", "verify", lambda only=None, **options: only is None)
    record(Bundle, "program", "parse")
    return seen


@pytest.mark.parametrize(
    ("load", "write"),
    [(NanoLLM, checkpoints.tiny_vlm), (NanoLLM, tiny_gemma3_with_tower), (ClipModel, checkpoints.tiny_clip)],
)
def test_each_load_plans_once_and_first(load, write, tmp_path, empty_home, events, caplog):
    """The last two have a vision config but are calibrated on no photos, which is no reason to build them again."""
    folder = write(tmp_path / "checkpoint")
    load(folder).close()
    assert events == ["plan", "build", "parse"]
    (bundle,) = empty_home.glob("bundles/[!.]*")
    for model in (folder, bundle):
        events.clear()
        load(model).close()
        assert events == ["plan", "verify", "parse"]
        events.clear()
        with pytest.raises(NanoError, match="more than memory_limit"):
            load(model, memory_limit="10MB")
        assert events == ["plan"]
    assert "calibrated on text alone" not in caplog.text


def test_memory_that_goes_during_a_build_shortens_the_context(tiny_folder, tmp_path, empty_home, events, monkeypatch):
    folder = shutil.copytree(tiny_folder, tmp_path / "long")
    checkpoints.edit_json(folder / "config.json", max_position_embeddings=4096)
    monkeypatch.setattr(plan, "_committed", [])
    with NanoLLM(folder, quantization="q4", max_context_len=1024) as model:
        items = model.config.memory_plan
    room = items["total"] - items["rest_of_process"] + plan.LEFT_FOR_SYSTEM
    shutil.rmtree(empty_home)
    events.clear()
    monkeypatch.setattr(memory, "available_bytes", lambda: room if "build" in events else 10 * room)
    with NanoLLM(folder, quantization="q4") as model:
        assert model.config.max_length == 1024
    assert events == ["plan", "build", "plan", "parse"]
