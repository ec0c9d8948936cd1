"""Measures the power that the whole Jetson module draws while something runs."""

import statistics
import threading
import time
from collections.abc import Callable

from nano.device.sensors import Sensors

LEAST_SECONDS = 3.0
_INTERVAL_SECONDS = 0.05
_INPUT_RAILS = ("VDD_IN", "VIN")
_AGX_ORIN_RAILS = ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")


def _total_watts(rails: dict[str, float]) -> float | None:
    """Returns the module's power from its input rail. AGX Orin has no such rail, so there it adds up three others."""
    if all(name in rails for name in _AGX_ORIN_RAILS):
        return sum(rails[name] for name in _AGX_ORIN_RAILS)
    return next((rails[name] for name in _INPUT_RAILS if name in rails), None)


def mean_watts(work: Callable[[], object]) -> float | None:
    """Returns the mean power while `work` runs. It repeats `work` for a few seconds, since the sensors are slow.

    On a machine with no power sensors it returns None, and does not call `work`.
    """
    sensors = Sensors()
    if _total_watts(sensors.power()) is None:
        return None
    done = threading.Event()
    readings: list[float] = []

    def watch() -> None:
        while not done.wait(_INTERVAL_SECONDS):
            watts = _total_watts(sensors.power())
            if watts is not None:
                readings.append(watts)

    watcher = threading.Thread(target=watch, name="nano-energy")
    watcher.start()
    try:
        deadline = time.monotonic() + LEAST_SECONDS
        while time.monotonic() < deadline:
            work()
    finally:
        done.set()
        watcher.join()
    return statistics.mean(readings) if readings else None
