"""The folder in which the server keeps what must outlast a restart. One server at a time may use it."""

import fcntl
import logging
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from nano.errors import NanoError
from nano.files import DiskError, disk_errors, is_blank, nano_home, set_aside, write_atomically

logger = logging.getLogger(__name__)

_LOCK_SECONDS = 2
"""How long to wait for the lock. A server that has just been killed holds it until the system has freed its memory."""
_RETRY_SECONDS = 2

_locks: dict[Path, int] = {}
"""The descriptor of each folder that this process has locked."""


def _drop_locks() -> None:
    """Closes a forked child's copies of the locks, or it would hold them after the server's end."""
    while _locks:
        os.close(_locks.popitem()[1])


os.register_at_fork(after_in_child=_drop_locks)


def _holder(descriptor: int) -> str:
    """Names the process that has locked a folder, if the system shows it. One in another container is hidden."""
    with suppress(OSError):
        pattern = rf"FLOCK +\w+ +WRITE +([1-9]\d*) +\w+:\w+:{os.fstat(descriptor).st_ino} "
        if found := re.search(pattern, Path("/proc/locks").read_text()):
            return f"Another server (process {found[1]})"
    return "Another server"


def _lock(folder: Path) -> None:
    """Locks the folder itself, which needs no room on its disk. The system unlocks it however the process ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                holder = _holder(descriptor)
                os.close(descriptor)
                raise NanoError(f"{holder} is using {folder}. Stop it, or give this one another NANO_HOME.") from None
            time.sleep(0.05)
        except OSError as cause:
            logger.warning("Cannot lock %s: %s. Take care to run only one server on it.", folder, cause.strerror)
            break
    if folder in _locks:
        os.close(_locks[folder])
    _locks[folder] = descriptor


def _claim(folder: Path) -> None:
    """Makes the folder and locks it, unless this process has done so already."""
    with disk_errors(f"write to {folder}"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder in _locks and os.path.samestat(os.fstat(_locks[folder]), folder.stat()):
            return
        was_replaced = folder in _locks
        _lock(folder)
        if was_replaced:  # A store may have made it again, open to other users.
            folder.chmod(0o700)


def _keep_claimed(folder: Path) -> None:
    """Claims the folder again whenever it has been removed or mounted anew, or could not be made at first."""
    problem = None
    while True:
        time.sleep(_RETRY_SECONDS)
        try:
            if folder.parent.is_dir():
                _claim(folder)
        except (NanoError, OSError) as error:
            if str(error) != problem and not isinstance(error, DiskError):
                logger.warning("%s", error)
            problem = str(error)


def open_state_folder() -> Path:
    """Returns the server's folder, made and locked. On a full or read-only disk, that is done when it can be."""
    folder = nano_home() / "serve"
    try:
        _claim(folder)
    except DiskError as error:
        if error.is_wrong_place:
            raise NanoError(f"{error} Change NANO_HOME.") from None
        logger.warning("%s The server starts without it, and keeps trying.", error)
    threading.Thread(target=_keep_claimed, args=[folder], name="nano-state-folder", daemon=True).start()
    return folder


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _replace(path: Path, data: bytes, mode: int) -> None:
    with disk_errors(f"write {path}"):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if is_blank(path):
            path.unlink()
            logger.warning("%s was blank, perhaps after a power cut, and is made anew.", path)
        elif path.exists():
            set_aside(path)
    write_atomically(path, data, mode)


def renew(path: Path, data: bytes, mode: int = 0o666) -> bool:
    """Writes a state file that is missing or damaged, and returns whether that worked.

    On a full or read-only disk it warns, and goes on trying in the background. It leaves alone a file that appears
    meanwhile, such as the user's own on a drive that is mounted late.
    """
    damaged = _content(path)

    def keep_trying() -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            if _content(path) not in (None, damaged):
                logger.warning("%s has been written by somebody else. Restart the server to use it.", path)
                return
            with suppress(DiskError):
                _replace(path, data, mode)
                logger.info("%s has been written.", path)
                return

    try:
        _replace(path, data, mode)
    except DiskError as error:
        if error.is_wrong_place:
            raise
        logger.warning("%s It will be written as soon as the disk allows.", error)
        threading.Thread(target=keep_trying, name="nano-state-file", daemon=True).start()
        return False
    return True
