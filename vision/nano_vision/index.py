"""Photos and camera frames, found by a description or by another picture. docs/clip.md is the manual."""

import logging
import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from nano.arguments import check_integer
from nano.device.memory import parse_size
from nano.errors import InputError
from nano.files import nano_home, user_path
from nano.model.clip import DEFAULT_MODEL, ClipModel
from nano_vision.address import find_photos
from nano_vision.catalog import DATABASE, Catalog, DamagedIndex, set_index_aside
from nano_vision.frame import Frame
from nano_vision.snapshots import SNAPSHOT_SIDE, snapshot_of

logger = logging.getLogger(__name__)

FRAME_QUOTA = "1GB"
_PROBE_TEXT = "a photo of a door"
"""A model is recognized by its embedding of this text, so it may be renamed, moved or quantized in another way."""
_SAME_MODEL_COSINE = 0.98
_SQLITE_HEADER = b"SQLite format 3"


def stamp(path: str | os.PathLike[str]) -> str:
    """Returns a file's size and modification time, which change when the file does."""
    try:
        status = Path(path).stat()
    except OSError as cause:
        raise InputError(f"Cannot read the picture {path}: {cause.strerror}.") from None
    return f"{status.st_size}:{status.st_mtime_ns}"


def is_gone(path: str) -> bool:
    """Returns whether the file has been deleted, as opposed to being out of reach."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def index_folder(path: str | os.PathLike[str] | None) -> Path:
    return (nano_home() / "index" if path is None else user_path(path)).resolve()


def _was_database(path: Path) -> bool:
    """Returns whether a file begins as SQLite's do, or as a power cut leaves one: blank, or cut off."""
    with suppress(OSError), path.open("rb") as file:
        return _SQLITE_HEADER.startswith(file.read(len(_SQLITE_HEADER)).rstrip(b"\0"))
    return False


class ImageIndex:
    """A searchable index of photos and frames, stored in a folder."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        model: str | ClipModel | None = None,
        create: bool = True,
        **options: Any,
    ) -> None:
        """Without a `model`, it loads the one that the index was made with. `options` are that model's."""
        self.path = index_folder(path)
        self._create = create
        self._lock = threading.Lock()
        self._is_closed = False
        catalog = self._open_catalog()
        try:
            known = catalog.model()
            model = (known[0] if known else DEFAULT_MODEL) if model is None else model
            self.model = model if isinstance(model, ClipModel) else ClipModel.from_pretrained(model, True, **options)
            self._probe = self.model.embed_text(_PROBE_TEXT)
            self._claim(catalog)
        except BaseException:
            catalog.close()
            raise
        self._catalog = catalog

    def _open_catalog(self) -> Catalog:
        """Opens the database. One that a power cut has damaged is set aside, if this index may create another."""
        try:
            with ExitStack() as stack:
                catalog = stack.enter_context(closing(Catalog(self.path, self._create)))
                catalog.model()
                stack.pop_all()
                return catalog
        except DamagedIndex:
            if not (self._create and _was_database(self.path / DATABASE)):
                raise
        set_index_aside(self.path)
        return Catalog(self.path, create=True)

    def _claim(self, catalog: Catalog) -> None:
        """Records the model in a new index, and refuses an index that another model has made."""
        if not catalog.model():
            catalog.claim(self.model.name, self._probe)
        name, expected = catalog.model() or ("", self._probe)
        if expected.shape != self._probe.shape or expected @ self._probe < _SAME_MODEL_COSINE:
            raise InputError(
                f"The index {self.path} was made with {name}, and the vectors of {self.model.name} do not match "
                "it. Use that model, or another index."
            )

    @property
    def catalog(self) -> Catalog:
        """The database. It is opened again if its folder has been removed or replaced, or it has proved damaged."""
        with self._lock:
            old = self._catalog
            is_current = old.is_open and old.is_in_place
            is_spoilt = is_current and old.is_damaged and self._create
            if self._is_closed or (is_current and not is_spoilt):
                return old
            old.close()
            if is_spoilt:
                set_index_aside(self.path)
            with ExitStack() as stack:
                new = stack.enter_context(closing(self._open_catalog()))
                self._claim(new)
                stack.pop_all()
            logger.warning("The index %s was removed or changed. It now has %d entries.", self.path, len(new))
            self._catalog = new
            return new

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._catalog.close()

    def __enter__(self) -> "ImageIndex":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.catalog)

    def outdated(self, photos: Iterable[Path]) -> list[Path]:
        """Returns the photos that are new, have changed, or cannot be reached."""
        known = self.catalog.stamps()
        return [p for p in photos if not os.path.exists(p) or known.get(os.path.realpath(p)) != stamp(p)]

    def add_photo(self, path: str | os.PathLike[str]) -> None:
        before = stamp(path)  # so that a file that is still being written is read again next time
        self.catalog.put_photos([(os.path.realpath(path), before, self.model.embed_image(Path(path)))])

    def forget_missing(self, folder: Path) -> int:
        """Removes the photos under this folder whose files have been deleted, and returns their number."""
        inside = f"{folder.resolve()}{os.sep}"
        gone = [path for path in self.catalog.stamps() if path.startswith(inside) and is_gone(path)]
        self.catalog.drop_photos(gone)
        return len(gone)

    def add(self, source: str | os.PathLike[str]) -> dict[str, int]:
        """Brings the index up to date with a picture, a glob, or a folder and all below it. Returns the counts."""
        photos = [path for path in find_photos(str(source), deep=True) if self.path not in path.resolve().parents]
        outdated = self.outdated(photos)
        failed = 0
        for number, path in enumerate(outdated, 1):
            try:
                self.add_photo(path)
            except InputError as error:
                logger.warning("Skipped: %s", error)
                failed += 1
            if number % 100 == 0:
                logger.info("%d of %d pictures in %s", number, len(outdated), source)
        removed = self.forget_missing(user_path(source)) if os.path.isdir(user_path(source)) else 0
        unchanged = len(photos) - len(outdated)
        return {"added": len(outdated) - failed, "unchanged": unchanged, "removed": removed, "failed": failed}

    def add_frame(self, frame: Frame, quota: str = FRAME_QUOTA) -> None:
        """Saves a copy of the frame, and deletes the oldest frames that are over the quota."""
        vector = self.model.embed_image(frame.pixels)
        jpeg = snapshot_of(frame, SNAPSHOT_SIDE)
        self.catalog.put_frame(jpeg, frame.source, frame.time, vector, parse_size(quota, "quota"))

    def search(self, text: str | None = None, image: Any = None, count: int = 10) -> list[dict[str, Any]]:
        """Returns the `path` and `score` of the best matches, and for a frame also its `source` and `time`."""
        check_integer("count", count, 1)
        if (text is None) == (image is None):
            raise InputError("Search by either text or image.")
        query = self.model.embed_image(image) if text is None else self.model.embed_text(text)
        return self.catalog.search(query, count)


def open_anyway(path: str | os.PathLike[str] | None, model: str | ClipModel | None, **options: Any) -> ImageIndex:
    """Opens an index for work that nobody attends. A database with any kind of damage is set aside."""
    try:
        return ImageIndex(path, model, **options)
    except DamagedIndex:
        set_index_aside(index_folder(path))
        return ImageIndex(path, model, **options)
