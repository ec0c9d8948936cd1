"""Names for what kernels are compiled for: a CPU target, a GPU such as sm_87, or a board, which has one of each."""

import re
from dataclasses import dataclass

from nano.device.cpu import CPU_TARGETS
from nano.device.cuda import OLDEST_CAPABILITY
from nano.errors import choose

KV_DTYPES = ("float16", "int8")
DEFAULT_KV_DTYPE = "float16"


@dataclass(frozen=True)
class Target:
    """What one set of kernels is compiled for: a processor or GPU, and the KV cache's dtype."""

    name: str
    cuda: int | None = None
    """The newest major release of CUDA that the GPU's driver is known to run."""
    kv_dtype: str = DEFAULT_KV_DTYPE

    @property
    def kernels(self) -> str:
        """The name of its kernels in a bundle."""
        return self.name if self.kv_dtype == DEFAULT_KV_DTYPE else f"{self.name}-{self.kv_dtype}"

    @property
    def is_gpu(self) -> bool:
        return self.name.startswith("sm_")

    @property
    def machine(self) -> str:
        """The kind of processor that a CPU target is for, as `platform.machine` names it."""
        return next(machine for machine, targets in CPU_TARGETS.items() if self.name in targets)


def has_int8_cache(kernels: str) -> bool:
    """Returns whether the kernels that have this name in a bundle are for the int8 cache."""
    return kernels.endswith("-int8")


# Orin's kernels come from CUDA 12, so that one bundle serves JetPack 6 and 7.
BOARDS = {
    "orin": [Target("sm_87", cuda=12), Target("arm-dotprod")],
    "thor": [Target("sm_110"), Target("arm-i8mm")],
}


def parse_targets(name: str) -> list[Target]:
    """Returns the targets that a name stands for. The caller handles "host", which needs a look at this machine."""
    match = re.fullmatch(r"sm_(\d+)", name.lower())
    if match and int(match[1]) >= OLDEST_CAPABILITY:
        return [Target(name.lower())]
    name = choose("target", name, ["host", "sm_80", *BOARDS, *(t for targets in CPU_TARGETS.values() for t in targets)])
    return BOARDS.get(name) or [Target(name)]
