"""Reads labelled pictures from a folder with a subfolder for each answer, or from a JSON-lines file."""

import json
import logging
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano.errors import InputError
from nano.files import read_text, user_path
from nano.media.photo_folders import is_system_name
from nano.media.picture_files import SUFFIXES
from nano_plugins.commands.evaluation.text import counted, printable

logger = logging.getLogger(__name__)

_FILE_KEYS = ("file", "image", "path", "picture", "photo", "filename", "file_name", "file_path", "image_path")
_ANSWER_KEYS = ("answer", "label", "expected", "class")
_LINE_EXAMPLE = '{"file": "door/1.jpg", "answer": "yes"}'
_LAYOUT = "Give a folder with a subfolder of pictures for each answer, such as yes/ and no/, or a JSON-lines file."


@dataclass(frozen=True)
class Example:
    """A picture and its label, as the user wrote it."""

    path: Path
    label: Any
    origin: str
    """The folder or line that gives the label, for messages."""


@dataclass(frozen=True)
class Dataset:
    """The labelled pictures that were found."""

    examples: list[Example]
    ignored: list[Path]
    """Files in the folder that are not pictures, are hidden, or are in no answer's subfolder."""


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".")


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not _is_hidden(path)


def _entries(folder: Path) -> list[Path]:
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError as cause:
        raise InputError(f"Cannot look into {printable(folder)}: {cause.strerror}.") from None
    paths = [folder / name for name in names if not is_system_name(name)]
    return [path for path in paths if not _is_hidden(path) or path.suffix.lower() in SUFFIXES or os.path.isdir(path)]


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yields the files at any depth, and hidden folders unopened. It follows links, and enters each folder once."""
    visited.add(folder.resolve())
    for path in _entries(folder):
        if _is_hidden(path) or not os.path.isdir(path):
            yield path
        elif path.resolve() not in visited:
            yield from _files_below(path, visited)


def _read_folder(folder: Path) -> Dataset:
    examples: list[Example] = []
    ignored: list[Path] = []
    empty: list[Path] = []
    for entry in _entries(folder):
        if _is_hidden(entry) or not os.path.isdir(entry):
            ignored.append(entry)
            continue
        files = list(_files_below(entry, {folder.resolve()}))
        pictures = [path for path in files if _is_picture(path)]
        examples += [Example(path, entry.name, printable(entry)) for path in pictures]
        ignored += [path for path in files if not _is_picture(path)]
        if not pictures:
            empty.append(entry)
    if not examples:
        raise InputError(f"{printable(folder)} has no subfolder with pictures in it. {_LAYOUT}")
    for entry in empty:
        logger.warning("Left out %s, which holds no pictures.", printable(entry))
    if ignored:
        logger.warning(
            "Left out %s, such as %s. Only pictures in an answer's subfolder count.",
            counted(len(ignored), "file"),
            printable(ignored[0]),
        )
    return Dataset(examples, ignored)


def _member(record: dict[str, Any], keys: tuple[str, ...], origin: str) -> Any:
    """Returns the value of whichever of `keys` the record has, in any letter case."""
    found = {key: value for key, value in record.items() if key.strip().lower() in keys and value not in (None, "")}
    if not found:
        raise InputError(f'{origin} has no "{keys[0]}" or "{keys[1]}". Each line must be like {_LINE_EXAMPLE}.')
    first, *others = found.values()
    if any(other != first for other in others):
        raise InputError(f"{origin} has {' and '.join(map(repr, found))}, which differ. Keep one of them.")
    return first


def _picture_path(name: Any, folder: Path, origin: str) -> Path:
    if not isinstance(name, str):
        raise InputError(f"{origin}: the picture must be a path, not {printable(json.dumps(name))}.")
    # A list from Windows has backslashes, and macOS may store an accent apart from its letter.
    portable = name.strip().replace("\\", "/")
    for spelling in (name, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable)):
        path = folder / os.path.expanduser(spelling)
        if os.path.isfile(path):
            return path
    raise InputError(f"{origin}: there is no file {printable(folder / name)}. Paths start from the folder of the list.")


def _parse_line(line: str, origin: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as cause:
        reason = getattr(cause, "msg", "it is too deep or too long")
        raise InputError(f"{origin} is not valid JSON: {reason}. Each line must be like {_LINE_EXAMPLE}.") from None
    if not isinstance(record, dict):
        raise InputError(f"{origin} is not a JSON object. Each line must be like {_LINE_EXAMPLE}.")
    return record


def _read_lines(path: Path) -> Dataset:
    examples: dict[Path, Example] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        origin = f"{printable(path)}, line {number}"
        record = _parse_line(line, origin)
        picture = _picture_path(_member(record, _FILE_KEYS, origin), path.parent, origin)
        example = Example(picture, _member(record, _ANSWER_KEYS, origin), origin)
        earlier = examples.setdefault(picture.resolve(), example)
        if earlier is not example:
            raise InputError(f"{origin} names the same picture as {earlier.origin}. Keep one of them.")
    if not examples:
        raise InputError(f"{printable(path)} is empty. Each line must be like {_LINE_EXAMPLE}.")
    return Dataset(list(examples.values()), [])


def read_dataset(name: str) -> Dataset:
    path = user_path(name)
    if not name or not os.path.exists(path):
        raise InputError(f"There is no folder or file {printable(name)}. {_LAYOUT}")
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{printable(name)} is a single picture. {_LAYOUT}")
    return _read_lines(path)
