"""What the memory plan must know of a GPU that shares the system's memory, as a Jetson's does.

The driver keeps freed pages in a pool, from which it serves the next allocation of any process. The system takes them
back when it runs short, but does not count them as available, and no file that a user can read gives their number.
"""

import re
from contextlib import ExitStack, suppress
from ctypes import c_size_t, c_uint64

from nano.device import memory
from nano.device.board import system_number, system_text
from nano.device.cuda import Gpu
from nano.device.reclaim import takeable_bytes
from nano.errors import DeviceError

_PIECE = 32 << 20
_MOST_FROM_SYSTEM = 3 * _PIECE
"""The fall in available memory that shows the pool to be empty. It is well above that figure's own noise."""
_NOT_THE_DRIVERS = ("anon", "file", "slab", "sock", "kernel_stack", "pagetables")


def measure_pool(gpu: Gpu, enough: int) -> int:
    """Returns how many bytes the driver's pool holds at least. It stops counting once it has found `enough`.

    It allocates piece by piece, and counts what does not come out of the available memory. So it takes only a few
    pieces from the system, however large the shortage is, and none if the system cannot spare one.
    """
    available = memory.available_bytes()
    allocated = 0
    pooled = 0
    with suppress(DeviceError), ExitStack() as pieces:
        driver = gpu.enter()
        while pooled < enough and allocated - pooled < _MOST_FROM_SYSTEM and takeable_bytes() >= _PIECE:
            piece = driver.get(c_uint64, "cuMemAlloc_v2", c_size_t(_PIECE))
            pieces.callback(driver.call, "cuMemFree_v2", piece)
            allocated += _PIECE
            pooled = allocated - (available - memory.available_bytes())
    return max(pooled, 0)


def charged_bytes() -> int:
    """Returns the memory that drivers have charged to this process's cgroup.

    Newer releases of the GPU's driver charge its memory, even while it lies in the pool. Older ones charge none.
    """
    for folder in memory.cgroup_folders("memory"):
        if (in_version_1 := system_number(f"{folder}/memory.kmem.usage_in_bytes")) is not None:
            return in_version_1
        if (used := system_number(f"{folder}/memory.current")) is not None:
            counts = dict(re.findall(r"^(\w+) (\d+)$", system_text(f"{folder}/memory.stat"), re.MULTILINE))
            return max(used - sum(int(counts.get(name, 0)) for name in _NOT_THE_DRIVERS), 0)
    return 0
