"""Finds and reads the user's files, and writes files atomically."""

import errno
import itertools
import json
import logging
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nano.errors import InputError, NanoError

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_WRONG_PLACE = (errno.EACCES, errno.EPERM, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP)
_SECTOR = 512


class DiskError(NanoError):
    """A failure to store something. `code` is the system's error number, if there is one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_full(self) -> bool:
        """Whether the disk is out of blocks or inodes, or the user is over a quota. Deleting files may help then."""
        return self.code in _NO_ROOM

    @property
    def is_wrong_place(self) -> bool:
        """Whether the path or its permissions are at fault, which no amount of waiting puts right."""
        return self.code in _WRONG_PLACE


@contextmanager
def disk_errors(action: str) -> Iterator[None]:
    """Turns an OSError into a DiskError that says "Cannot `action`", and why."""
    try:
        yield
    except OSError as cause:
        raise DiskError(f"Cannot {action}: {cause.strerror}.", cause.errno) from None


def make_folder(folder: Path) -> None:
    """Makes a folder and its parents. A link that leads nowhere is reported as a missing drive, and not as a file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as cause:
        if os.path.exists(cause.filename):
            raise
        raise OSError(errno.ENOENT, f"the link {cause.filename} leads nowhere. Mount its drive") from None


def nano_home() -> Path:
    """Returns the folder in which bundles and state are kept."""
    if home := os.environ.get("NANO_HOME"):
        return user_path(home).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nano"


def user_path(name: str | os.PathLike[str]) -> Path:
    """Checks a path that the user gave, and expands its ~."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise InputError(f"{name!r} is not a path.")
    return Path(os.path.expanduser(name))


def names_file(text: str, suffixes: tuple[str, ...]) -> bool:
    """Returns whether `text` is the path of a file with such a suffix, as opposed to a sentence that mentions one."""
    if not text.lower().endswith(suffixes) or "\0" in text:
        return False
    return len(text.split()) == 1 or text.startswith(("./", "../", "~/", "/")) or os.path.isfile(text)


def read_text(path: Path, error: type[NanoError] = InputError) -> str:
    """Reads a UTF-8, UTF-16 or UTF-32 file, without its byte order mark and with plain newlines."""
    try:
        data = path.read_bytes()
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from None
    not_text = error(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:  # a binary file
        raise not_text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, error: type[NanoError] = InputError) -> Any:
    try:
        return json.loads(read_text(path, error))
    except json.JSONDecodeError as cause:
        raise error(f"{path} is not valid JSON: {cause.msg} (line {cause.lineno}).") from None
    except RecursionError:
        raise error(f"{path} is nested too deeply.") from None
    except NanoError:
        raise
    except ValueError:  # Python refuses to convert thousands of digits.
        raise error(f"{path} holds a number that is too long.") from None


def read_json_object(path: Path, error: type[NanoError] = InputError) -> dict[str, Any]:
    value = read_json(path, error)
    if not isinstance(value, dict):
        raise error(f"{path} must hold a JSON object.")
    return value


def write_atomically(path: Path, data: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Writes a file so that, after a crash or on a full disk, it holds either its old content or all of `data`."""
    target = Path(os.path.realpath(path))  # so that a symbolic link stays one
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    with disk_errors(f"write {path}"):
        try:
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                if os.path.isfile(target):
                    partial.chmod(target.stat().st_mode)
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    flush_folder(target.parent)


def remove_partials(folder: Path) -> None:
    """Deletes the temporary files of writes that crashed. A recent one is kept, since it may be another process's."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if abs(time.time() - path.stat().st_mtime) > 60:
                path.unlink()


def flush_to_disk(path: Path) -> None:
    """Makes a file's content, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_folder(folder: Path) -> None:
    """Makes a folder's entries survive a power cut, if it can. Some file systems refuse."""
    with suppress(OSError):
        flush_to_disk(folder)


def is_blank(path: Path) -> bool:
    """Returns whether a file is empty or begins with nothing but zeros, which is how a power cut leaves a new one."""
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return not any(file.read(_SECTOR))
    except OSError:
        return False


def set_aside(path: Path) -> None:
    """Gives a damaged file or folder another name, with a warning, so that a new one can take its place."""
    suffixes = itertools.chain([".damaged"], (f".damaged-{number}" for number in itertools.count(2)))
    names = (path.with_name(path.name + suffix) for suffix in suffixes)
    aside = next(name for name in names if not os.path.lexists(name))
    with disk_errors(f"set aside {path}, which is damaged"):
        path.rename(aside)
    logger.warning("%s is damaged, perhaps by a power cut, and is made anew. The old one is now %s.", path, aside.name)
