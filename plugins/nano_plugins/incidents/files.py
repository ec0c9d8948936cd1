"""The snapshots and clips of incidents. A file's name always comes from its incident's id."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nano.disk_room import size_on_disk
from nano.errors import InputError
from nano.files import flush_folder, flush_to_disk
from nano_plugins.incidents.record import is_id

SNAPSHOTS = "snapshots"
_WRITING = ".writing"


def size_of(paths: list[Path], on_disk_of: Path | None = None) -> int:
    """Returns the bytes that those of the files that exist take, anywhere or only on one folder's disk."""
    size = 0
    for path in paths:
        with suppress(OSError):
            status = path.lstat()
            if on_disk_of is None or status.st_dev == on_disk_of.stat().st_dev:
                size += size_on_disk(status)
    return size


class IncidentFiles:
    """Names and writes the files of one store. It may write only while the database's write lock is held."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = folder / SNAPSHOTS / _WRITING

    def snapshot(self, id: str) -> Path:
        return self._folder / SNAPSHOTS / f"{id}.jpg"

    def clip(self, id: str, clip_folder: bytes) -> Path:
        return self._folder / os.fsdecode(clip_folder) / f"{id}.mp4"

    def all_of(self, id: str, clip_folder: bytes | None) -> list[Path]:
        """Returns the files that an incident may have. An id that is not one, in an edited database, has none."""
        if not is_id(id):
            return []
        return [self.snapshot(id)] if clip_folder is None else [self.snapshot(id), self.clip(id, clip_folder)]

    def folder_of_clip(self, id: str, clip: Path) -> bytes:
        """Returns a clip's folder as it is stored: relative if it is within the store, which can then be moved."""
        if clip.name != f"{id}.mp4":
            raise InputError(f"The clip of the incident {id} must be named {id}.mp4, not {clip.name}.")
        folder = clip.parent.absolute()
        if folder.is_relative_to(self._folder) and ".." not in folder.relative_to(self._folder).parts:
            folder = folder.relative_to(self._folder)
        return os.fsencode(folder)

    def write_snapshot(self, id: str, jpeg: bytes) -> None:
        """Writes or replaces a snapshot atomically. A note stays until `sweep`, in case no commit follows."""
        self._writing.mkdir(parents=True, exist_ok=True)
        (self._writing / id).touch()
        partial = self._writing / f"{id}.partial"
        try:
            partial.write_bytes(jpeg)
            flush_to_disk(partial)
            partial.replace(self.snapshot(id))
        finally:
            partial.unlink(missing_ok=True)
        flush_folder(self._writing.parent)

    def sweep(self, is_stored: Callable[[str], bool]) -> None:
        """Deletes what a write that failed or was killed has left behind."""
        for path in self._writing.glob("*"):
            if is_id(path.stem):
                if not is_stored(path.stem):
                    self.snapshot(path.stem).unlink(missing_ok=True)
                path.unlink()
