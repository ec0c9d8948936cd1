"""Deletes incidents: on request, to keep within the quota, and to make room on a full disk."""

import logging
import sqlite3
from contextlib import suppress
from pathlib import Path

from nano.errors import NanoError
from nano.files import disk_errors
from nano_plugins.incidents.database import Database
from nano_plugins.incidents.files import IncidentFiles, size_of

logger = logging.getLogger(__name__)

REMEMBERED_DELETIONS = 1000
_DELETIONS_AT_ONCE = 100
"""Other writers get their turn after this many, so a quota that was lowered does not hold them up."""
_MARKED_SHARE = 0.5
_LEAST_ROW_BYTES = 200


class Retention:
    """Chooses what goes next, and deletes it. An open incident is never chosen."""

    def __init__(self, folder: Path, database: Database, files: IncidentFiles) -> None:
        self._folder = folder
        self._database = database
        self._files = files

    def _room_taken(self, row: sqlite3.Row) -> int:
        """Returns what deleting an incident frees on the store's own disk, where its clip may not be."""
        return size_of(self._files.all_of(row["id"], row["clip_folder"]), self._folder) + _LEAST_ROW_BYTES

    def delete_files(self, id: str, clip_folder: bytes | None) -> None:
        for path in self._files.all_of(id, clip_folder):
            with disk_errors(f"delete {path}"), suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()

    def delete_row(self, connection: sqlite3.Connection, row: sqlite3.Row) -> None:
        """Deletes a record and remembers its id. Its files must have gone first, so that a kill leaves no orphan."""
        connection.execute("DELETE FROM incidents WHERE sequence = ?", [row["sequence"]])
        note = "INSERT OR REPLACE INTO deleted (id, sequence, is_open) VALUES (:id, :sequence, :is_open)"
        turn = connection.execute(note, dict(row)).lastrowid
        connection.execute("DELETE FROM deleted WHERE turn <= ? - ? AND NOT is_open", [turn, REMEMBERED_DELETIONS])

    def _evict(self, connection: sqlite3.Connection, row: sqlite3.Row) -> None:
        """Deletes an incident even if a file of it cannot be deleted, since that must not stop new ones."""
        try:
            self.delete_files(row["id"], row["clip_folder"])
        except NanoError as error:
            logger.warning("%s It no longer counts towards the quota.", error)
        self.delete_row(connection, row)

    def _next_to_go(self, connection: sqlite3.Connection, spared: str | None = None) -> sqlite3.Row | None:
        """Returns the oldest incident without a mark. Those with one lose that favour once they take half the room."""
        weight = f"total(bytes + {_LEAST_ROW_BYTES} * incidents)"
        (marked_bytes,) = connection.execute(f"SELECT {weight} FROM series WHERE mark != ''").fetchone()
        (all_bytes,) = connection.execute(f"SELECT {weight} FROM series").fetchone()
        oldest = """SELECT * FROM incidents INDEXED BY by_state
            WHERE is_open = 0 AND (mark != '') = ? AND id IS NOT ? ORDER BY sequence LIMIT 1"""
        rows: list[sqlite3.Row] = [row for marked in (0, 1) for row in connection.execute(oldest, [marked, spared])]
        if marked_bytes > _MARKED_SHARE * all_bytes:
            rows.sort(key=lambda row: row["sequence"])
        return rows[0] if rows else None

    def used_bytes(self, connection: sqlite3.Connection) -> int:
        (files,) = connection.execute("SELECT total(bytes) FROM series").fetchone()
        return int(files) + self._database.size(connection)

    def trim(self, connection: sqlite3.Connection, quota: int, spared: str) -> bool:
        """Deletes some of the incidents that are over the quota. Returns whether that was all of them."""
        for _ in range(_DELETIONS_AT_ONCE):
            row = self._next_to_go(connection, spared) if self.used_bytes(connection) > quota else None
            if row is None:
                return True
            self._evict(connection, row)
        return False

    def deletable_bytes(self) -> int:
        """Estimates what can be freed on the store's own disk, by how much of the oldest incident lies there."""
        with self._database.reading() as connection:
            row = self._next_to_go(connection) if connection else None
            if not connection or not row:
                return 0
            has_clip_elsewhere = self._room_taken(row) < size_of(self._files.all_of(row["id"], row["clip_folder"]))
            share = self._room_taken(row) / max(row["bytes"], 1) if has_clip_elsewhere else 1
            return int(min(share, 1) * self.used_bytes(connection))

    def delete_oldest(self) -> int | None:
        """Makes room on a full disk. The files go before any write, since even a deletion needs room for its commit."""
        with self._database.reading() as connection:
            row = self._next_to_go(connection) if connection else None
        if row is None:
            return None
        size = self._room_taken(row)
        with suppress(NanoError):  # `_evict` reports it.
            self.delete_files(row["id"], row["clip_folder"])
        with self._database.writing() as connection:
            self._evict(connection, row)
        return size
