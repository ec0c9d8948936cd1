"""Writes events on a thread of its own, and keeps those that the disk cannot take yet."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from nano.files import DiskError
from nano_plugins.nodes.event_folder import EventFolder

MOST_EVENTS = 1000
MOST_BYTES = 8_000_000
WAIT_SECONDS = 1.0
"""How long a live event waits for the disk before it is passed on."""
PATIENCE_SECONDS = 5.0
"""How long any other event does, and the start. A card may pause for seconds, and a file can wait."""
_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.02
_BLOCK = 4096
_EVENTS_WAIT = "Events wait in memory until it works again."

# The reasons for a drop, as `--stats` shows them.
EVENT_LOST = "not stored"
SNAPSHOT_LOST = "snapshot not stored"


@dataclass(eq=False)
class Pending:
    """An event on its way to the disk."""

    record: bytes
    jpeg: bytes | None
    number: int | None = None
    """Its number, once it is stored."""
    snapshot: str | None = None
    """The name of its snapshot's file, if that is stored too."""
    tried: threading.Event = field(default_factory=threading.Event)

    @property
    def nbytes(self) -> int:
        return len(self.record) + len(self.jpeg or b"")


def _with_snapshot(record: bytes, name: str) -> bytes:
    return json.dumps(json.loads(record) | {"snapshot": name}).encode()


class EventBacklog:
    """A queue in front of an event folder. Over its limits, it gives up the oldest snapshots, and then events."""

    def __init__(self, folder: EventFolder, on_problem: Callable[[str | None], None], on_loss: Callable[[str], None]):
        """`on_problem` gets what is wrong, and None when that is over. `on_loss` gets the reason for each loss."""
        self._folder = folder
        self._on_problem = on_problem
        self._on_loss = on_loss
        self._changed = threading.Condition()
        self._waiting: deque[Pending] = deque()
        self._writing: Pending | None = None
        self._busy_since: float | None = None
        """When the disk was given the work that it has not finished yet."""
        self._folder_error: DiskError | None = None
        self._has_thread = False
        self._has_news = False
        self._lacks_folder = False
        self._is_quiet = False
        """Whether the thread keeps its problems to itself, as it does during the start and after the stop."""

    def _wake(self) -> None:
        """Has the thread make another round. There is a thread only while it has work."""
        self._has_news = True
        self._is_quiet = False
        self._changed.notify_all()
        if not self._has_thread:
            threading.Thread(target=self._write_all, name="nano-event-log", daemon=True).start()
            self._has_thread = True

    def open(self, is_fatal: Callable[[DiskError], bool]) -> None:
        """Makes and reads the folder. If that hangs or fails, short of a fatal error, the thread goes on trying."""
        with self._changed:
            self._lacks_folder = True
            self._folder_error = None
            self._wake()
            self._is_quiet = True  # A fatal error is the caller's to report.
            self._changed.wait_for(lambda: self._folder_error or not self._lacks_folder, PATIENCE_SECONDS)
            error = self._folder_error
            if error and is_fatal(error):
                self._lacks_folder = False
                raise error
            self._is_quiet = False
            if self._lacks_folder:
                self._on_problem(f"{error} {_EVENTS_WAIT}" if error else self._slowness)

    @property
    def _slowness(self) -> str:
        return f"The disk of {self._folder.folder} is not keeping up. Events wait in memory."

    def add(self, event: Pending, is_live: bool, must_hurry: Callable[[], bool]) -> None:
        """Queues an event, and waits a moment for the first attempt at it.

        It does not wait for a disk that is known to be slow, nor once `must_hurry` returns True.
        """
        with self._changed:
            self._waiting.append(event)
            self._shed()
            self._wake()
            deadline = (self._busy_since or time.monotonic()) + (WAIT_SECONDS if is_live else PATIENCE_SECONDS)
        while time.monotonic() < deadline:
            if event.tried.wait(_POLL_SECONDS) or must_hurry():
                return
        with self._changed:  # The thread clears the problem under this lock, when it has caught up.
            if not event.tried.is_set():
                self._on_problem(self._slowness)

    def drain(self, seconds: float) -> int:
        """Gives the waiting events a last try, forgets those that are left, and returns their number."""
        with self._changed:
            for event in self._waiting:
                event.tried.clear()
            self._has_news = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: all(event.tried.is_set() for event in self._waiting), seconds)
            lost = len(self._waiting)
            self._waiting.clear()
            self._lacks_folder = False
            self._is_quiet = True
        return lost

    def _shed(self) -> None:
        excess = sum(event.nbytes for event in self._waiting) - MOST_BYTES
        older = [event for event in self._waiting if event is not self._writing][:-1]
        for event in older:
            if excess > 0 and event.jpeg:
                excess -= len(event.jpeg)
                event.jpeg = None
                self._on_loss(SNAPSHOT_LOST)
        for event in older:
            if excess > 0 or len(self._waiting) > MOST_EVENTS:
                excess -= event.nbytes
                self._waiting.remove(event)
                self._on_loss(EVENT_LOST)

    def _write_all(self) -> None:
        while True:
            problem = self._write_round()
            with self._changed:
                self._changed.notify_all()
                if (problem or not self._waiting) and not self._is_quiet:
                    self._on_problem(problem)
                if not self._waiting and not self._lacks_folder:
                    self._has_thread = False
                    return
                self._changed.wait_for(lambda: self._has_news, _RETRY_SECONDS)

    def _write_round(self) -> str | None:
        """Tries the waiting events in order, and returns what went wrong. Only a smaller one passes one that failed."""
        with self._changed:
            self._has_news = False
            events = list(self._waiting)
        problem = self._make_folder() if self._lacks_folder and not events else None
        failed_blocks = float("inf")
        for event in events:
            blocks = len(event.record) // _BLOCK
            if blocks < failed_blocks and self._take(event):
                try:
                    with self._folder.numbering:
                        problem = self._write(event) or problem
                except DiskError as error:
                    problem = f"{error} {_EVENTS_WAIT}"
                    failed_blocks = blocks
            with self._changed:
                self._writing = None
                self._busy_since = None
                if event.number is not None and event in self._waiting:
                    self._waiting.remove(event)
                if problem:  # It shows before the event goes on.
                    self._on_problem(problem)
                event.tried.set()
        return problem

    def _make_folder(self) -> str | None:
        self._busy_since = time.monotonic()
        try:
            with self._folder.numbering:
                self._folder.refresh()
        except DiskError as error:
            self._folder_error = error
            return f"{error} {_EVENTS_WAIT}"
        finally:
            self._busy_since = None
        self._lacks_folder = False
        return None

    def _take(self, event: Pending) -> bool:
        """Marks an event as being written, unless it has been given up meanwhile."""
        with self._changed:
            if event in self._waiting:
                self._writing = event
                self._busy_since = time.monotonic()
            return self._writing is not None

    def _write(self, event: Pending) -> str | None:
        """Stores an event, if need be without its snapshot. Returns the reason for that."""
        number = self._folder.free_number()
        problem = None
        if event.jpeg:
            name = self._folder.path(number, ".jpg").name
            try:
                self._folder.store(number, _with_snapshot(event.record, name) + b"\n", event.jpeg)
                event.snapshot = name
            except DiskError as error:
                problem = f"{error} Events are stored without their snapshots."
        if not event.snapshot:
            self._folder.store(number, event.record + b"\n", None)
        if problem:
            self._on_loss(SNAPSHOT_LOST)
        event.number = number
        return problem
