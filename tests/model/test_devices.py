"""The choice of device is never silent."""

import pytest

from nano import NanoError, NanoLLM
from nano.builder import nvrtc
from tests.support.commands import error_of, python


def test_without_a_gpu_auto_says_why_and_cuda_fails(tiny, tiny_folder):
    command = ["-m", "nano", "chat", "--model", tiny_folder]
    assert "Running on the CPU, because" in python(*command).stderr
    assert "The GPU cannot be used" in error_of(python(*command, "--device", "CUDA"))
    assert tiny.config.device == "cpu" and "CUDA" in tiny.config.device_reason


def test_a_jetson_that_has_lost_its_gpu_gets_a_warning(tiny, tiny_folder, monkeypatch, caplog):
    monkeypatch.setattr("nano.model.loaders.placement.find_board", lambda: "an Orin")
    NanoLLM(tiny_folder).close()
    assert [record.levelname for record in caplog.records if "Running on the CPU" in record.message] == ["WARNING"]


def test_auto_takes_the_gpu_and_cpu_leaves_it_alone(emulated_gpu, tiny_folder, caplog):
    with caplog.at_level("INFO", "nano"), NanoLLM(tiny_folder) as model:
        assert model.config.device == "cuda" and "Emulated GPU (sm_87, CUDA 12.6), because" in caplog.text
    with NanoLLM(tiny_folder, device="cpu") as model:
        assert model.config.device == "cpu" and emulated_gpu.state.allocated == 0


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [("capability", 72, "needs sm_80"), ("version", 11040, "JetPack 6"), ("capability", 90, r"NVRTC.*\[cuda\]")],
)
def test_a_gpu_that_cannot_be_used(tiny, tiny_folder, emulated_gpu, monkeypatch, caplog, setting, value, reason):
    monkeypatch.setattr(nvrtc, "installed", list)
    setattr(emulated_gpu.state, setting, value)
    with pytest.raises(NanoError, match=reason):
        NanoLLM(tiny_folder, device="cuda")
    with NanoLLM(tiny_folder) as model:
        assert model.config.device == "cpu"
        assert f"Running on the CPU, because {model.config.device_reason}" in caplog.text
