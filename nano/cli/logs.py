"""Sets up logging to stderr. Lines are plain, except that those for systemd's journal carry a priority.

Every message, a library's too, goes through `nano.safe_text`. Where it is written, repeats are limited.
"""

import logging
import os
import re
import sys
import threading
import time
from functools import cache
from types import TracebackType

from nano.cli.log_limits import RepeatLimit
from nano.cli.log_writer import LogWriter
from nano.safe_text import error_lines, indented, safe_lines, traceback_lines

LEVELS = ("debug", "info", "warning", "error", "critical")
_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}
_RELEASE_SECONDS = 10
_QUERY = re.compile(r'\?[^\s"]*')


class _SafeRecord(logging.LogRecord):
    """A record whose message is safe in any handler, including one that a library adds for itself."""

    def getMessage(self) -> str:
        return safe_lines(self._lines())

    def _lines(self) -> list[str]:
        """Returns the message's lines. Only a last argument can add any: an error's own, or a block after a break."""
        message = super().getMessage()
        if str(self.name).startswith("uvicorn"):  # A client may put anything into a request's query.
            return [_QUERY.sub("", message).rstrip("\n")]
        if not (isinstance(self.args, tuple) and self.args and str(self.msg).endswith("%s")):
            return [message]
        last = self.args[-1]
        head = message.removesuffix(str(last))
        if str(self.msg).endswith("\n%s"):
            return [head.removesuffix("\n"), *indented(str(last).split("\n"))]
        first, *rest = error_lines(last) if isinstance(last, BaseException) else [str(last)]
        return [head + first, *indented(rest)]


def _stderr_is_journal() -> bool:
    """Returns whether JOURNAL_STREAM names stderr. That it is set is not enough: a terminal may have inherited it."""
    try:
        status = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError, AttributeError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


def _with_priority(text: str, level: str) -> str:
    """Starts each line with its syslog priority, such as <4>, which the journal reads."""
    priority = _SYSLOG_PRIORITIES.get(level.lower(), _SYSLOG_PRIORITIES["info"])
    return "\n".join(f"<{priority}>{line}" for line in text.split("\n"))


@cache
def _stderr_writer() -> LogWriter:
    return LogWriter(2)


class _Handler(logging.Handler):
    """Writes to stderr, and never waits long for its reader. It limits repeats, unless the level is debug."""

    def __init__(self, limits_repeats: bool) -> None:
        super().__init__(logging.DEBUG)
        self._stream = sys.stderr
        self._is_journal = _stderr_is_journal()
        # A program that has replaced sys.stderr gets the messages there.
        self._writer = _stderr_writer() if sys.stderr and sys.stderr is sys.__stderr__ else None
        # Messages that differ only in their numbers may be about many files, so far more of those pass.
        limits = [RepeatLimit(burst=20, seconds=600), RepeatLimit(burst=2000, seconds=600, ignores_numbers=True)]
        self._limits = limits if limits_repeats else []
        self._timer: threading.Timer | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            plain = logging.makeLogRecord({"msg": record.getMessage(), "levelname": record.levelname})
            plain.created = record.created
            if not all(limit.admits(plain, time.monotonic()) for limit in self._limits):
                self._release_later()
                return
            error = record.exc_info[1] if record.exc_info else None
            self._write(f"{plain.msg}\n{safe_lines(traceback_lines(error))}" if error else plain.msg, plain.levelname)
        except Exception as error:  # logging's own handleError would print the message's raw arguments.
            self._write(f"A message of {record.name} could not be logged: {type(error).__name__}.", "error")

    def _write(self, text: str, level: str) -> None:
        if self._is_journal:
            text = _with_priority(text, level)
        if self._writer:
            self._writer.write(f"{text}\n".encode(self._stream.encoding, "backslashreplace"))
        elif self._stream and not self._stream.closed:
            print(text, file=self._stream, flush=True)

    def _release_later(self) -> None:
        if not self._timer:
            self._timer = threading.Timer(_RELEASE_SECONDS, self._release)
            self._timer.daemon = True
            self._timer.start()

    def _release(self, everything: bool = False) -> None:
        """Writes the held messages whose turn has come, in the order in which they last happened."""
        self.acquire()
        try:
            released = [each for limit in self._limits for each in limit.release(time.monotonic(), everything)]
            for record, left_out in sorted(released, key=lambda each: each[0].created):
                note = f" (and {left_out} more like it)" if left_out else ""
                self._write(record.msg + note, record.levelname)
            self._timer = None
            if any(limit.is_holding for limit in self._limits):
                self._release_later()
        finally:
            self.release()

    def flush(self) -> None:
        """Writes all that is held back. logging calls this at exit."""
        self._release(everything=True)
        if self._writer:
            self._writer.flush()


def _log_crash(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    logging.getLogger("nano").critical("nano has failed in a way that it should not have.", exc_info=error)


def _log_thread_crash(crash: threading.ExceptHookArgs) -> None:
    if not isinstance(crash.exc_value, SystemExit):
        logging.getLogger("nano").critical("A thread has failed.", exc_info=crash.exc_value)


def print_error(error: BaseException) -> None:
    """Prints an error's message after all that has been logged. It works at any level, and before `set_up_logs`."""
    for handler in logging.getLogger("nano").handlers:
        handler.flush()
    text = f"Error: {safe_lines(error_lines(error))}"
    print(_with_priority(text, "error") if _stderr_is_journal() else text, file=sys.stderr)


def set_up_logs(level: str) -> None:
    logging.setLogRecordFactory(_SafeRecord)
    handler = _Handler(limits_repeats=level != "debug")
    thresholds = dict.fromkeys(("nano", "nano_plugins", "nano_vision"), level)
    # uvicorn's warnings are hidden, since any client can cause them and could fill the disk that way.
    # Its debug messages always are, since they show each websocket's headers and messages.
    thresholds["uvicorn"] = "info" if level == "debug" else "error"
    thresholds["asyncio"] = "error"
    for name, threshold in thresholds.items():
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(threshold.upper())
    # This gets the warnings of the loggers that have no handler, such as those of a user's own nodes.
    logging.lastResort = _Handler(limits_repeats=level != "debug")
    logging.lastResort.setLevel(logging.WARNING)
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _log_crash
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _log_thread_crash
