"""Stores incidents on a thread of its own, so that no alert waits for the disk."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from nano.errors import NanoError
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore

logger = logging.getLogger(__name__)

MOST_INCIDENTS = 1000
MOST_BYTES = 8_000_000
"""The most that the waiting snapshots take, for the node to claim in the memory plan."""
_RETRY_SECONDS = 0.5
_SLOW_SECONDS = 0.5
"""A write that has taken this long when a wait ends is reported as a problem."""


@dataclass(eq=False)
class _Pending:
    """The latest state of an incident, on its way to the disk."""

    incident: Incident
    jpeg: bytes | None
    stored: Incident | None = None
    """The incident as stored. If it is still waiting then, that is for its snapshot."""
    is_tried: bool = False


class IncidentWriter:
    """A queue in front of a store. Over its limits, it gives up the oldest snapshots, and then incidents."""

    def __init__(self, store: IncidentStore, on_problem: Callable[[str | None], None]) -> None:
        """`on_problem` gets what is wrong, and None when that is over."""
        self._store = store
        self._on_problem = on_problem
        self._changed = threading.Condition()
        self._waiting: dict[str, _Pending] = {}
        self._problem: str | None = None
        self._busy_since: float | None = None
        """When the disk was given the work that it has not finished yet."""
        self._writing: _Pending | None = None
        self._has_thread = False
        self._has_news = False
        self._lost = 0
        self._is_shedding = False

    def put(self, incident: Incident, jpeg: bytes | None = None, wait: float = 1.0) -> Incident:
        """Returns the incident as stored, or as given if the disk fails or takes over `wait` seconds.

        The wait counts from when the disk last became busy, so one that hangs delays only the first alert.
        """
        with self._changed:
            earlier = self._waiting.get(incident.id)
            pending = _Pending(incident, jpeg or (earlier.jpeg if earlier else None))
            self._waiting[incident.id] = pending
            self._shed()
            self._wake()
            self._changed.wait_for(lambda: pending.is_tried, wait - self._busy_seconds)
            if not pending.is_tried and self._busy_seconds > _SLOW_SECONDS:
                self._report(f"The disk of {self._store.folder} is not keeping up. Incidents wait in memory.")
            return pending.stored or incident

    def close(self, seconds: float) -> int:
        """Gives the waiting incidents a last try, and returns how many were lost since the last call."""
        with self._changed:
            for pending in self._waiting.values():
                pending.is_tried = False
            self._has_news = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: all(pending.is_tried for pending in self._waiting.values()), seconds)
            lost = self._lost + sum(not pending.stored for pending in self._waiting.values())
            self._waiting.clear()
            self._lost = 0
            self._problem = None
            self._changed.notify_all()
        return lost

    @property
    def _busy_seconds(self) -> float:
        return 0.0 if self._busy_since is None else time.monotonic() - self._busy_since

    def _wake(self) -> None:
        """Has the thread make another round. There is a thread only while it has work."""
        self._has_news = True
        self._changed.notify_all()
        if not self._has_thread:
            threading.Thread(target=self._write_all, name="nano-incidents", daemon=True).start()
            self._has_thread = True

    def _report(self, problem: str | None) -> None:
        if problem != self._problem:
            self._problem = problem
            self._on_problem(problem)

    def _shed(self) -> None:
        excess = sum(len(pending.jpeg or b"") for pending in self._waiting.values()) - MOST_BYTES
        if (excess > 0 or len(self._waiting) > MOST_INCIDENTS) and not self._is_shedding:
            self._is_shedding = True
            logger.error(
                "Too much waits for %s. The oldest snapshots are lost, and then incidents.", self._store.folder
            )
        for pending in self._waiting.values():
            if excess > 0 and pending.jpeg:
                excess -= len(pending.jpeg)
                pending.jpeg = None
        if len(self._waiting) > MOST_INCIDENTS:
            oldest = next(pending for pending in self._waiting.values() if pending is not self._writing)
            del self._waiting[oldest.incident.id]
            self._lost += not oldest.stored

    def _write_all(self) -> None:
        while True:
            problem = self._write_round()
            with self._changed:
                if not self._waiting:
                    self._has_thread = False
                    self._is_shedding = False
                    return
                if problem:
                    self._changed.wait_for(lambda: self._has_news, _RETRY_SECONDS)

    def _write_round(self) -> str | None:
        """Tries the waiting incidents in order, and returns what went wrong."""
        with self._changed:
            self._has_news = False
            ids = list(self._waiting)
        problem = None
        can_write = True
        for id in ids:
            with self._changed:
                pending = self._waiting.get(id)
                if pending is None:
                    continue
                self._writing = pending
                self._busy_since = time.monotonic()
            is_done = False
            if can_write:
                try:
                    is_done, problem = self._write(pending, problem)
                except NanoError as error:
                    problem = f"{error} Incidents wait in memory until it works again."
                    can_write = False
                except Exception:  # A fault in one incident must not end the thread, and with it all storing.
                    logger.exception("The incident %s was not stored.", id)
                    is_done = True
            self._settle(pending, is_done, problem)
        return problem

    def _write(self, pending: _Pending, problem: str | None) -> tuple[bool, str | None]:
        """Stores an incident, and returns whether that was all of it, and the round's problem.

        Once a snapshot has failed, the rest of the round stores only records, and their snapshots go on waiting.
        """
        jpeg = pending.jpeg
        try:
            self._store.check(pending.incident)
        except NanoError as error:
            logger.error("An incident was not stored. %s", error)
            return True, problem
        if jpeg and not problem:
            try:
                pending.stored = self._store.put(pending.incident, jpeg)
                return True, None
            except NanoError as error:
                problem = f"{error} Incidents are stored without their snapshots."
        pending.stored = pending.stored or self._store.put(pending.incident)
        return not jpeg, problem

    def _settle(self, pending: _Pending, is_done: bool, problem: str | None) -> None:
        with self._changed:
            self._writing = None
            self._busy_since = None
            pending.is_tried = True
            if self._waiting.get(pending.incident.id) is pending:
                if is_done:
                    del self._waiting[pending.incident.id]
                    self._lost += not pending.stored
                if problem or not self._waiting:
                    self._report(problem)
            self._changed.notify_all()
