"""Stores an image index in SQLite, so that it survives a crash. docs/clip.md describes the format."""

import errno
import logging
import os
import re
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.device.memory import megabytes
from nano.device.shares import MemoryClaim
from nano.disk_room import RoomMaker, size_on_disk
from nano.errors import InputError, NanoError
from nano.files import DiskError, disk_errors, flush_folder, flush_to_disk, set_aside
from nano_vision.nearest import BLOCK, Nearest

logger = logging.getLogger(__name__)

VERSION = 1
DATABASE = "index.sqlite"
FRAMES = "frames"
_SPARE_CANDIDATES = 100
"""Rounding to 8 bits reorders near-ties, so this many more than were asked for are scored exactly."""
_JOURNAL_PAGES = 32
"""SQLite's journal grows to this before it is reused. Its own default, 4 MB, would cost many frames on a full disk."""
_COMMIT_BYTES = 65_536
"""About what a commit or an opening writes: some pages of the journal, and the journal's index."""
_DAMAGE = ("not a database", "malformed", "no such table")
_FRAME_NAME = re.compile(r"[0-9]{12}\.jpg")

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


def vector_from(blob: bytes) -> Array:
    vector: Array = _vectors([blob])[0]
    return vector


def frame_path(folder: Path, id: int) -> Path:
    return folder / FRAMES / f"{id:012}.jpg"


class DamagedIndex(NanoError):
    """An index whose database SQLite cannot read."""


def set_index_aside(folder: Path) -> None:
    """Renames an index's database and frames, so that a new index can be made in its folder."""
    for name in (f"{DATABASE}-wal", FRAMES, DATABASE):
        if os.path.lexists(folder / name):
            set_aside(folder / name)


class _FrameFiles:
    """The saved frames, as what a full disk may cost. It needs no database, which cannot even be opened then."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        """Returns the files' names, oldest first."""
        try:
            with os.scandir(self._folder) as entries:
                return sorted(entry.name for entry in entries if _FRAME_NAME.fullmatch(entry.name))
        except OSError:
            return []

    def deletable_bytes(self) -> int:
        """Returns the size of the oldest thousand, which is more than any write needs."""
        size = 0
        for name in self.names()[:1000]:
            with suppress(OSError):
                size += size_on_disk((self._folder / name).stat())
        return size

    def delete_oldest(self) -> int | None:
        names = self.names()
        if not names:
            return None
        size = size_on_disk((self._folder / names[0]).stat())
        (self._folder / names[0]).unlink()
        return size


