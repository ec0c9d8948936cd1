"""A node that keeps events on disk, within a quota."""

from functools import partial
from pathlib import Path
from typing import Any

from nano import Plugin
from nano.arguments import check_integer
from nano.device.memory import parse_size
from nano.errors import InputError, NanoError
from nano.files import DiskError, user_path
from nano.graph.late_start import prevents_start
from nano_plugins.nodes.event_backlog import EVENT_LOST, MOST_BYTES, EventBacklog, Pending
from nano_plugins.nodes.event_folder import EventFolder, Stored
from nano_plugins.nodes.sinks import as_event, to_json
from nano_vision.frame import Frame
from nano_vision.snapshots import SNAPSHOT_SIDE, snapshot_of

_CLOSING_SECONDS = 2
"""This is less than a stop waits for a node, so that the events that are left are still reported."""


class EventLog(Plugin, produces=dict, delivery="queued"):
    """Keeps each event as a JSON file, with a JPEG of its frame. The oldest go when the folder is over its quota.

    Whatever the disk does, a live event goes on within a second, so that no alarm after the log is silenced.
    """

    def __init__(
        self, folder: str, quota: str = "500MB", snapshots: bool = True, snapshot_side: int | None = SNAPSHOT_SIDE
    ) -> None:
        super().__init__()
        self.folder = user_path(folder)
        self.quota = parse_size(quota, "quota")
        self.snapshots = snapshots
        self.latest: int | None = None
        """The number of the event that is being passed on, or None if it is not stored yet."""
        self._snapshot_side = None if snapshot_side is None else check_integer("snapshot_side", snapshot_side, 16)
        self.files = EventFolder(self.folder, self.quota)
        self._backlog = EventBacklog(self.files, self._show_problem, self._count_loss)
        self._reported_losses: set[str] = set()
        self.claim_memory(MOST_BYTES)

    @property
    def stored(self) -> list[Stored]:
        """The events, oldest first. They are numbered, because a board without a battery starts at the wrong date."""
        return self.files.stored

    def path(self, number: int, suffix: str) -> Path:
        return self.files.path(number, suffix)

    def largest_frame_side(self) -> int | None:
        return self._snapshot_side if self.snapshots else 0

    def _show_problem(self, problem: str | None) -> None:
        if problem:
            self.report_problem(problem, lasting=True)
        else:
            self._reported_losses.clear()
            self.clear_problem()

    def _count_loss(self, reason: str) -> None:
        """Counts a drop. The first of its kind since the disk last worked is an error too."""
        self.report_drop(reason)
        if reason not in self._reported_losses:
            self._reported_losses.add(reason)
            what = "Events" if reason == EVENT_LOST else "Snapshots"
            self.report_problem(f"{what} are being lost, because {self.folder} cannot take them.")

    def _must_hurry(self) -> bool:
        return self.stopping.is_set() or self.runner.inbox.is_filling_up

    def open(self) -> None:
        try:
            self._backlog.open(is_fatal=partial(prevents_start, self))
        except DiskError as error:
            raise InputError(str(error)) from None

    def close(self) -> None:
        if lost := self._backlog.drain(_CLOSING_SECONDS):
            raise NanoError(f"{lost} of the events could not be stored in {self.folder} before the log closed.")

    def process(self, input: Any, frame: Frame | None = None, **metadata: Any) -> dict[str, Any]:
        event = as_event(input, metadata)
        self.latest = None
        try:
            record = to_json(event)
            jpeg = snapshot_of(frame, self._snapshot_side) if frame and self.snapshots else None
        except (TypeError, ValueError, OSError, RecursionError) as error:
            self.report_problem(f"An event cannot be stored: {error}.")
            return event
        pending = Pending(record, jpeg)
        self._backlog.add(pending, metadata.get("live") is True, self._must_hurry)
        self.latest = pending.number
        return event | {"snapshot": pending.snapshot} if self.latest is not None and pending.snapshot else event
