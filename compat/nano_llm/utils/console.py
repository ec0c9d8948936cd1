"""NanoLLM's helpers for printing tables, setting up logs and catching Ctrl+C."""

import logging
import math
import signal
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from nano.cli.logs import LEVELS
from nano.errors import choose


def print_table(rows: Any, header: Any = None, footer: Any = None, **kwargs: Any) -> None:
    """Prints a dict, or a list of rows, as a table."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(show_header=False)
    body = rows.items() if isinstance(rows, Mapping) else rows
    for row in filter(None, [header, *body, footer]):
        cells = row if isinstance(row, list | tuple) else [row]
        table.add_row(*(Text(f"{cell:.6g}" if isinstance(cell, float) else str(cell)) for cell in cells))
    Console().print(table)


class LogFormatter:
    @staticmethod
    def config(level: str = "info", **kwargs: Any) -> None:
        """Shows the program's own log, and nano's, from this level up."""
        logging.basicConfig(format="%(asctime)s | %(levelname)s | %(message)s", datefmt="%H:%M:%S")
        logging.getLogger().setLevel(choose("log level", level, LEVELS).upper())
        # These would log every request, and every chunk of a file.
        for library in ("httpx", "httpcore", "httpx2", "httpcore2", "PIL"):
            logging.getLogger(library).setLevel(logging.WARNING)


class KeyboardInterrupt:
    """Catches Ctrl+C, and is then true until `reset`. A second press within `timeout` seconds ends the program."""

    def __init__(self, callback: Callable[[], object] | None = None, timeout: float | None = 2.0) -> None:
        self.callback = callback
        self.timeout = timeout
        self.interrupted = False
        self._last_press = -math.inf
        signal.signal(signal.SIGINT, self._pressed)

    def _pressed(self, number: int, frame: object) -> None:
        if time.monotonic() - self._last_press < (self.timeout or 0):
            sys.exit(128 + number)
        self._last_press = time.monotonic()
        self.interrupted = True
        if self.callback:
            self.callback()

    def __bool__(self) -> bool:
        return self.interrupted

    def reset(self) -> None:
        self.interrupted = False
