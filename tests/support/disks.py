"""A real disk that is small enough to fill."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest


class Disk:
    """A tmpfs of the test's own."""

    def __init__(self, path, options):
        self.path = path
        self._options = options

    def mount(self):
        mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", self._options, "none", self.path], capture_output=True)
        if mounted.returncode:
            pytest.skip("needs the right to mount a tmpfs: run as root")

    def unmount(self):
        subprocess.run(["umount", "-l", self.path], capture_output=True)

    def remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.path], check=True)

    def fill(self, what="blocks"):
        """Leaves no "blocks" or no "inodes" free, or makes the disk "read-only"."""
        assert os.path.ismount(self.path)
        if what == "read-only":
            return self.remount("ro")
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            while what == "blocks":
                file.write(bytes(4096))
        with suppress(OSError):
            for number in range(os.statvfs(self.path).f_ffree if what == "inodes" else 0):
                (self.path / f"filler-{number}").touch()

    def free(self):
        self.remount("rw")
        for path in self.path.glob("filler*"):
            path.unlink()


@contextmanager
def small_disk(path, size="2m", inodes=600):
    path.mkdir()
    disk = Disk(path, f"size={size},nr_inodes={inodes}")
    disk.mount()
    try:
        yield disk
    finally:
        disk.unmount()