class Catalog:
    """An image index's database and saved frames. Any number of threads and processes may use it at once."""

    def __init__(self, folder: Path, create: bool) -> None:
        self.folder = folder
        self.is_damaged = False
        self.is_open = True
        self._lock = threading.Lock()
        self._nearest = Nearest()
        self._claim = MemoryClaim("image index")
        self._is_over_plan = False
        self._newest_id = 0
        self._refreshed_at: tuple[int, int] | None = None
        self._frames = _FrameFiles(folder / FRAMES)
        self._room = RoomMaker(folder, "frames", self._frames)
        if create:
            self._room.write(_COMMIT_BYTES, self._connect)
        elif not os.path.isfile(folder / DATABASE):
            raise InputError(f"There is no image index in {folder}. Make one with: nano-edge index FOLDER")
        else:
            self._connect()

    def _connect(self) -> None:
        with self._readable_errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.folder / DATABASE, timeout=10, check_same_thread=False)
            try:
                self._prepare()
                self._identity = (self.folder / DATABASE).stat()
            except BaseException:
                self._database.close()
                raise

    def _prepare(self) -> None:
        has_frames = bool(self._frames.names())
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(
                f"The index {self.folder} has format {version}, and this nano reads {VERSION}. Upgrade nano."
            )
        if not version:
            if has_frames:  # The database that listed them is lost, and new frames would take their names.
                set_aside(self.folder / FRAMES)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.executescript(_TABLES)
        self._database.execute(f"PRAGMA wal_autocheckpoint = {_JOURNAL_PAGES}")

    @property
    def is_in_place(self) -> bool:
        """Whether the folder still holds this database, and has not been removed, replaced or mounted over."""
        try:
            return os.path.samestat((self.folder / DATABASE).stat(), self._identity)
        except OSError:
            return False

    @contextmanager
    def _readable_errors(self) -> Iterator[None]:
        action = f"use the image index {self.folder}"
        try:
            with disk_errors(action):
                yield
        except sqlite3.Error as cause:
            if any(symptom in str(cause) for symptom in _DAMAGE):
                self.is_damaged = True
                raise DamagedIndex(f"Cannot {action}: {cause}. Delete it, or choose another.") from None
            if isinstance(cause, sqlite3.OperationalError):
                # SQLite does not pass on the system's error, so a write of our own shows what the disk says.
                with disk_errors(action), tempfile.TemporaryFile(dir=self.folder) as probe:
                    probe.write(bytes(_COMMIT_BYTES))
            raise DiskError(f"Cannot {action}: {cause}.", errno.ENOSPC if "is full" in str(cause) else None) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._readable_errors(), self._database:
            yield self._database

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            self._nearest = Nearest()
            self._claim.release()
            self._database.close()

    def __len__(self) -> int:
        with self.transaction() as database:
            return int(database.execute("SELECT count(*) FROM entries").fetchone()[0])

    def model(self) -> tuple[str, Array] | None:
        """Returns the name and the probe vector of the model that made the index, or None if none is recorded."""
        with self.transaction() as database:
            row = database.execute("SELECT name, probe FROM model").fetchone()
        if row is None:
            return None
        name, probe = row
        return name, vector_from(probe)

    def claim(self, name: str, probe: Array) -> None:
        """Records the model, unless one is recorded already."""
        with self.transaction() as database:
            database.execute(
                "INSERT INTO model SELECT ?, ? WHERE NOT EXISTS (SELECT * FROM model)", (name, _blob(probe))
            )

    def stamps(self) -> dict[str, str]:
        with self.transaction() as database:
            rows = database.execute("SELECT path, stamp FROM entries WHERE path IS NOT NULL")
            return {os.fsdecode(path): stamp for path, stamp in rows}

    def put_photos(self, photos: Iterable[tuple[str, str, Array]]) -> None:
        """Adds or replaces photos. Each is a path, a stamp that changes when the file does, and a vector."""
        rows = ((os.fsencode(path), stamp, _blob(vector)) for path, stamp, vector in photos)
        with self.transaction() as database:
            database.executemany("INSERT OR REPLACE INTO entries (path, stamp, vector) VALUES (?, ?, ?)", rows)

    def drop_photos(self, paths: Iterable[str]) -> None:
        with self.transaction() as database:
            database.executemany("DELETE FROM entries WHERE path = ?", ([os.fsencode(path)] for path in paths))

    def frame_path(self, id: int) -> Path:
        return frame_path(self.folder, id)

    def put_frame(self, jpeg: bytes, source: str, time: float, vector: Array, quota: int) -> None:
        """Saves a frame, and deletes the oldest others: until all are within `quota` bytes, and on a full disk."""
        values = (source.encode(errors="replace").decode(), time, len(jpeg) + 2 * len(vector), _blob(vector))
        self._room.write(len(jpeg) + _COMMIT_BYTES, partial(self._insert_frame, jpeg, values, quota))

    def find_frames(self, source: str, time: float) -> list[int]:
        """Returns the ids of the saved copies of one frame."""
        select = "SELECT id FROM entries WHERE path IS NULL AND source = ? AND time = ?"
        with self.transaction() as database:
            return [id for (id,) in database.execute(select, (source.encode(errors="replace").decode(), float(time)))]

    def drop_frames(self, ids: Iterable[int]) -> None:
        """Deletes saved frames. The file goes first, since that needs no room, and no search shows a frame without."""
        with self.transaction() as database:
            for id in ids:
                self.frame_path(id).unlink(missing_ok=True)
                database.execute("DELETE FROM entries WHERE id = ? AND path IS NULL", [id])

    def _insert_frame(self, jpeg: bytes, values: tuple[Any, ...], quota: int) -> None:
        """Writes the file before the commit. After a crash between the two, the next frame takes its id and file."""
        path = None
        try:
            with self.transaction() as database:
                id = database.execute(
                    "INSERT INTO entries (source, time, bytes, vector) VALUES (?, ?, ?, ?)", values
                ).lastrowid
                assert id
                path = self.frame_path(id)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(jpeg)
                flush_to_disk(path)
                flush_folder(path.parent)
                self._drop_old_frames(database, id, quota)
        except NanoError:
            if path:
                with suppress(OSError):
                    path.unlink()
            raise

    def _drop_old_frames(self, database: sqlite3.Connection, newest: int, quota: int) -> None:
        """Drops the oldest frames while they are over the quota, or their files have gone to make room."""
        frames = "FROM entries INDEXED BY frames WHERE path IS NULL"
        excess = database.execute(f"SELECT total(bytes) {frames}").fetchone()[0] - quota
        while True:
            id, size = database.execute(f"SELECT id, bytes {frames} ORDER BY id").fetchone()
            if id >= newest or (excess <= 0 and self.frame_path(id).exists()):
                return
            database.execute("DELETE FROM entries WHERE id = ?", [id])
            self.frame_path(id).unlink(missing_ok=True)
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
        self._plan_vectors()

    def _plan_vectors(self) -> None:
        """Puts the vectors into the memory plan. If it has no room they are kept all the same, with a warning."""
        size = self._nearest.nbytes
        fits = self._claim.try_resize(size)
        if not fits and not self._is_over_plan:
            logger.warning("The memory plan has no room for the %s that %s takes.", megabytes(size), self.folder)
        self._is_over_plan = not fits

    def search(self, query: Array, count: int) -> list[dict[str, Any]]:
        """Returns the `count` best matches. Candidates are found in 8 bits, and then scored exactly."""
        results: list[dict[str, Any]] = []
        with self.transaction() as database:
            database.execute("BEGIN")  # so that another process's changes do not show halfway
            self._refresh_vectors(database)
            for id in self._nearest.candidates(query, count + _SPARE_CANDIDATES):
                row = database.execute("SELECT path, source, time, vector FROM entries WHERE id = ?", [id]).fetchone()
                path, source, time, blob = row
                if not path and not self.frame_path(id).exists():  # It has been deleted to make room.
                    continue
                result = {"path": os.fsdecode(path or self.frame_path(id)), "score": float(vector_from(blob) @ query)}
                results.append(result if path else result | {"source": source, "time": time})
        return sorted(results, key=lambda result: -result["score"])[:count]
