"""Keeps track of which snapshots an image index still lacks. docs/clip.md describes the tables."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from nano.arrays import Array
from nano.errors import InputError
from nano.files import disk_errors
from nano_vision.catalog import Catalog, vector_from
from nano_vision.index import is_gone, stamp

_SWEPT_AT_ONCE = 100
_SETUP = (
    "PRAGMA synchronous = NORMAL",  # This spares the flash. What a power cut then costs is queued again.
    "CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY, path BLOB UNIQUE)",
    "CREATE TABLE IF NOT EXISTS bookmarks (folder BLOB PRIMARY KEY, bookmark TEXT)",
    "CREATE INDEX IF NOT EXISTS stamps ON entries (stamp)",
)


class IndexQueue:
    """The snapshots that wait to be embedded. No method's cost depends on how many have been.

    The queue lives in the index's own database, so the two are lost together or not at all.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._swept_to = {"entries": 0, "waiting": 0}
        with catalog.transaction() as database:
            for statement in _SETUP:
                database.execute(statement)

    def _value(self, select: str, *values: Any) -> Any:
        with self.catalog.transaction() as database:
            row = database.execute(select, values).fetchone()
        return row[0] if row else None

    def count(self) -> int:
        return int(self._value("SELECT count(*) FROM waiting"))

    def newest(self) -> Path | None:
        path = self._value("SELECT path FROM waiting ORDER BY id DESC LIMIT 1")
        return Path(os.fsdecode(path)) if path else None

    def bookmark(self, folder: Path) -> Any:
        return json.loads(self._value("SELECT bookmark FROM bookmarks WHERE folder = ?", os.fsencode(folder)) or "null")

    def _is_outdated(self, snapshot: Path) -> bool:
        """An entry's stamp is the file's digest and then its own stamp. The first release stored only the latter."""
        known = self._value("SELECT stamp FROM entries WHERE path = ?", os.fsencode(snapshot)) or ""
        with suppress(InputError):
            return known.rpartition(" ")[2] != stamp(snapshot)
        return False

    def extend(self, folder: Path, snapshots: Iterable[Path], bookmark: Any) -> None:
        """Queues those of a folder's snapshots that the index lacks, and moves its bookmark, in one commit."""
        rows = [[os.fsencode(snapshot)] for snapshot in snapshots if self._is_outdated(snapshot)]
        with self.catalog.transaction() as database:
            database.executemany("INSERT OR IGNORE INTO waiting (path) VALUES (?)", rows)
            database.execute("REPLACE INTO bookmarks VALUES (?, ?)", (os.fsencode(folder), json.dumps(bookmark)))

    def index(self, snapshot: Path, embed: Callable[[bytes], Array]) -> None:
        """Moves a snapshot from the queue into the index. A copy of one that is there takes that one's vector."""
        file_stamp = stamp(snapshot)
        with disk_errors(f"read {snapshot}"):
            jpeg = snapshot.read_bytes()
        digest = hashlib.sha256(jpeg).hexdigest()[:32]
        known = self._value("SELECT vector FROM entries WHERE stamp BETWEEN ? AND ?", f"{digest} ", f"{digest}!")
        vector = vector_from(known) if known else embed(jpeg)
        self.catalog.put_photos([(str(snapshot), f"{digest} {file_stamp}", vector)])
        with self.catalog.transaction() as database:
            database.execute("DELETE FROM waiting WHERE path = ?", [os.fsencode(snapshot)])

    def forget(self, snapshots: Iterable[Path]) -> None:
        """Removes snapshots from both the queue and the index."""
        rows = [[os.fsencode(snapshot)] for snapshot in snapshots]
        with self.catalog.transaction() as database:
            database.executemany("DELETE FROM waiting WHERE path = ?", rows)
            database.executemany("DELETE FROM entries WHERE path = ?", rows)

    def sweep(self) -> None:
        """Looks at the next few snapshots, round and round, and forgets those that have been deleted."""
        for table, start in self._swept_to.items():
            select = f"SELECT id, path FROM {table} WHERE id > ? ORDER BY id LIMIT {_SWEPT_AT_ONCE}"
            with self.catalog.transaction() as database:
                rows = database.execute(select, [start]).fetchall()
            paths = [os.fsdecode(path) for _, path in rows if path]
            if gone := [Path(path) for path in paths if is_gone(path)]:
                self.forget(gone)
            self._swept_to[table] = rows[-1][0] if len(rows) == _SWEPT_AT_ONCE else 0
