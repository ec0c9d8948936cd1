"""The offline kit, shrunk until the stand-in GPU can run it. Its figures mean nothing there, and are not checked."""

import tempfile

from benchmarks import gpu
from nano.runtime import peak_rates


def test_a_kit_regenerates_its_weights_and_reports(emulated_gpu, tmp_path, monkeypatch, capsys):
    tiny = (gpu.llama_config(32, 1, 2, 1, 64, 256), "q4")
    sizes = {"PROMPT_TOKENS": 4, "NEW_TOKENS": 2, "DEPTH": 4}
    for name, value in ({"CHECKED": {}, "TIMED": {"tiny": tiny}} | sizes).items():
        monkeypatch.setattr(gpu, name, value)
    monkeypatch.setattr(peak_rates, "COPY_BYTES", 4096)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gpu.write_bundles(tmp_path / "kit", ["orin"])
    assert not list(tmp_path.glob("**/weights.bin"))

    assert gpu.run_kit(tmp_path / "kit", rounds=1)
    assert "of the measured" in capsys.readouterr().out
    emulated_gpu.plant = lambda source: source.replace("__syncthreads();", "")
    assert not gpu.run_kit(tmp_path / "kit", rounds=1)
