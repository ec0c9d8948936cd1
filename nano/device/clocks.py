"""Reads the clocks of the GPU, the memory and the CPU, which a Jetson lowers whenever it is not fully loaded."""

from dataclasses import dataclass

from nano.device.board import find_files, system_number

ADVICE = "Clocks fall when idle, which slows short bursts of work. To hold them at their highest: sudo jetson_clocks"

_ORIN_GPU = "sys/class/devfreq/17000000.gpu"
_THOR_GPU = "sys/class/devfreq/gpu-gpc-0"
_MEMORY = "sys/class/devfreq/bwmgr"
_MEMORY_FOR_ROOT = "sys/kernel/debug/bpmp/debug/clk/emc"
"""Where JetPack 6 has the memory controller's clock."""
_DEVFREQ_FILES = ("min_freq", "cur_freq", "max_freq")
_CPUFREQ_FILES = ("scaling_min_freq", "scaling_cur_freq", "scaling_max_freq")


@dataclass(frozen=True)
class Clock:
    """A clock's frequency, with the range in which its governor may move it."""

    min_mhz: int
    current_mhz: int
    max_mhz: int

    def __str__(self) -> str:
        return f"{self.current_mhz} MHz ({self.min_mhz} to {self.max_mhz})"


def _read(folder: str, files: tuple[str, str, str], units_per_mhz: int = 10**6) -> Clock | None:
    numbers = (system_number(f"{folder}/{name}") for name in files)
    megahertz = [round(number / units_per_mhz) for number in numbers if number is not None]
    return Clock(*megahertz) if len(megahertz) == len(files) else None


def _memory_clock() -> Clock | None:
    is_locked = system_number(f"{_MEMORY_FOR_ROOT}/mrq_rate_locked")
    files = ("rate", "rate", "rate") if is_locked else ("min_rate", "rate", "max_rate")
    return _read(_MEMORY, _DEVFREQ_FILES) or _read(_MEMORY_FOR_ROOT, files)


def _cpu_clock() -> Clock | None:
    """Returns the range of all the clusters of cores, with the frequency of the one that is fastest now."""
    folders = find_files("sys/devices/system/cpu/cpufreq/policy*")
    clusters = [clock for folder in folders if (clock := _read(folder, _CPUFREQ_FILES, units_per_mhz=1000))]
    if not clusters:
        return None
    return Clock(
        min_mhz=min(cluster.min_mhz for cluster in clusters),
        current_mhz=max(cluster.current_mhz for cluster in clusters),
        max_mhz=max(cluster.max_mhz for cluster in clusters),
    )


def read_clocks() -> dict[str, Clock]:
    """Returns those of the clocks "gpu", "memory" and "cpu" that this user can read."""
    clocks = {
        "gpu": _read(_ORIN_GPU, _DEVFREQ_FILES) or _read(_THOR_GPU, _DEVFREQ_FILES),
        "memory": _memory_clock(),
        "cpu": _cpu_clock(),
    }
    return {name: clock for name, clock in clocks.items() if clock}


def can_fall(clocks: dict[str, Clock]) -> bool:
    """Returns whether a governor may lower the GPU's or the CPU's clock.

    The memory's is left out, because jetson_clocks can hold it without narrowing the range that it reports.
    """
    return any(clock.min_mhz < clock.max_mhz for name, clock in clocks.items() if name != "memory")


def describe(clocks: dict[str, Clock]) -> str:
    return "Clocks: " + ", ".join(f"{name} {clock}" for name, clock in clocks.items())
