"""One line of the command's output, whether it comes from an incident or from an event log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    """An incident or an event."""

    date: float
    record: dict[str, Any]
    """Its fields as JSON, which include `id` and `date`."""
    files: dict[str, Path]
    """Its snapshot and its clip if it has them, by their keys in `record`."""
    cells: dict[str, str]
    """What the table shows of it, by the names of the columns."""
