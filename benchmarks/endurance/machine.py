"""The small machine that the server runs on: a cgroup with a memory limit, and a disk that can be filled."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nano.device.memory import cgroup_folders


def own_cgroup() -> Path:
    """Returns this process's memory cgroup. Under cgroup v2 it cannot have children with limits, so name another."""
    folders = [Path("/", folder) for folder in cgroup_folders("memory")]
    return next((folder for folder in folders if (folder / "memory.stat").exists()), Path("/sys/fs/cgroup"))


@contextmanager
def memory_cgroup(parent: Path, limit: int) -> Iterator[Path]:
    folder = parent / f"nano-endurance-{os.getpid()}"
    folder.mkdir()
    try:
        is_v2 = (folder / "memory.max").exists()
        (folder / ("memory.max" if is_v2 else "memory.limit_in_bytes")).write_text(str(limit))
        yield folder
    finally:
        folder.rmdir()


def out_of_memory_kills(cgroup: Path) -> int:
    files = [cgroup / name for name in ("memory.events", "memory.oom_control")]
    text = "".join(file.read_text() for file in files if file.exists())
    return int(re.findall(r"^oom_kill (\d+)", text, re.MULTILINE)[0])


def drop_cached_pages(folder: Path) -> None:
    """Takes a folder's files out of the page cache, so that the cgroup that reads them next is charged for them."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def small_disk(folder: Path, size: int) -> Iterator[Path]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def fill(disk: Path) -> None:
    """Takes all the room that is left on the disk, as another program would."""
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(disk).free + 4096))


def empty(disk: Path) -> None:
    (disk / "filler").unlink(missing_ok=True)
