"""Writes entries as a table, as JSON lines, as CSV, or into a folder together with their files."""

import csv
import json
import logging
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from nano.errors import InputError
from nano.files import disk_errors, make_folder, write_atomically
from nano.safe_text import escape_controls
from nano_plugins.commands.evaluation.report import table
from nano_plugins.commands.events.entry import Entry
from nano_plugins.incidents.record import Incident

logger = logging.getLogger(__name__)

RECORDS = "records.jsonl"
INCIDENT_COLUMNS = (*(field.name for field in fields(Incident)), "duration")
EVENT_COLUMNS = ("id", "date", "source", "time", "rule", "event", "prompt", "text", "snapshot", "other")
"""`other` is a JSON object of an event's remaining fields."""
_TABLE_COLUMNS = ("Id", "Time", "In video", "Lasted", "Rule", "Camera", "Score", "Mark", "Prompt", "What")
_FORMULA_STARTS = ("=", "+", "-", "@")


def _local(date: float) -> datetime:
    return datetime.fromtimestamp(date).astimezone()


def print_table(entries: Iterable[Entry]) -> int:
    """Prints the columns in which there is anything, and returns the number of entries, as all the writers do."""
    rows = [
        {"Id": str(entry.record["id"]), "Time": f"{_local(entry.date):%Y-%m-%d %H:%M:%S}"} | entry.cells
        for entry in entries
    ]
    columns = [name for name in _TABLE_COLUMNS if any(row.get(name) for row in rows)]
    if rows:
        for line in table([columns, *([row.get(name, "") for name in columns] for row in rows)], indent=""):
            print(line)
    return len(rows)


def print_json(entries: Iterable[Entry]) -> int:
    count = 0
    for entry in entries:
        print(json.dumps(entry.record))
        count += 1
    return count


def _csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if value is None or isinstance(value, int | float):
        return value
    text = escape_controls(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def print_csv(entries: Iterable[Entry], columns: list[str]) -> int:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    print(",".join(columns))
    count = 0
    for entry in entries:
        other = {key: value for key, value in entry.record.items() if key not in columns}
        values = entry.record | {"date": _local(entry.date).isoformat(timespec="seconds"), "other": other or None}
        writer.writerow([_csv_cell(values.get(name)) for name in columns])
        count += 1
    return count


def _copy(path: Path, folder: Path) -> str | None:
    """Copies a file and returns its name, or returns None if it has gone."""
    with disk_errors(f"copy {path} to {folder}"):
        if not path.exists():
            logger.warning("%s is missing, so its record goes without it.", path)
            return None
        shutil.copyfile(path, folder / path.name)
    return path.name


def export(entries: Iterable[Entry], folder: Path) -> int:
    """Fills a new folder. Its records name their files without a path, and appear only once all are copied."""
    with disk_errors(f"export to {folder}"):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists already. Give --export a new or an empty folder.")
        make_folder(folder)
    count = 0

    def lines() -> Iterator[bytes]:
        nonlocal count
        for entry in entries:
            copies = {key: _copy(path, folder) for key, path in entry.files.items()}
            yield json.dumps(entry.record | copies).encode() + b"\n"
            count += 1

    write_atomically(folder / RECORDS, lines())
    if count:
        logger.info("Exported %d to %s.", count, folder / RECORDS)
    return count
