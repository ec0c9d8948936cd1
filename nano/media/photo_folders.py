"""Finds the photos that a file, a glob or a folder names, and says what it leaves out."""

import glob
import logging
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nano.errors import InputError
from nano.files import user_path
from nano.media.other_files import SOUNDS, UNREADABLE_PICTURES, VIDEOS
from nano.media.picture_files import SUFFIXES, shown_name

logger = logging.getLogger(__name__)

_SYSTEM_NAME = re.compile(
    r"""
    @eaDir | @tmp | @sharebin | \#recycle | \#snapshot | \.SynologyWorkingDirectory  # Synology
    | \.@.* | @__thumb | @Recycle | @Recently-Snapshot | @Transcode | \.streams  # QNAP
    | \.wdmc | \.?recycle | Network\ Trash\ Folder | \.snapshots? | \.zfs  # other servers
    | \$RECYCLE\.BIN | RECYCLER | System\ Volume\ Information | desktop\.ini | (eh)?Thumbs\.db  # Windows
    | \._.* | \.DS_Store | __MACOSX | \.Apple.* | \.Spotlight-V100 | \.fseventsd | \.TemporaryItems  # macOS
    | \.Trash.* | \.thumbnails | \.thumbs | \.cache | lost\+found | \.st(folder|versions) | \.git  # Linux and Android
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NEVER_PICTURES = (".aae", ".csv", ".db", ".ini", ".json", ".jsonl", ".log", ".md", ".txt", ".xml", ".xmp", ".yaml")
_MOST_GLOB_PARTS = 100
_WILDCARD = re.compile(r"[*?[]")


class _Kind(NamedTuple):
    """A kind of thing that is left out."""

    one: str
    several: str


_UNREADABLE_FORMAT = _Kind("picture in a format that nano cannot read", "pictures in formats that nano cannot read")
_HIDDEN_PICTURE = _Kind("hidden picture", "hidden pictures")
_VIDEO = _Kind("video", "videos")
_OTHER_FILE = _Kind("file that is not named as a picture", "files that are not named as pictures")
_BROKEN_LINK = _Kind("broken link", "broken links")
_SUBFOLDER = _Kind("subfolder", "subfolders")
_HIDDEN_FOLDER = _Kind("hidden folder", "hidden folders")
_LINKED_FOLDER = _Kind("link to a folder", "links to folders")
_CLOSED_FOLDER = _Kind("folder that cannot be opened", "folders that cannot be opened")
_ADVICE = {
    _UNREADABLE_FORMAT: "Convert such pictures to JPEG.",
    _VIDEO: "Give a video by its own name.",
    _SUBFOLDER: "A glob such as 'photos/**' takes in subfolders.",
}


def is_system_name(name: str) -> bool:
    """Returns whether a NAS or an operating system keeps thumbnails, deleted files or its own data under this name."""
    return _SYSTEM_NAME.fullmatch(name) is not None


def is_folder_or_glob(text: str) -> bool:
    path = user_path(text)
    if os.path.exists(path):
        return path.is_dir()
    return bool(_WILDCARD.search(text)) and not re.match(r"\w+:", text)  # A camera's address can hold a ? or a [.


def _natural_order(path: Path) -> list[str | int]:
    """Returns a sort key by which frame10 comes after frame9."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]


class PhotoSearch:
    """The photos that a file, a glob or a folder names, and the count of each kind of thing that is left out."""

    def __init__(self, text: str, deep: bool) -> None:
        """`deep` includes a folder's subfolders. Raises InputError if there is no photo."""
        self.photos: list[Path] = []
        self._counts = Counter[_Kind]()
        self._examples: dict[_Kind, Path] = {}
        path = user_path(text)
        exists = bool(text) and os.path.exists(path)
        if exists and path.is_dir():
            self._add_folder(path, deep)
        elif exists and path.suffix.lower() in SUFFIXES:
            self.photos.append(path)
        elif exists:
            self._add_file(path)
        elif text:
            exists = self._add_matches(path)
        if not exists:
            raise InputError(f"There is no video, picture or folder {shown_name(text)}.")
        if not self.photos:
            details = f" It has {self.left_out}" if self._counts else ""
            raise InputError(f"{shown_name(text)} holds no pictures.{details}")

    @property
    def left_out(self) -> str:
        """A list of what is left out, with an example of each kind and what to do. It is empty if nothing is."""
        kinds = []
        for kind, count in self._counts.items():
            example = shown_name(self._examples[kind])
            kinds.append(f"1 {kind.one} ({example})" if count == 1 else f"{count} {kind.several} (such as {example})")
        advice = [_ADVICE[kind] for kind in self._counts if kind in _ADVICE]
        return " ".join([f"{', '.join(kinds)}.", *advice]) if kinds else ""

    def _leave_out(self, kind: _Kind, path: Path) -> None:
        self._counts[kind] += 1
        self._examples.setdefault(kind, path)

    def _add_file(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if is_system_name(path.name) or suffix in _NEVER_PICTURES + SOUNDS:
            return
        if path.name.startswith("."):
            if suffix in SUFFIXES + UNREADABLE_PICTURES:
                self._leave_out(_HIDDEN_PICTURE, path)
        elif suffix in SUFFIXES:  # If it is a broken link, whoever reads it says so.
            self.photos.append(path)
        elif not os.path.exists(path):
            self._leave_out(_BROKEN_LINK, path)
        elif suffix in UNREADABLE_PICTURES:
            self._leave_out(_UNREADABLE_FORMAT, path)
        else:
            self._leave_out(_VIDEO if suffix in VIDEOS else _OTHER_FILE, path)

    def _enters(self, folder: Path, deep: bool) -> bool:
        if is_system_name(folder.name):
            return False
        if folder.name.startswith("."):
            self._leave_out(_HIDDEN_FOLDER, folder)
        elif not deep:
            self._leave_out(_SUBFOLDER, folder)
        elif os.path.islink(folder):  # noqa: PTH114, as pathlib raises where this answers
            self._leave_out(_LINKED_FOLDER, folder)
        else:
            return True
        return False

    def _add_folder(self, top: Path, deep: bool) -> None:
        walk = os.walk(top, onerror=lambda error: self._leave_out(_CLOSED_FOLDER, Path(error.filename)))
        for parent, folders, files in walk:
            folders[:] = [name for name in sorted(folders) if self._enters(Path(parent, name), deep)]
            for name in sorted(files):
                self._add_file(Path(parent, name))

    def _add_matches(self, pattern: Path) -> bool:
        """Adds what a glob matches, and returns whether it matched anything."""
        if len(pattern.parts) > _MOST_GLOB_PARTS:  # glob calls itself for each.
            raise InputError(f"The glob {shown_name(pattern)} has over {_MOST_GLOB_PARTS} parts. Give a shorter one.")
        matches = _matches(pattern)
        # glob says nothing of a folder that it cannot open.
        searched = [pattern] if pattern.name == "**" else []
        searched += [parent for parent in pattern.parents if _WILDCARD.search(str(parent))] or [pattern.parent]
        for folder in sorted({folder for each in searched for folder in _matches(each)}):
            if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
                self._leave_out(_CLOSED_FOLDER, folder)
        for path in matches:
            if not os.path.isdir(path):
                self._add_file(path)
            elif "**" not in pattern.parts:
                self._leave_out(_SUBFOLDER, path)
        return bool(matches or self._counts)


def _matches(pattern: Path) -> list[Path]:
    """Returns what a glob matches, outside any system folder that the pattern does not spell out."""
    paths = map(Path, glob.iglob(str(pattern), recursive=True))  # noqa: PTH207, as the pattern is whole
    return sorted(path for path in paths if not any(map(is_system_name, set(path.parts) - set(pattern.parts))))


def find_photos(text: str, deep: bool = False) -> tuple[Path, ...]:
    """Returns the photos that a file, a glob or a folder names, in natural order, and logs what it leaves out."""
    search = PhotoSearch(text, deep)
    if search.left_out:
        logger.warning("Left out of %s: %s", shown_name(text), search.left_out)
    return tuple(sorted(search.photos, key=_natural_order))
