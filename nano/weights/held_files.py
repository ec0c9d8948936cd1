"""Keeps a model's small files within reach after its bundle has been deleted."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nano.files import disk_errors
from nano.weights.source import METADATA_FILES


def _close_all(descriptors: dict[str, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


class HeldFiles:
    """Holds a folder's config and tokenizer files open, which costs no memory, for a library that reads them later."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptors: dict[str, int] = {}
        self.close = weakref.finalize(self, _close_all, self._descriptors)
        for name in METADATA_FILES:
            with suppress(OSError):
                self._descriptors[name] = os.open(folder / name, os.O_RDONLY)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Gives the folder, or if the files have gone from it, a temporary one with copies."""
        if all(os.path.exists(self._folder / name) for name in self._descriptors):
            yield self._folder
            return
        with disk_errors(f"copy the files of {self._folder}, which has been deleted"):
            copy = tempfile.TemporaryDirectory()
            for name, descriptor in self._descriptors.items():
                shutil.copyfile(f"/proc/self/fd/{descriptor}", Path(copy.name, name))
        with copy as path:
            yield Path(path)
