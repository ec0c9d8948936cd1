"""Keeps incidents, with their snapshots and clips, in one folder. docs/incidents.md describes the format."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nano.arguments import check_integer
from nano.disk_room import RoomMaker
from nano.errors import InputError
from nano.files import DiskError, user_path
from nano_plugins.incidents.database import COMMIT_BYTES, DamagedStore, Database
from nano_plugins.incidents.files import IncidentFiles
from nano_plugins.incidents.query import LAST_SEQUENCE, Query, Selection, Total
from nano_plugins.incidents.record import Incident, Mark
from nano_plugins.incidents.retention import Retention
from nano_plugins.incidents.rows import find_row, from_row, storable, stored_mark, to_row, write_row

__all__ = ["IncidentStore", "Query", "Total"]

T = TypeVar("T")

_EVERYTHING = Query()
_BATCH = 200
_SUMMARY_BATCH = 10_000
_SNAPSHOT_SHARE = 0.5
"""The most of the history that one snapshot, or one write to a clip, may cost on a full disk."""


def _sequence_of(connection: sqlite3.Connection, id: str) -> int:
    """Returns an incident's place. One that was deleted too long ago to be remembered counts as older than all."""
    both = "SELECT sequence FROM incidents WHERE id = :id UNION ALL SELECT sequence FROM deleted WHERE id = :id"
    row = connection.execute(both, {"id": storable(id)}).fetchone()
    return int(row["sequence"]) if row else 0


def _share_a_disk(first: Path, second: Path) -> bool:
    try:
        return first.stat().st_dev == second.stat().st_dev
    except OSError:
        return False


