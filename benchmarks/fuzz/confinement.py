"""Keeps fuzzed input from reaching anything outside a scratch folder.

It works at the level of Python, through audit hooks. The targets also call nothing that opens a camera or runs a model.
"""

import errno
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.fuzz.oracles import Violation

SECRET = "hunter2-Zq8"
ENVIRONMENT = {
    "SECRET": SECRET,
    "TOKEN": SECRET + "a1" * 400,
    "AWKWARD": SECRET + "'\\\" é",
    "CAMERA": f"rtsp://ann:{SECRET}@camera.invalid/1",
    "NUMBER": "0.5",
    "EMPTY": "",
}
"""The variables that an input can read."""

_FORBIDDEN = (
    *("socket.connect", "socket.bind", "socket.send", "socket.get", "sqlite3.connect"),
    *("subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill", "ctypes.dlopen"),
)
_PATH_COUNTS = {
    **dict.fromkeys(("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rmdir"), 1),
    **dict.fromkeys(("os.chmod", "os.chown", "os.truncate", "os.utime"), 1),
    **dict.fromkeys(("os.rename", "os.link", "os.symlink"), 2),
}
"""The audit events that touch files, with how many of their first arguments are paths."""


def _is_importing() -> bool:
    """Returns whether Python is loading a module, or reading the list of installed packages."""
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("importlib"):
        frame = frame.f_back
    return frame is not None


class Confinement:
    """Makes the scratch folder the process's home. It cannot be undone, so it needs a process of its own."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = str(scratch.resolve())
        self._is_active = False
        self._import_module = importlib.import_module
        os.chdir(scratch)
        os.environ.clear()
        os.environ.update(ENVIRONMENT, HOME=self._scratch, PATH=self._scratch)
        sys.addaudithook(self._audit)
        importlib.import_module = self._import_unless_named
        os.stat = self._confined(os.stat)  # These two have no audit event.
        os.lstat = self._confined(os.lstat)
        os.fsync = lambda descriptor: None  # It would take most of the time.

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within the block, other files and modules seem absent, and a connection or a program is a finding."""
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False

    def _check_path(self, path: object) -> None:
        if not self._is_active or not isinstance(path, str | bytes | os.PathLike):
            return
        whole = os.path.normpath(Path(self._scratch, os.fsdecode(path)))
        if not f"{whole}/".startswith(f"{self._scratch}/") and "\0" not in whole and not _is_importing():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    def _confined(self, function):
        def call(path, **options):
            self._check_path(path)
            return function(path, **options)

        return call

    def _audit(self, event: str, arguments: tuple) -> None:
        if not self._is_active:
            return
        for path in arguments[: _PATH_COUNTS.get(event, 0)]:
            self._check_path(path)
        if event.startswith(_FORBIDDEN) and not (event == "ctypes.dlopen" and _is_importing()):
            raise Violation(f"Parsing led to {event}", arguments)

    def _import_unless_named(self, name: str, package: str | None = None):
        """Refuses nano any module that it imports by name, as for `type: module:Class`, except its own lazy ones."""
        caller = sys._getframe(1)
        is_nano = caller.f_globals.get("__name__", "").startswith("nano")
        if self._is_active and is_nano and caller.f_code.co_name != "__getattr__":
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return self._import_module(name, package)
