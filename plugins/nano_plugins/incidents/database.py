"""Opens the SQLite database of an incident store, and says what is wrong with it in the user's terms."""

import errno
import fcntl
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from nano.errors import InputError, NanoError
from nano.files import DiskError, disk_errors, make_folder, set_aside
from nano_plugins.incidents import schema
from nano_plugins.incidents.files import SNAPSHOTS

DATABASE = "incidents.sqlite"
JOURNAL = f"{DATABASE}-journal"
COMMIT_BYTES = 65_536
"""About what one commit writes."""
_BUSY_SECONDS = 10
_DAMAGE = ("not a database", "malformed", "no such table", "no such column", "no such index", "Could not decode")


class DamagedStore(NanoError):
    """A store whose database SQLite cannot read."""


class Database:
    """Gives each transaction a connection of its own, so it follows a folder that is removed or mounted anew.

    It uses a rollback journal and not a write-ahead log, so reading needs no room and no permission to write.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / DATABASE
        self._damaged: os.stat_result | None = None

    def _status(self) -> os.stat_result | None:
        try:
            return self._path.stat()
        except FileNotFoundError:
            return None

    @contextmanager
    def _readable_errors(self, action: str, is_writing: bool) -> Iterator[None]:
        with disk_errors(action):
            status = self._status()
            try:
                yield
            except sqlite3.Error as cause:
                if any(symptom in str(cause) for symptom in _DAMAGE):
                    self._damaged = status
                    raise DamagedStore(
                        f"Cannot {action}: {DATABASE} is damaged ({cause}). "
                        "It is set aside, and a new one is begun, when the next incident is stored."
                    ) from None
                # SQLite does not pass on the system's error, so an attempt of our own shows what the disk says.
                if is_writing:
                    with tempfile.TemporaryFile(dir=self._folder) as probe:
                        probe.write(bytes(COMMIT_BYTES))
                if status and not os.access(self._path, os.W_OK if is_writing else os.R_OK):
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES)) from None
                code = errno.ENOSPC if "is full" in str(cause) else None
                raise DiskError(f"Cannot {action}: {cause}.", code) from None

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
        connection.row_factory = sqlite3.Row
        return connection

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > schema.VERSION:
            raise InputError(
                f"The incidents in {self._folder} have format {version}, and this nano reads {schema.VERSION}. "
                "Upgrade nano."
            )
        return bool(version)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection | None]:
        """Yields a view that does not change meanwhile, or None if nothing has been stored yet."""
        with self._readable_errors(f"read the incidents in {self._folder}", is_writing=False):
            if not self._status():
                yield None
                return
            with closing(self._connect("rw")) as connection:  # With "ro", it could not undo a write that was killed.
                connection.execute("BEGIN")
                yield connection if self._has_tables(connection) else None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yields a transaction, during which no other thread or process writes. It makes the store if need be."""
        with self._readable_errors(f"keep incidents in {self._folder}", is_writing=True):
            make_folder(self._folder)
            with closing(self._connect("rwc")) as connection:
                # The journal keeps its room between commits, so a full disk still lets old incidents be deleted.
                connection.execute("PRAGMA journal_mode = PERSIST")
                connection.execute(f"PRAGMA journal_size_limit = {2 * COMMIT_BYTES}")
                if not self._has_tables(connection):
                    self._create_tables(connection)
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")

    def _create_tables(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA auto_vacuum = FULL")
        connection.execute("BEGIN IMMEDIATE")
        if not self._has_tables(connection):  # Another process may have been quicker.
            snapshots = self._folder / SNAPSHOTS
            if any(snapshots.glob("*.jpg")):  # The database that listed them is lost, so no quota would cover them.
                set_aside(snapshots)
            for statement in schema.STATEMENTS:
                connection.execute(statement)
        connection.execute("COMMIT")

    def set_aside_if_damaged(self) -> None:
        """Renames a database that was found damaged, unless it has been replaced since."""
        damaged = self._damaged
        if damaged is None:
            return
        with disk_errors(f"keep incidents in {self._folder}"), suppress(FileNotFoundError):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                with suppress(OSError):  # Some network file systems cannot lock a folder.
                    fcntl.flock(folder, fcntl.LOCK_EX)  # Another process must not rename the new database.
                if os.path.samestat(damaged, self._path.stat()):
                    set_aside(self._path)
            finally:
                os.close(folder)
        self._damaged = None

    def size(self, connection: sqlite3.Connection) -> int:
        """Returns the bytes that the database and its journal take once this transaction is committed."""
        pages, free_pages, page_size = (
            int(connection.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        journal = 0
        with suppress(FileNotFoundError):
            journal = min((self._folder / JOURNAL).stat().st_size, 2 * COMMIT_BYTES)
        return (pages - free_pages) * page_size + journal