class IncidentStore:
    """The incidents in a folder, which any number of threads and processes may use at once.

    The first write makes the folder. `quota` is the most bytes that snapshots, clips and the database take together.
    """

    def __init__(self, folder: str | os.PathLike[str], quota: int | None = None) -> None:
        self.folder = user_path(folder).absolute()
        self.quota = quota
        self._database = Database(self.folder)
        self._files = IncidentFiles(self.folder)
        self._retention = Retention(self.folder, self._database, self._files)
        self._room = RoomMaker(self.folder, "incidents", self._retention)
        self._write_lock = threading.Lock()

    def _write(self, change: Callable[[sqlite3.Connection], T], size: int = 0) -> T:
        """Commits a change that writes `size` bytes of files. On a full disk it costs the oldest incidents."""

        def commit() -> T:
            with self._database.writing() as connection:
                self._files.sweep(lambda id: find_row(connection, id) is not None)
                return change(connection)

        with self._write_lock:
            return self._room.write(size + COMMIT_BYTES, commit, _SNAPSHOT_SHARE if size else 1.0)

    def write_clip(self, folder: Path, size: int, write: Callable[[], None]) -> None:
        """Carries out a write to a clip in `folder`. On the store's own disk, it may cost the oldest incidents."""
        try:
            write()  # It takes no lock, so that a slow clip holds up no record.
        except DiskError as error:
            if not error.is_full or not _share_a_disk(folder, self.folder):
                raise
            with self._write_lock:
                self._room.write(size, write, _SNAPSHOT_SHARE)

    def _write_despite_damage(self, change: Callable[[sqlite3.Connection], T], size: int = 0) -> T:
        """Commits a change, in a new database if this write or an earlier read finds the present one damaged."""
        self._database.set_aside_if_damaged()
        try:
            return self._write(change, size)
        except DamagedStore:
            self._database.set_aside_if_damaged()
            return self._write(change, size)

    def check(self, incident: Incident) -> None:
        """Raises InputError for an incident that no disk could store."""
        to_row(incident, self._files)

    def put(self, incident: Incident, jpeg: bytes | None = None) -> Incident:
        """Adds or updates an incident, and returns it as stored. `jpeg` becomes its snapshot.

        An update keeps the date, the mark and the snapshot. An incident that was deleted stays deleted: its clip is
        deleted too, and it is returned with neither file.
        """
        row = to_row(incident, self._files) | {"has_snapshot": bool(jpeg)}
        stored, is_within_quota = self._write_despite_damage(partial(self._put, row, jpeg), len(jpeg or b""))
        while not is_within_quota:
            is_within_quota = self._write(partial(self._trim, incident.id))
        return stored or replace(incident, snapshot=None, clip=None)

    def _put(
        self, row: dict[str, Any], jpeg: bytes | None, connection: sqlite3.Connection
    ) -> tuple[Incident | None, bool]:
        id = row["id"]
        if connection.execute("UPDATE deleted SET is_open = :is_open WHERE id = :id", row).rowcount:
            self._retention.delete_files(id, row["clip_folder"])
            return None, True
        if jpeg:
            self._files.write_snapshot(id, jpeg)
        write_row(connection, row, self._files)
        return self._get(connection, id), self._trim(id, connection)

    def _trim(self, spared: str, connection: sqlite3.Connection) -> bool:
        return self.quota is None or self._retention.trim(connection, self.quota, spared)

    def _get(self, connection: sqlite3.Connection, id: str) -> Incident | None:
        row = find_row(connection, id)
        return from_row(row, self._files) if row else None

    def get(self, id: str) -> Incident | None:
        with self._database.reading() as connection:
            return self._get(connection, id) if connection else None

    def delete(self, id: str) -> bool:
        """Deletes an incident for good, even an open one, with its files. Returns whether there was one."""

        def change(connection: sqlite3.Connection) -> bool:
            row = find_row(connection, id)
            if row:
                self._retention.delete_files(id, row["clip_folder"])
                self._retention.delete_row(connection, row)
            return row is not None

        return self.get(id) is not None and self._write(change)

    def mark(self, id: str, mark: Mark | None) -> Incident:
        """Records that an incident was right or wrong, or with None takes that back."""
        values = [stored_mark(mark), id]

        def change(connection: sqlite3.Connection) -> Incident | None:
            connection.execute("UPDATE incidents SET mark = ? WHERE id = ?", values)
            return self._get(connection, id)

        marked = self.get(id) and self._write(change)
        if not marked:
            raise InputError(f"There is no incident {id!r} in {self.folder}. It may have been deleted.")
        return marked

    def page(
        self, query: Query = _EVERYTHING, before: str | None = None, after: str | None = None, limit: int = 30
    ) -> list[Incident]:
        """Returns incidents newest first: those stored just before the id `before`, or else just after `after`."""
        check_integer("limit", limit, 0)
        with self._database.reading() as connection:
            if not connection:
                return []
            first = 0 if after is None else _sequence_of(connection, after)
            last = LAST_SEQUENCE if before is None else _sequence_of(connection, before)
            newest_first = after is None or before is not None
            rows = Selection(connection, query).rows(first, last, min(limit, LAST_SEQUENCE), newest_first)
            return [from_row(row, self._files) for row in (rows if newest_first else reversed(rows))]

    def each(self, query: Query = _EVERYTHING) -> Iterator[Incident]:
        """Yields incidents oldest first. It reads a few at a time, so a slow caller holds up no writer."""
        after = 0
        while True:
            with self._database.reading() as connection:
                rows = Selection(connection, query).rows(after, LAST_SEQUENCE, _BATCH, False) if connection else []
                incidents = [from_row(row, self._files) for row in rows]
            yield from incidents
            if len(rows) < _BATCH:
                return
            after = rows[-1]["sequence"]

    def summary(self, query: Query, listed: int) -> Iterator[tuple[Incident, int]]:
        """Yields incidents with how many each stands for, which is much quicker than reading them all.

        One stands only for older ones with its rule, settings, camera, kind, mark, direction and label. The latest
        `listed` of those are all yielded, and so is each that is open or began before the span.
        """
        with self._database.reading() as connection:
            ends = "SELECT (SELECT min(sequence) FROM incidents), (SELECT max(sequence) FROM incidents)"
            oldest, newest = connection.execute(ends).fetchone() if connection else (0, 0)
        for first in range(oldest, newest + 1, _SUMMARY_BATCH) if oldest else ():
            with self._database.reading() as connection:  # Each read is short, so that it holds up no writer.
                rows = (
                    Selection(connection, query).summary(first - 1, first + _SUMMARY_BATCH, listed)
                    if connection
                    else ()
                )
                batch = [(from_row(row, self._files), number) for row, number in rows]
            yield from batch

    def totals(self, query: Query = _EVERYTHING) -> list[Total]:
        with self._database.reading() as connection:
            return Selection(connection, query).totals() if connection else []

    def open_incidents(self) -> list[Incident]:
        """Returns those that have not ended, oldest first. Another process may still be watching some of them."""
        select = "SELECT * FROM incidents INDEXED BY by_state WHERE is_open = 1 ORDER BY sequence"
        with self._database.reading() as connection:
            return [from_row(row, self._files) for row in connection.execute(select)] if connection else []

    def _names(self, select: str) -> list[str]:
        with self._database.reading() as connection:
            return sorted(name for (name,) in connection.execute(select)) if connection else []

    def rules(self) -> list[str]:
        """Returns the names of the rules that have incidents."""
        return self._names("SELECT DISTINCT rule FROM series")

    def sources(self) -> list[str]:
        """Returns the names of the cameras that have incidents."""
        return self._names("SELECT DISTINCT source FROM series")

    def disarmed(self) -> set[str]:
        return set(self._names("SELECT rule FROM disarmed"))

    def set_armed(self, rule: str, armed: bool) -> None:
        statement = "DELETE FROM disarmed WHERE rule = ?" if armed else "INSERT OR IGNORE INTO disarmed VALUES (?)"
        self._write_despite_damage(lambda connection: connection.execute(statement, [storable(rule)]).rowcount)
