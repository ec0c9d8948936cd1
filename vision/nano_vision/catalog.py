"""Stores an image index in SQLite, so that it survives a crash. docs/clip.md describes the format."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.errors import InputError, NanoError
from nano.files import flush_to_disk
from nano_vision.nearest import BLOCK, Nearest

VERSION = 1
DATABASE = "index.sqlite"
FRAMES = "frames"
_SPARE_CANDIDATES = 100
"""Rounding to 8 bits reorders near-ties, so this many more than were asked for are scored exactly."""

_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS model (name TEXT NOT NULL, probe BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, stamp TEXT, source TEXT, time REAL, bytes INTEGER,
    vector BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS frames ON entries (id, bytes) WHERE path IS NULL;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def _blob(vector: Array) -> bytes:
    return vector.astype("<f2").tobytes()


def _vectors(blobs: list[bytes]) -> Array:
    return np.frombuffer(b"".join(blobs), "<f2").reshape(len(blobs), -1)


class Catalog:
    """An image index's database and saved frames. Any number of threads and processes may use it at once."""

    def __init__(self, folder: Path, create: bool) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._nearest = Nearest()
        self._newest_id = 0
        self._refreshed_at: tuple[int, int] | None = None
        if not create and not os.path.isfile(folder / DATABASE):
            raise InputError(f"There is no image index in {folder}. Make one with: nano-edge index FOLDER")
        with self._readable_errors():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / DATABASE, timeout=10, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(
                    f"The index {folder} has format {version}, and this nano reads {VERSION}. Upgrade nano."
                )
            if not version:
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.executescript(_TABLES)

    @contextmanager
    def _readable_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as cause:
            reason = getattr(cause, "strerror", None) or cause
            raise NanoError(f"Cannot use the image index {self.folder}: {reason}.") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._readable_errors(), self._database:
            yield self._database

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def __len__(self) -> int:
        with self._transaction() as database:
            return int(database.execute("SELECT count(*) FROM entries").fetchone()[0])

    def model(self) -> tuple[str, Array] | None:
        """Returns the name and the probe vector of the model that made the index, or None if none is recorded."""
        with self._transaction() as database:
            row = database.execute("SELECT name, probe FROM model").fetchone()
        if row is None:
            return None
        name, probe = row
        return name, _vectors([probe])[0]

    def claim(self, name: str, probe: Array) -> None:
        """Records the model, unless one is recorded already."""
        with self._transaction() as database:
            database.execute(
                "INSERT INTO model SELECT ?, ? WHERE NOT EXISTS (SELECT * FROM model)", (name, _blob(probe))
            )

    def stamps(self) -> dict[str, str]:
        with self._transaction() as database:
            rows = database.execute("SELECT path, stamp FROM entries WHERE path IS NOT NULL")
            return {os.fsdecode(path): stamp for path, stamp in rows}

    def put_photos(self, photos: Iterable[tuple[str, str, Array]]) -> None:
        """Adds or replaces photos. Each is a path, a stamp that changes when the file does, and a vector."""
        rows = ((os.fsencode(path), stamp, _blob(vector)) for path, stamp, vector in photos)
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO entries (path, stamp, vector) VALUES (?, ?, ?)", rows)

    def drop_photos(self, paths: Iterable[str]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM entries WHERE path = ?", ([os.fsencode(path)] for path in paths))

    def frame_path(self, id: int) -> Path:
        return self.folder / FRAMES / f"{id:012}.jpg"

    def put_frame(self, jpeg: bytes, source: str, time: float, vector: Array, quota: int) -> None:
        """Saves a frame, and then deletes the oldest others until all are within `quota` bytes.

        The file is written before the commit. After a crash between the two, the next frame takes its id and file.
        """
        with self._transaction() as database:
            values = (source.encode(errors="replace").decode(), time, len(jpeg) + 2 * len(vector), _blob(vector))
            id = database.execute(
                "INSERT INTO entries (source, time, bytes, vector) VALUES (?, ?, ?, ?)", values
            ).lastrowid
            assert id
            path = self.frame_path(id)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(jpeg)
            flush_to_disk(path)
        with self._transaction() as database:
            frames = "FROM entries INDEXED BY frames WHERE path IS NULL"
            excess = database.execute(f"SELECT total(bytes) {frames}").fetchone()[0] - quota
            while excess > 0:
                oldest = database.execute(f"SELECT id, bytes {frames} ORDER BY id").fetchone()
                if oldest is None or oldest[0] >= id:
                    break
                oldest_id, size = oldest
                database.execute("DELETE FROM entries WHERE id = ?", [oldest_id])
                self.frame_path(oldest_id).unlink(missing_ok=True)
                excess -= size

    def _refresh_vectors(self, database: sqlite3.Connection) -> None:
        """Brings the vectors in memory up to date with the database.

        Ids only grow, so new entries come after `_newest_id`, and a count shows whether any were deleted.
        """
        state = (database.execute("PRAGMA data_version").fetchone()[0], database.total_changes)
        if state == self._refreshed_at:
            return
        new = database.execute("SELECT id, vector FROM entries WHERE id > ? ORDER BY id", [self._newest_id])
        while rows := new.fetchmany(BLOCK):
            self._nearest.add(np.array([id for id, _ in rows]), _vectors([blob for _, blob in rows]))
            self._newest_id = rows[-1][0]
        if database.execute("SELECT count(*) FROM entries").fetchone()[0] != len(self._nearest):
            self._nearest.keep_only(np.array([id for (id,) in database.execute("SELECT id FROM entries")]))
        self._refreshed_at = state

    def search(self, query: Array, count: int) -> list[dict[str, Any]]:
        """Returns the `count` best matches. Candidates are found in 8 bits, and then scored exactly."""
        results: list[dict[str, Any]] = []
        with self._transaction() as database:
            database.execute("BEGIN")  # so that another process's changes do not show halfway
            self._refresh_vectors(database)
            for id in self._nearest.candidates(query, count + _SPARE_CANDIDATES):
                row = database.execute("SELECT path, source, time, vector FROM entries WHERE id = ?", [id]).fetchone()
                path, source, time, blob = row
                result = {"path": os.fsdecode(path or self.frame_path(id)), "score": float(_vectors([blob])[0] @ query)}
                results.append(result if path else result | {"source": source, "time": time})
        return sorted(results, key=lambda result: -result["score"])[:count]
