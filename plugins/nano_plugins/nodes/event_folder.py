"""The files of an event log: numbered records and snapshots in one folder, within a quota."""

import logging
import os
import re
import threading
import weakref
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nano.disk_room import RoomMaker, size_on_disk
from nano.files import DiskError, disk_errors, make_folder, remove_partials, write_atomically

logger = logging.getLogger(__name__)

_SUFFIXES = (".jpg", ".json")
_SNAPSHOT_SHARE = 0.5
"""The most of the history that one snapshot may cost on a full disk."""

_locks: "weakref.WeakValueDictionary[Path, threading.Lock]" = weakref.WeakValueDictionary()


class Stored(NamedTuple):
    """An event on disk: its number, the bytes that its files take, and when they were written."""

    number: int
    size: int
    written: float


class EventFolder:
    """Stores events, for one thread at a time. It follows its folder when that is removed, replaced or mounted anew."""

    def __init__(self, folder: Path, quota: int) -> None:
        self.folder = folder
        self.stored: deque[Stored] = deque()
        self.numbering = _locks.setdefault(folder.absolute(), threading.Lock())
        """Hold this from `free_number` to `store`, or another log in the same folder may take the same number."""
        self._quota = quota
        self._size = 0
        self._next_number = 0
        self._identity: os.stat_result | None = None
        self._room = RoomMaker(folder, "events", self)

    def path(self, number: int, suffix: str) -> Path:
        return self.folder / f"event-{number:012}{suffix}"

    def _measure(self, number: int) -> Stored:
        files = []
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                files.append(self.path(number, suffix).stat())
        size = sum(max(size_on_disk(status), 1) for status in files)
        return Stored(number, size, max((status.st_mtime for status in files), default=0))

    def _is_as_left(self) -> bool:
        if not (self._identity and self.folder.is_dir() and os.path.samestat(self.folder.stat(), self._identity)):
            return False
        return not self.stored or self._measure(self.stored[-1].number).size > 0

    def refresh(self) -> None:
        """Makes the folder and reads it, unless it is as it was left."""
        with disk_errors(f"keep events in {self.folder}"):
            if self._is_as_left():
                return
            make_folder(self.folder)
            remove_partials(self.folder)
            names = (re.fullmatch(r"event-([0-9]{12})\.(json|jpg)", path.name) for path in self.folder.iterdir())
            self.stored = deque(map(self._measure, sorted({int(name[1]) for name in names if name})))
            if self._identity:
                logger.warning("%s was removed or changed. It now has %d events.", self.folder, len(self.stored))
            self._identity = self.folder.stat()
        self._size = sum(event.size for event in self.stored)
        if self.stored:
            self._next_number = max(self._next_number, self.stored[-1].number + 1)

    def deletable_bytes(self) -> int:
        return self._size

    def delete_oldest(self) -> int | None:
        if not self.stored:
            return None
        oldest = self.stored.popleft()
        self._size -= oldest.size
        size = self._measure(oldest.number).size
        for suffix in reversed(_SUFFIXES):  # The record goes first, so that none outlasts its snapshot.
            self.path(oldest.number, suffix).unlink(missing_ok=True)
        return size

    def free_number(self) -> int:
        """Returns the number for the next event."""
        self.refresh()
        with disk_errors(f"keep events in {self.folder}"):
            while self._measure(self._next_number).size:  # Another process writes here too.
                self._next_number += 1
        return self._next_number

    def _write(self, number: int, record: bytes, jpeg: bytes | None) -> None:
        try:
            if jpeg:
                write_atomically(self.path(number, ".jpg"), jpeg)
            write_atomically(self.path(number, ".json"), record)
        except DiskError as error:
            with suppress(OSError):
                self.path(number, ".jpg").unlink()
            # The message does not name the file, so that it stays the same for as long as the trouble lasts.
            raise DiskError(f"Cannot write to {self.folder}: {os.strerror(error.code or 0)}.", error.code) from None

    def store(self, number: int, record: bytes, jpeg: bytes | None) -> None:
        """Stores an event whole, or else raises DiskError and leaves nothing of it."""
        size = len(record) + len(jpeg or b"")
        self._room.write(size, partial(self._write, number, record, jpeg), _SNAPSHOT_SHARE if jpeg else 1.0)
        self._next_number = number + 1
        with suppress(OSError):
            self.stored.append(self._measure(number))
            self._size += self.stored[-1].size
        while self._size > self._quota and len(self.stored) > 1:
            try:
                self.delete_oldest()
            except OSError as cause:
                logger.warning("Cannot delete %s, which is over the quota: %s.", cause.filename, cause.strerror)
