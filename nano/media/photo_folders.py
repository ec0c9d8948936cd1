"""Finds the photos that a file, a glob or a folder names."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nano.errors import InputError
from nano.files import user_path
from nano.media.picture_files import SUFFIXES

logger = logging.getLogger(__name__)


def _natural_order(path: Path) -> list[str | int]:
    """Returns a sort key by which frame10 comes after frame9."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]


def _files_in(folder: Path, deep: bool) -> Iterator[Path]:
    def skip(error: OSError) -> None:
        logger.warning("Cannot look into %s: %s.", error.filename, error.strerror)

    for parent, folders, files in os.walk(folder, onerror=skip):
        # A Synology NAS keeps a thumbnail of each photo in @eaDir, and a QNAP in .@__thumb.
        folders[:] = [name for name in folders if deep and not name.startswith(".") and name != "@eaDir"]
        yield from (Path(parent, name) for name in files)


def find_photos(text: str, deep: bool = False) -> tuple[Path, ...]:
    """Returns the photos that a file, a glob or a folder names, in natural order. `deep` includes subfolders."""
    path = user_path(text)
    exists = os.path.exists(path)
    if exists:
        found = list(_files_in(path, deep)) if path.is_dir() else [path]
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207, as the pattern is whole
    photos = [each for each in found if each.suffix.lower() in SUFFIXES and not each.name.startswith(".")]
    if not text or not photos:
        problem = f"{text} holds no pictures." if found or exists else f"There is no video, picture or folder {text}."
        raise InputError(problem)
    return tuple(sorted(photos, key=_natural_order))
