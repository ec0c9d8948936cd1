"""Finds and reads the user's files, and writes files atomically."""

import json
import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from nano.errors import InputError, NanoError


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


def read_json_object(path: Path, error: type[NanoError] = InputError) -> dict[str, Any]:
    value = read_json(path, error)
    if not isinstance(value, dict):
        raise error(f"{path} must hold a JSON object.")
    return value


def write_atomically(path: Path, data: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Writes a file so that, after a crash or on a full disk, it holds either its old content or all of `data`."""
    target = Path(os.path.realpath(path))  # so that a symbolic link stays one
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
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
    except OSError as cause:
        raise NanoError(f"Cannot write {path}: {cause.strerror}.") from None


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
