"""Turns page cache into free memory, without privileges. A Jetson's GPU driver may fail rather than wait for that."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

from nano.device import memory

DROP_CACHES = "sudo sysctl vm.drop_caches=3"
"""The command that empties both the page cache and the GPU driver's pool."""
_NEVER_TAKEN = 100_000_000


def takeable_bytes() -> int:
    """Returns the memory that the process can take for a moment, with no risk of waking the OOM killer."""
    rooms = (memory.available_bytes(), memory.cgroup_available_bytes())
    return min(room for room in rooms if room is not None) - _NEVER_TAKEN


def _touch(size: int) -> None:
    with suppress(OSError):  # such as under a limit on the address space
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def reclaim(size: int) -> None:
    """Takes up to `size` bytes and gives them back, which makes the system drop page cache until that many are free."""
    size = min(size, takeable_bytes())
    if size > 0:
        _touch(size)


def drop_from_page_cache(path: Path) -> None:
    """Drops a file, or the files at the top of a folder, from the page cache. Pages that are mapped stay."""
    for file in [path, *path.glob("*")]:
        with suppress(OSError):  # This is only advice to the system, and not every file system takes it.
            if file.is_file():
                with file.open("rb") as opened:
                    os.fdatasync(opened.fileno())  # The pages of a fresh download can go only once they are written.
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
