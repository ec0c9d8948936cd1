"""Finds out how much memory this process uses, and how much more it may have."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from nano.device.board import system_text
from nano.errors import InputError

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _field(path: str, key: str) -> int:
    """Returns a value in bytes from a file of `name value` lines, such as /proc/meminfo, or 0 if it is not there."""
    found = re.search(rf"^{key}:?\s+(\d+)( kB)?", system_text(path), re.MULTILINE)
    if not found:
        return 0
    unit = 1024 if found[2] else 1
    return int(found[1]) * unit


def resident_bytes() -> int:
    return _field("proc/self/status", "VmRSS")


def mapped_file_bytes() -> int:
    """Returns the part of the resident memory that is files: libraries, and weights on the CPU."""
    return _field("proc/self/status", "RssFile")


def peak_resident_bytes() -> int:
    return _field("proc/self/status", "VmHWM")


def return_freed_heap() -> None:
    """Returns freed heap memory to the system. glibc would keep what a closed model freed, which counts as in use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def return_large_blocks_at_once() -> None:
    """Has glibc give a large block back to the system when it is freed.

    By default it keeps blocks of up to 32 MB in each thread's own heap, so that the peaks of all threads add up.
    """
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 1_000_000)
        set_option(_M_TRIM_THRESHOLD, 4_000_000)
        set_option(_M_ARENA_MAX, 2)


def total_bytes() -> int:
    return _field("proc/meminfo", "MemTotal")


def available_bytes() -> int:
    """Returns how much memory could be taken without swapping. That includes the page cache."""
    return _field("proc/meminfo", "MemAvailable")


def cgroup_folders(controller: str) -> Iterator[str]:
    """Yields the folders of this process's cgroup and of all above it, since a limit on any of them applies.

    In cgroup v1 each controller has a tree of its own. In v2 there is one tree, whose line names no controller.
    """
    for line in system_text("proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            tree = controller if controllers else "."
            for folder in (PurePosixPath(path), *PurePosixPath(path).parents):
                yield f"sys/fs/cgroup/{tree}{folder}"


def cgroup_available_bytes() -> int | None:
    """Returns the memory available under the tightest limit of a container or service, or None if there is no limit."""
    rooms = []
    for folder in cgroup_folders("memory"):
        used = system_text(f"{folder}/memory.current", f"{folder}/memory.usage_in_bytes")
        stat = f"{folder}/memory.stat"
        reclaimable = sum(_field(stat, f"total_{key}") or _field(stat, key) for key in ("active_file", "inactive_file"))
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limit = system_text(f"{folder}/{name}")
            if limit.isdigit() and int(limit) < 2**60:  # cgroup v1 writes a huge number for no limit.
                rooms.append(int(limit) - int(used or 0) + reclaimable)
    return min(rooms, default=None)


def parse_size(size: object, name: str = "memory_limit") -> int:
    """Returns a size in bytes, from a number or from text such as 2GB, 1.5 GiB or 800m.

    Less than 1 MB is refused. Without a unit, that is taken for a number whose unit was left out.
    """
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([kmgt]i?)?b?", str(size).strip().lower())
    count = float(match[1]) * _UNITS[match[2] or ""] if match else 0
    if count < 1e6 and match and match[0].endswith(tuple("bkmgti")):
        raise InputError(f"{name} must be at least 1MB, not {size!r}.")
    if count < 1e6:
        raise InputError(f"{name} must be a size with a unit, such as 2GB or 800MB, not {size!r}.")
    return int(count)


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"
