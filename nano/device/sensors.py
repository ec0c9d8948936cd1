"""Reads load, temperature and power, from files that need no privileges. What a machine lacks is left out."""

import ctypes
import math
import time
from collections.abc import Callable
from typing import Any

from nano.device import board, memory
from nano.device.board import find_files, system_number, system_text

NVML_LIBRARY = "libnvidia-ml.so.1"
_ORIN_GPU_LOAD = ("sys/devices/platform/gpu.0/load", "sys/class/devfreq/17000000.gpu/device/load")
_COLDEST = -100
"""Readings at or below this many degrees are dropped, since a zone that is switched off reads -256."""


def _zones() -> dict[str, str]:
    """Returns the temperature file of each thermal zone, by the zone's name."""
    folders = find_files("sys/class/thermal/thermal_zone*")
    return {system_text(f"{folder}/type").removesuffix("-thermal"): f"{folder}/temp" for folder in folders}


def _rails() -> dict[str, list[str]]:
    """Returns, by each power rail's name, the files whose numbers multiply to its microwatts."""
    rails = {}
    for folder in find_files("sys/bus/i2c/devices/*/hwmon/hwmon*"):
        monitor = system_text(f"{folder}/name")
        if monitor == "ina3221":
            for channel in (1, 2, 3):  # The higher channels are shunt voltages and their sum.
                label = system_text(f"{folder}/in{channel}_label")
                if label not in ("", "NC"):  # NC is "not connected".
                    rails[label] = [f"{folder}/in{channel}_input", f"{folder}/curr{channel}_input"]  # mV and mA
        elif monitor == "ina238":  # It measures the supply of Thor's carrier board, which tegrastats calls VIN.
            rails.setdefault("VIN", [f"{folder}/power1_input"])
    return rails


def _orin_gpu_load() -> float | None:
    per_mille = system_number(*_ORIN_GPU_LOAD)
    return None if per_mille is None else per_mille / 10


def _gpu_meter() -> Callable[[], float | None]:
    """Returns a function that reads the GPU's load in percent: from a file on Orin, and from NVML elsewhere."""
    if any((board.ROOT / path).exists() for path in _ORIN_GPU_LOAD):
        return _orin_gpu_load
    gpu = ctypes.c_void_p()
    rates = (ctypes.c_uint * 2)()  # nvmlUtilization_t: the load of the GPU, and then that of its memory
    try:
        nvml = ctypes.CDLL(NVML_LIBRARY)
        # NVML's functions return 0 for success.
        if nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu)) == 0:
            return lambda: rates[0] if nvml.nvmlDeviceGetUtilizationRates(gpu, rates) == 0 else None
    except (OSError, AttributeError):
        pass
    return lambda: None


class Sensors:
    """The machine's sensors. They are found once, and read at each call."""

    def __init__(self) -> None:
        self._zones = _zones()
        self._rails = _rails()
        self._gpu_load = _gpu_meter()
        self._busy_ticks = 0
        self._total_ticks = 0

    def _cpu_load(self) -> float:
        """Returns the load of all cores since the last sample, in percent."""
        ticks = [int(field) for field in system_text("proc/stat").split()[1:9]]
        total = sum(ticks)
        busy = total - sum(ticks[3:5])  # Those two are idle and iowait.
        percent = 100 * (busy - self._busy_ticks) / max(total - self._total_ticks, 1)
        self._busy_ticks = busy
        self._total_ticks = total
        return round(min(max(percent, 0), 100), 1)

    def temperatures(self) -> dict[str, float]:
        """Returns each thermal zone's temperature, in degrees Celsius."""
        degrees = {}
        for name, path in self._zones.items():
            millidegrees = system_number(path)
            if millidegrees is not None and millidegrees / 1000 > _COLDEST:
                degrees[name] = millidegrees / 1000
        return degrees

    def power(self) -> dict[str, float]:
        """Returns each rail's power, in watts."""
        watts = {}
        for name, paths in self._rails.items():
            factors = [number for number in map(system_number, paths) if number is not None]
            if len(factors) == len(paths):
                watts[name] = math.prod(factors) / 1e6
        return watts

    def sample(self) -> dict[str, Any]:
        """Returns the time, memory use and CPU load, with whichever other readings the machine has."""
        total = memory.total_bytes()
        use = {"total": total, "used": total - memory.available_bytes(), "process": memory.resident_bytes()}
        optional = {"gpu": self._gpu_load(), "temperatures": self.temperatures(), "power": self.power()}
        present = {name: value for name, value in optional.items() if value not in (None, {})}
        return {"time": time.time(), "memory": use, "cpu": self._cpu_load(), **present}
