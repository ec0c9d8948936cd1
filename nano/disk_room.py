"""Makes room on a full disk from a store's own oldest data, and never at the cost of all of it for nothing."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from nano.files import DiskError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_SLACK = 32_768
"""The bytes that a write may need beyond its data: for whole blocks, a folder's entries and a journal."""
_FIRST_PAUSE = 5.0
_PAUSE_GROWTH = 4
_WARNING_SECONDS = 3600


class History(Protocol):
    """The data that a store may delete."""

    def deletable_bytes(self) -> int:
        """Returns how much there is."""

    def delete_oldest(self) -> int | None:
        """Deletes the oldest item and returns its size, or returns None if there is none."""


def size_on_disk(status: os.stat_result) -> int:
    return max(status.st_size, 512 * status.st_blocks)


def free_bytes(folder: Path) -> int | None:
    """Returns the room that is left for a user's files, or None if the file system does not say."""
    try:
        status = os.statvfs(folder)
    except OSError:
        return None
    return status.f_bavail * status.f_frsize if status.f_blocks else None


class RoomMaker:
    """Repeats a write that failed on a full disk, after deleting the oldest of a store's history.

    It deletes nothing for a write that would not fit even then, and little more than the write needs. Deleting may
    free nothing, as with hard links, snapshots, or another program that takes the room. So after each failure it waits
    four times as long before it deletes again, and it stops once a third of the history has gone in that way.
    """

    def __init__(self, folder: Path, items: str, history: History) -> None:
        """`items` names what the history is made of, such as "events"."""
        self._folder = folder
        self._items = items
        self._history = history
        self._wasted = 0
        """The bytes that have been deleted in vain since a write last worked."""
        self._pause = _FIRST_PAUSE
        self._paused_until = 0.0
        self._deleted = 0
        self._next_warning = 0.0

    def write(self, size: int, write: Callable[[], T], share: float = 1.0) -> T:
        """Calls `write`, which stores `size` bytes or raises DiskError. It may cost that `share` of the history."""
        freed = 0
        while True:
            try:
                result = write()
            except DiskError as error:
                if not error.is_full or (not freed and not self._is_worth_deleting(size, share)):
                    raise
                deleted = self._delete_oldest() if freed < size + _SLACK else None
                if deleted is None:
                    self._give_up(freed)
                    raise
                freed += deleted
            else:
                self._succeed(freed)
                return result

    def _is_worth_deleting(self, size: int, share: float) -> bool:
        if time.monotonic() < self._paused_until:
            return False
        deletable = self._history.deletable_bytes()
        if self._wasted and 2 * self._wasted >= deletable:
            return False
        return size <= (free_bytes(self._folder) or 0) + share * deletable

    def _delete_oldest(self) -> int | None:
        try:
            size = self._history.delete_oldest()
        except OSError:
            return None
        if size:
            self._deleted += 1
        return size

    def _give_up(self, freed: int) -> None:
        if not freed:
            return
        self._wasted += freed
        self._paused_until = time.monotonic() + self._pause
        self._pause *= _PAUSE_GROWTH
        logger.warning("Deleting the oldest %s in %s made no room on the disk.", self._items, self._folder)

    def _succeed(self, freed: int) -> None:
        self._wasted = 0
        self._pause = _FIRST_PAUSE
        self._paused_until = 0.0
        if freed and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_SECONDS
            logger.warning(
                "The disk is full, so the oldest %s in %s are deleted to make room for new ones (%d so far).",
                self._items,
                self._folder,
                self._deleted,
            )
