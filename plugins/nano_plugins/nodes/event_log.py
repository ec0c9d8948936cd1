"""A node that keeps events on disk, within a quota."""

import re
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from nano import Plugin
from nano.device.memory import parse_size
from nano.errors import InputError, NanoError
from nano.files import remove_partials, user_path, write_atomically
from nano_plugins.nodes.sinks import as_event, to_json
from nano_vision.frame import Frame

_SUFFIXES = (".jpg", ".json")


class Stored(NamedTuple):
    """An event on disk: its number, the bytes that its files take, and when they were written."""

    number: int
    size: int
    written: float


class EventLog(Plugin, produces=dict, delivery="queued"):
    """Keeps each event as a JSON file, with a JPEG of its frame. The oldest go when the folder is over its quota."""

    def __init__(self, folder: str, quota: str = "500MB", snapshots: bool = True) -> None:
        super().__init__()
        self.folder = user_path(folder)
        self.quota = parse_size(quota, "quota")
        self.snapshots = snapshots
        self.stored: deque[Stored] = deque()
        """The events, oldest first. They are numbered, because a board without a battery starts at the wrong date."""
        self.latest: int | None = None
        """The number of the event that is being passed on, or None if it could not be stored."""
        self._size = 0

    def path(self, number: int, suffix: str) -> Path:
        return self.folder / f"event-{number:012}{suffix}"

    def _measure(self, number: int) -> Stored:
        paths = [self.path(number, suffix) for suffix in _SUFFIXES]
        files = [path.stat() for path in paths if path.exists()]
        size = sum(max(status.st_size, 512 * status.st_blocks) for status in files)
        return Stored(number, size, max((status.st_mtime for status in files), default=0))

    def open(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            remove_partials(self.folder)
            names = (re.fullmatch(r"event-(\d{12})\.(json|jpg)", path.name) for path in self.folder.iterdir())
            self.stored = deque(map(self._measure, sorted({int(name[1]) for name in names if name})))
        except OSError as cause:
            raise InputError(f"Cannot keep events in {self.folder}: {cause.strerror}.") from None
        self._size = sum(event.size for event in self.stored)

    def _make_room(self) -> None:
        while self._size > self.quota and len(self.stored) > 1:
            oldest = self.stored.popleft()
            for suffix in reversed(_SUFFIXES):  # The record goes first, so that none outlasts its snapshot.
                self.path(oldest.number, suffix).unlink(missing_ok=True)
            self._size -= oldest.size

    def process(self, input: Any, frame: Frame | None = None, **metadata: Any) -> dict[str, Any]:
        event = as_event(input, metadata)
        self.latest = None
        try:
            return self._store(event, frame)
        except NanoError as error:  # A full disk must not silence the alarm that comes after the log.
            self.report_problem(error)
            return event

    def _store(self, event: dict[str, Any], frame: Frame | None) -> dict[str, Any]:
        number = self.stored[-1].number + 1 if self.stored else 0
        while self._measure(number).size:  # Another process writes here too.
            number += 1
        if frame and self.snapshots:
            write_atomically(self.path(number, ".jpg"), frame.jpeg())
            event = event | {"snapshot": self.path(number, ".jpg").name}
        write_atomically(self.path(number, ".json"), to_json(event) + b"\n")
        self.stored.append(self._measure(number))
        self._size += self.stored[-1].size
        self._make_room()
        self.latest = number
        return event
