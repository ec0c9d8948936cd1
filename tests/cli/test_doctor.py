import json
import sys
import tempfile
from pathlib import Path

import pytest

from nano.cli import main
from nano.cli.checks import optional_parts
from tests.support.commands import python

ORIN = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64, DATE: x\n# more",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\nx\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >\n",
    "var/lib/nvpmodel/status": "pmode:0000",
    "proc/meminfo": "MemTotal: 7800000 kB\nMemAvailable: 600000 kB",
    "dev/video0": "",
    "sys/class/video4linux/video0/name": "USB Camera\n",
}


@pytest.fixture
def doctor(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # where the stand-in GPU looks for cubins
    monkeypatch.setattr("nano.cli._set_up_output", lambda level: None)

    def run():
        status = main(["doctor", "--json"])
        report = json.loads(capsys.readouterr().out)
        assert status == (not report["ok"])
        assert all(check["fix"] for check in report["checks"].values() if check["status"] != "ok")
        return report["checks"]

    return run


def test_this_machine():
    result = python("-m", "nano", "doctor")
    assert result.returncode == 0 and "A small model matches numpy" in result.stdout


def test_an_orin(doctor, system, emulated_gpu):
    system(ORIN)
    checks = doctor()
    assert (
        checks["board"]["summary"] == "NVIDIA Jetson Orin Nano Developer Kit, JetPack 6.2 (L4T 36.4.3), power mode 15W"
    )
    assert "nvpmodel -m 2" in checks["board"]["fix"]
    assert checks["cuda"]["details"]["version"] == "12.6" and "sm_87" in checks["kernels"]["details"]["ran"]
    assert checks["memory"]["status"] == "warning" and "drop_caches" in checks["memory"]["fix"]
    assert checks["cameras"]["details"]["v4l2"] == {"/dev/video0": "USB Camera"}


def test_a_gpu_that_computes_wrongly(doctor, emulated_gpu):
    emulated_gpu.plant = lambda source: source.replace("__syncthreads();", "")
    kernels = doctor()["kernels"]
    assert kernels["status"] == "problem" and "failed the self-test" in kernels["summary"]


def test_an_old_jetson_in_a_container_without_its_gpu_or_a_compiler(doctor, system, monkeypatch):
    system({"tmp/nv_jetson_model": "Jetson AGX Xavier", "etc/nv_tegra_release": "# R35 (release), REVISION: 4.1, GCID"})
    monkeypatch.setenv("CC", "no-such-cc")
    checks = doctor()
    assert "JetPack 5.x" in checks["board"]["summary"] and checks["board"]["status"] == "problem"
    assert "--runtime nvidia" in checks["cuda"]["fix"] and "apt install gcc" in checks["compilers"]["fix"]
    assert checks["kernels"]["details"]["ran"] == []


def test_a_bundle_stands_in_for_a_compiler(tiny):
    result = python("-m", "nano", "doctor", "--model", tiny.backend.folder, "--json", env={"CC": "no-such-cc"})
    assert json.loads(result.stdout)["checks"]["kernels"]["details"]["ran"] == [tiny.config.target]


def test_the_original_nanollm_beside_ours(tmp_path, monkeypatch):
    assert optional_parts(None).status == "ok"
    (original := tmp_path / "nano_llm").mkdir()
    for name in ("__init__.py", "nano_llm.py"):
        (original / name).touch()
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2] / "compat"), *sys.path, str(tmp_path)])
    monkeypatch.delitem(sys.modules, "nano_llm", raising=False)
    assert optional_parts(None).status == "warning"
    monkeypatch.syspath_prepend(tmp_path)
    finding = optional_parts(None)
    assert finding.status == "problem" and str(original) in finding.summary and "PYTHONPATH" in finding.fix
