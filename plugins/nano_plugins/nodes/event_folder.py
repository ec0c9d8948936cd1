"""The files of an event log: numbered records and snapshots in one folder, within a quota."""

import bisect
import logging
import os
import re
import threading
import weakref
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from nano.disk_room import RoomMaker, size_on_disk
from nano.errors import Busy
from nano.files import DiskError, disk_errors, make_folder, remove_partials, write_atomically

logger = logging.getLogger(__name__)

_SUFFIXES = (".jpg", ".json")
_SNAPSHOT_SHARE = 0.5
"""The most of the history that one snapshot may cost on a full disk."""
_MEASURED_AT_ONCE = 500
"""How many earlier events are measured at the start, and with each new one. A large log then delays neither."""
_DELETION_SECONDS = 5
_NAME = re.compile(r"event-([0-9]{12})\.(?:json|jpg)")

_by_number = attrgetter("number")
_locks: "weakref.WeakValueDictionary[Path, threading.Lock]" = weakref.WeakValueDictionary()


class Stored(NamedTuple):
    """An event on disk: its number, and the bytes that its files take, or 0 until they have been measured."""

    number: int
    size: int


def number_of(name: str) -> int | None:
    """Returns the number of the event to which a file belongs, or None for any other name."""
    match = _NAME.fullmatch(name)
    return int(match[1]) if match else None


class EventFolder:
    """Stores events, for one thread at a time. It follows its folder when that is removed, replaced or mounted anew.

    Any other thread may list events and delete one meanwhile.
    """

    def __init__(self, folder: Path, quota: int) -> None:
        self.folder = folder
        self.stored: list[Stored] = []
        self.numbering = _locks.setdefault(folder.absolute(), threading.Lock())
        """Hold this from `free_number` to `store`, or another log in the same folder may take the same number."""
        self._listing = threading.Lock()
        """This is held to change `stored`, and to search it from another thread. It is never held for the disk."""
        self._quota = quota
        self._size = 0
        self._unmeasured = 0
        """How many of the oldest events are not yet counted in the size."""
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
        return Stored(number, sum(max(size_on_disk(status), 1) for status in files))

    def _measure_some(self) -> None:
        """Measures the newest of the events that have not been measured."""
        for _ in range(min(self._unmeasured, _MEASURED_AT_ONCE)):
            place = self._unmeasured - 1
            self.stored[place] = self._measure(self.stored[place].number)
            self._size += self.stored[place].size
            self._unmeasured = place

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
            with os.scandir(self.folder) as entries:
                numbers = {number for entry in entries if (number := number_of(entry.name)) is not None}
            stored = [Stored(number, 0) for number in sorted(numbers)]
            with self._listing:
                self.stored = stored
            self._size = 0
            self._unmeasured = len(stored)
            self._measure_some()
            if self._identity:
                logger.warning("%s was removed or changed. It now has %d events.", self.folder, len(self.stored))
            self._identity = self.folder.stat()
        if self.stored:
            self._next_number = max(self._next_number, self.stored[-1].number + 1)

    def numbers_below(self, number: float, count: int) -> list[int]:
        """Returns the `count` highest numbers below this one, highest first."""
        with self._listing:
            end = bisect.bisect_left(self.stored, number, key=_by_number)
            return [event.number for event in reversed(self.stored[max(end - count, 0) : end])]

    def numbers_from(self, number: float, count: int) -> list[int]:
        """Returns the `count` lowest numbers from this one on, lowest first."""
        with self._listing:
            start = bisect.bisect_left(self.stored, number, key=_by_number)
            return [event.number for event in self.stored[start : start + count]]

    def count_below(self, number: float) -> int:
        with self._listing:
            return bisect.bisect_left(self.stored, number, key=_by_number)

    def deletable_bytes(self) -> int:
        return self._size

    def delete_oldest(self) -> int | None:
        if not self.stored:
            return None
        number = self.stored[0].number
        self._unlist(0)
        size = self._measure(number).size
        self._unlink(number)
        return size

    def _unlist(self, place: int) -> None:
        with self._listing:
            self._size -= self.stored.pop(place).size
        if place < self._unmeasured:
            self._unmeasured -= 1

    def _unlink(self, number: int) -> None:
        for suffix in reversed(_SUFFIXES):  # The record goes first, so that none outlasts its snapshot.
            self.path(number, suffix).unlink(missing_ok=True)

    def delete(self, number: int) -> None:
        """Deletes an event and its snapshot, if they are there. It waits for a write that is under way."""
        if not self.numbering.acquire(timeout=_DELETION_SECONDS):
            raise Busy(f"The disk of {self.folder} is not keeping up, so nothing was deleted. Try again soon.")
        try:
            with disk_errors(f"delete an event in {self.folder}"):
                self._unlink(number)
            if self.numbers_from(number, 1) == [number]:
                self._unlist(self.count_below(number))
        finally:
            self.numbering.release()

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
            event = self._measure(number)
            with self._listing:
                self.stored.append(event)
            self._size += event.size
            self._measure_some()
        while self._size > self._quota and len(self.stored) > 1:
            try:
                self.delete_oldest()
            except OSError as cause:
                logger.warning("Cannot delete %s, which is over the quota: %s.", cause.filename, cause.strerror)
