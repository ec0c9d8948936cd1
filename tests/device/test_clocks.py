"""The clocks and Thor's power, from files with the names and units that the boards have."""

import json
from pathlib import Path

import pytest

from nano.cli import checks, main
from nano.device import energy
from nano.device.sensors import Sensors

DEVFREQ = ("min_freq", "cur_freq", "max_freq")
CPUFREQ = ("scaling_min_freq", "scaling_cur_freq", "scaling_max_freq")
EMC = "sys/kernel/debug/bpmp/debug/clk/emc"
POLICY = "sys/devices/system/cpu/cpufreq/policy"


def files(folder, names, *values):
    return {f"{folder}/{name}": f"{value}\n" for name, value in zip(names, values, strict=True)}


ORIN = {
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano",
    **files("sys/class/devfreq/17000000.gpu", DEVFREQ, 306000000, 408000000, 1020000000),
    **files("sys/class/devfreq/15340000.vic", DEVFREQ, 1, 2, 3),
    **files(f"{POLICY}0", CPUFREQ, 729600, 729600, 1728000),
    **files(f"{POLICY}4", CPUFREQ, 729600, 1344000, 1728000),
}
THOR = {
    "proc/device-tree/model": "NVIDIA Jetson AGX Thor",
    **files("sys/class/devfreq/gpu-gpc-0", DEVFREQ, 315000000, 0, 1575000000),
    **files("sys/class/devfreq/gpu-nvd-0", DEVFREQ, 315000000, 0, 1692000000),
    **files("sys/class/devfreq/bwmgr", DEVFREQ, 665600000, 2750000000, 4266000000),
    **files(f"{POLICY}0", CPUFREQ, 972000, 972000, 2601000),
    **files("sys/bus/i2c/devices/2-0040/hwmon/hwmon4", ("name", "in1_label"), "ina3221", "VDD_GPU"),
    **files("sys/bus/i2c/devices/2-0040/hwmon/hwmon4", ("in1_input", "curr1_input"), 20000, 100),
    **files("sys/bus/i2c/devices/2-0044/hwmon/hwmon5", ("name", "power1_input"), "ina238", 17250000),
}


def test_the_doctor_gives_an_orins_clocks_and_advises_jetson_clocks(system):
    system(ORIN)
    finding = checks.board(None)
    assert finding.summary.endswith("Clocks: gpu 408 MHz (306 to 1020), cpu 1344 MHz (730 to 1728)")
    assert finding.status == "ok" and "sudo jetson_clocks" in finding.fix


def test_clocks_that_are_held_get_no_advice_and_root_sees_the_memorys(system):
    system(ORIN | files("sys/class/devfreq/17000000.gpu", DEVFREQ, *[1020000000] * 3))
    for policy in (0, 4):
        system(files(f"{POLICY}{policy}", CPUFREQ, *[1728000] * 3))
    system(files(EMC, ("min_rate", "rate", "max_rate", "mrq_rate_locked"), 204000000, 2133000000, 3199000000, 0))
    finding = checks.board(None)
    assert finding.fix is None
    assert finding.details["clocks"]["memory"] == {"min_mhz": 204, "current_mhz": 2133, "max_mhz": 3199}
    system({f"{EMC}/mrq_rate_locked": "1"})
    assert "memory 2133 MHz (2133 to 2133)" in checks.board(None).summary


def test_a_clock_that_cannot_be_read_is_left_out(system):
    system(ORIN | {"sys/class/devfreq/17000000.gpu/cur_freq": "", f"{POLICY}4/scaling_cur_freq": "<unknown>"})
    assert checks.board(None).summary.endswith("Clocks: cpu 730 MHz (730 to 1728)")


def test_bench_on_a_thor_has_its_total_power_and_its_clocks(system, tiny_folder, capsys, monkeypatch):
    system(THOR | {name: Path("/", name).read_text() for name in ("proc/cpuinfo", "proc/meminfo")})
    assert Sensors().power() == {"VDD_GPU": 2, "VIN": 17.25}
    monkeypatch.setattr(energy, "LEAST_SECONDS", 0.3)
    assert not main(["bench", "--model", str(tiny_folder), "--runs", "1", "--device", "cpu", "--json"])
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert report["decode_watts"] == pytest.approx(17.25)
    assert [report[f"gpu_clock_{name}_mhz"] for name in ("min", "current", "max")] == [315, 0, 1575]
    assert (report["memory_clock_current_mhz"], report["cpu_clock_max_mhz"]) == (2750, 2601)
    assert "sudo jetson_clocks" in printed.err
