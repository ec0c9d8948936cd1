"""Calls the CUDA driver API through libcuda. That library comes with the GPU, so no CUDA runtime has to match it."""

import ctypes
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from nano.device.board import find_board
from nano.device.memory import available_bytes, megabytes
from nano.device.reclaim import DROP_CACHES, reclaim
from nano.errors import DeviceError

LIBRARY = "libcuda.so.1"
OLDEST_CAPABILITY = 80
OLDEST_DRIVER = 12

# Values of CUdevice_attribute.
_INTEGRATED = 18
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
# A value of CUresult.
_OUT_OF_MEMORY = 2

# These calls can block, so they release the GIL. The others keep it, since a busy thread would be slow to give it back.
_BLOCKING_CALLS = {
    "cuCtxSynchronize",
    "cuDevicePrimaryCtxRetain",
    "cuEventSynchronize",
    "cuGraphInstantiateWithFlags",
    "cuInit",
    "cuMemAlloc_v2",
    "cuMemAllocHost_v2",
    "cuMemFree_v2",
    "cuMemFreeHost",
    "cuModuleLoadData",
    "cuModuleUnload",
}
_RECLAIM_MARGINS = (64 << 20, 512 << 20)
"""The bytes beyond an allocation's size that are reclaimed before its first retry, and before its second."""


class NoDriver(DeviceError):
    """The CUDA driver is not installed, as is usual on a machine without an NVIDIA GPU."""


class OutOfMemory(DeviceError):
    """The driver has refused an allocation."""


def _still_out_of_memory() -> OutOfMemory:
    available = megabytes(available_bytes())
    message = (
        f"The GPU is out of memory, even after nano reclaimed page cache. The system has {available} available. "
        f"If that is little, close other programs. If not, run `{DROP_CACHES}`, or reboot."
    )
    board = find_board()
    if board and board.l4t == "36.4.7":
        message += " L4T 36.4.7 is known to refuse allocations, so upgrade JetPack."
    return OutOfMemory(message)


class Driver:
    """The loaded driver library. Pass it handles, addresses and sizes as ctypes values: a plain int has 32 bits."""

    def __init__(self) -> None:
        try:
            self._releasing_gil = ctypes.CDLL(LIBRARY)
            self._holding_gil = ctypes.PyDLL(LIBRARY)
        except OSError:
            raise NoDriver(f"there is no CUDA driver ({LIBRARY})") from None
        self.shares_memory = False
        """Whether the GPU's memory is the system's."""
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: Any, blocks: bool = False) -> None:
        """Calls a function of the driver, and raises a DeviceError if it fails.

        `blocks` is for a function that does not always block, but may with these arguments.
        """
        library = self._releasing_gil if blocks or name in _BLOCKING_CALLS else self._holding_gil
        status = getattr(library, name)(*arguments)
        if status == _OUT_OF_MEMORY:
            raise OutOfMemory("The GPU is out of memory. Close other programs, or lower max_context_len.")
        if status:
            reason = ctypes.c_char_p()
            self._holding_gil.cuGetErrorName(status, ctypes.byref(reason))
            raise DeviceError(f"CUDA's {name} failed with {(reason.value or b'error').decode()} ({status})")

    def get(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls a function whose first parameter receives its result, and returns that as the ctypes type `kind`."""
        result = kind()
        self.call(name, ctypes.byref(result), *arguments)
        return result

    def acquire(self, kind: Any, name: str, *arguments: Any, size: int = 0) -> Any:
        """Calls `get` for something that takes memory, of `size` bytes if that is known.

        A Jetson's driver may refuse while the page cache is full, so this reclaims some and tries again.
        """
        if not self.shares_memory:
            return self.get(kind, name, *arguments)
        for margin in _RECLAIM_MARGINS:
            with suppress(OutOfMemory):
                return self.get(kind, name, *arguments)
            reclaim(size + margin)
        with suppress(OutOfMemory):
            return self.get(kind, name, *arguments)
        raise _still_out_of_memory()


@dataclass(frozen=True)
class Gpu:
    """A GPU that nano can use, with its driver and its primary context."""

    name: str
    capability: int
    """The compute capability without its point, such as 87 for 8.7."""
    driver_version: tuple[int, int]
    integrated: bool
    """Whether it shares the system's memory, as on a Jetson."""
    driver: Driver
    context: ctypes.c_void_p

    @property
    def target(self) -> str:
        return f"sm_{self.capability}"

    def __str__(self) -> str:
        return "{} ({}, CUDA {}.{})".format(self.name, self.target, *self.driver_version)

    def enter(self) -> Driver:
        """Makes this GPU's context current on the calling thread, and returns the driver."""
        self.driver.call("cuCtxSetCurrent", self.context)
        return self.driver

    def free_bytes(self) -> int | None:
        """Returns the GPU's free memory, or None for an integrated GPU, whose figure counts the page cache as used."""
        if self.integrated:
            return None
        total = ctypes.c_size_t()
        return int(self.enter().get(ctypes.c_size_t, "cuMemGetInfo_v2", ctypes.byref(total)).value)


@cache
def find_gpu() -> Gpu:
    """Returns the first visible GPU.

    If nano cannot use one, it raises a DeviceError. The message is a clause, for callers to put after "because".
    """
    driver = Driver()
    device = driver.get(ctypes.c_int, "cuDeviceGet", 0)

    def attribute(which: int) -> int:
        return int(driver.get(ctypes.c_int, "cuDeviceGetAttribute", which, device).value)

    buffer = ctypes.create_string_buffer(256)
    driver.call("cuDeviceGetName", buffer, len(buffer), device)
    name = buffer.value.decode()
    integrated = driver.shares_memory = bool(attribute(_INTEGRATED))
    capability = 10 * attribute(_CAPABILITY_MAJOR) + attribute(_CAPABILITY_MINOR)
    # The driver gives its version as 1000 * major + 10 * minor.
    version = divmod(driver.get(ctypes.c_int, "cuDriverGetVersion").value // 10, 100)
    if capability < OLDEST_CAPABILITY:
        raise DeviceError(f"the {name} is sm_{capability}, and nano needs sm_{OLDEST_CAPABILITY} or later")
    if version[0] < OLDEST_DRIVER:
        raise DeviceError(f"the driver is for CUDA {version[0]}, and nano needs {OLDEST_DRIVER} (JetPack 6) or later")
    # The primary context is the one that torch and jetson-utils use, so the process pays for only one.
    context = driver.acquire(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", device)
    return Gpu(name, capability, version, integrated, driver, context)


def integrated_gpu_in_use() -> Gpu | None:
    """Returns the GPU if `find_gpu` has found one that shares the system's memory. It never starts the driver."""
    gpu = find_gpu() if find_gpu.cache_info().currsize else None
    return gpu if gpu and gpu.integrated else None
