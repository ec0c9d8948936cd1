"""Finds out which kernels the CPU can run, and on how many threads."""

import ctypes
import math
import os
import platform
import re

from nano.device.board import system_text
from nano.device.memory import cgroup_folders
from nano.errors import NanoError, choose

_X86_V3 = {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"}
_X86_V4 = _X86_V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_ARM_V8_2 = {"asimddp", "asimdhp", "atomics"}
_AT_HWCAP = 16
_AT_HWCAP2 = 26
# Where Linux reports each Arm feature: the entry of the auxiliary vector, and the bit in it.
_ARM_BITS = {
    "atomics": (_AT_HWCAP, 8),
    "asimdhp": (_AT_HWCAP, 10),
    "asimddp": (_AT_HWCAP, 20),
    "i8mm": (_AT_HWCAP2, 13),
}
_ARM_PARTS = {"0xd42": "Cortex-A78AE", "0xd83": "Neoverse-V3AE"}

# The targets of each CPU architecture, fastest first, with the features that each needs.
CPU_TARGETS: dict[str, dict[str, set[str]]] = {
    "x86_64": {
        "x86-avx512": _X86_V4 | {"avx512_vnni"},
        "x86-avxvnni": _X86_V3 | {"avx_vnni"},
        "x86-avx2": _X86_V3,
        "x86-portable": set(),
    },
    "aarch64": {"arm-i8mm": _ARM_V8_2 | {"i8mm"}, "arm-dotprod": _ARM_V8_2, "arm-portable": set()},
}


def _cpuinfo(key: str) -> str:
    found = re.search(rf"^{key}\s*: (.*)", system_text("proc/cpuinfo"), re.MULTILINE)
    return found[1] if found else ""


def cpu_name() -> str:
    return _cpuinfo("model name") or _ARM_PARTS.get(_cpuinfo("CPU part"), platform.machine())


def cpu_features() -> set[str]:
    """Returns those of the CPU's features that some target needs."""
    if platform.machine() == "aarch64":
        # Unlike /proc/cpuinfo, the auxiliary vector is right under an emulator too.
        getauxval = ctypes.CDLL(None).getauxval
        return {name for name, (entry, bit) in _ARM_BITS.items() if getauxval(ctypes.c_ulong(entry)) & (1 << bit)}
    needed = set().union(*CPU_TARGETS["x86_64"].values())
    return set(_cpuinfo("flags").split()) & needed


def runnable_targets() -> list[str]:
    """Returns the CPU targets that work on this machine, fastest first."""
    if platform.system() != "Linux" or platform.machine() not in CPU_TARGETS:
        raise NanoError(f"nano runs on Linux for x86_64 and aarch64, not on {platform.system()} {platform.machine()}.")
    features = cpu_features()
    return [target for target, needs in CPU_TARGETS[platform.machine()].items() if needs <= features]


def allowed_targets() -> list[str]:
    """Returns the runnable targets, fastest first, or only the one that NANO_CPU names."""
    wanted = os.environ.get("NANO_CPU")
    return [choose("NANO_CPU for this processor", wanted, runnable_targets())] if wanted else runnable_targets()


def default_threads() -> int:
    """Returns the number of physical cores that this process may use, within any CPU quota of its cgroup."""
    # The hardware threads of one core have the same list of siblings, so that list stands for the core.
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {system_text(siblings.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)}
    counts = [len(cores)]
    for folder in cgroup_folders("cpu"):
        quota, _, period = system_text(f"{folder}/cpu.max").partition(" ")
        if quota.isdigit():
            counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)
