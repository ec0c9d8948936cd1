"""Shows on stderr how far a pass over the pictures has come."""

import logging
import os
import sys
import time

from nano_plugins.commands.evaluation.text import printable

logger = logging.getLogger(__name__)

_LOG_SECONDS = 10
_REDRAW_SECONDS = 0.1


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


class Progress:
    """Redraws one line on a terminal, and anywhere else logs a line now and then."""

    def __init__(self, title: str, total: int) -> None:
        self._title = printable(title)
        self._total = total
        self._done = 0
        self._started = self._shown = time.monotonic()
        self._redraws = sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)

    def __enter__(self) -> "Progress":
        if self._redraws:
            self._draw(self._status())
        return self

    def __exit__(self, *exception: object) -> None:
        if self._redraws:
            self._draw("")

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def _status(self) -> str:
        status = f"{self._done} of {self._total} pictures"
        if self._done:
            status += f", about {_duration(self.elapsed / self._done * (self._total - self._done))} left"
        return f"{status} ({self._title})"

    def _draw(self, line: str) -> None:
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r\x1b[K{line[: width - 1]}", end="", file=sys.stderr, flush=True)

    def advance(self) -> None:
        self._done += 1
        pause = _REDRAW_SECONDS if self._redraws else _LOG_SECONDS
        if time.monotonic() - self._shown < pause or self._done == self._total:
            return
        self._shown = time.monotonic()
        if self._redraws:
            self._draw(self._status())
        else:
            logger.info("%s", self._status())
