from pathlib import Path

import pytest

from nano.builder.generated import llama_config, write_generated_bundle
from nano.cli import main
from nano.device import energy
from nano.runtime import peak_rates
from nano.weights.bundle import Bundle

MONITOR = "sys/bus/i2c/devices/1-0040/hwmon/hwmon1"


@pytest.mark.parametrize(
    ("rails", "watts"),
    [(["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"], 5), (["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"], 30)],
)
def test_a_jetsons_report(system, tiny_folder, capsys, monkeypatch, rails, watts):
    real = {name: Path("/", name).read_text() for name in ("proc/cpuinfo", "proc/meminfo")}
    system(real | {"proc/device-tree/model": "NVIDIA Jetson Orin", f"{MONITOR}/name": "ina3221"})
    for number, name in enumerate(rails, 1):
        files = {f"in{number}_label": name, f"in{number}_input": "5000", f"curr{number}_input": f"{number}000"}
        system({f"{MONITOR}/{file}": text for file, text in files.items()})
    monkeypatch.setattr(energy, "LEAST_SECONDS", 0.3)
    assert not main(["bench", "--model", str(tiny_folder), "--runs", "1", "--device", "cpu"])
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in capsys.readouterr().out.splitlines()]
    report = dict(rows[2:])
    assert (report["board"], float(report["decode watts"])) == ("NVIDIA Jetson Orin", watts)
    assert float(report["decode joules per token"]) > 0
    assert {"decode share of bandwidth", "prefill share of peak", "peak memory mb"} <= report.keys()


def test_the_work_of_a_token_follows_from_the_models_sizes(smollm):
    bundle, layers, head = Bundle(smollm.backend.folder), 30 * 576 * (2 * 576 + 2 * 192 + 3 * 1536), 49152 * 576
    assert peak_rates.products_per_token(bundle) == layers
    assert peak_rates.bytes_per_token(bundle) == layers * 4.5 / 8 + head * 8.5 / 8 + 61 * 576 * 4


def test_only_the_chosen_experts_count_as_a_tokens_work(tmp_path):
    dense = llama_config(64, 2, 2, 2, 2 * 96, 256) | {"model_type": "mistral"}
    mixture = dense | {"model_type": "mixtral", "intermediate_size": 96, "num_local_experts": 32}
    write_generated_bundle(tmp_path / "dense", dense, "q4")
    write_generated_bundle(tmp_path / "mixture", mixture, "q4")
    routers = 2 * 32 * 64
    for work, more in ((peak_rates.products_per_token, routers), (peak_rates.bytes_per_token, 2 * routers)):
        assert work(Bundle(tmp_path / "mixture")) == work(Bundle(tmp_path / "dense")) + more
