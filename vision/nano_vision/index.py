"""Photos and camera frames, found by a description or by another picture. docs/clip.md is the manual."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nano.arguments import check_integer
from nano.device.memory import parse_size
from nano.errors import InputError
from nano.files import nano_home, user_path
from nano.model.clip import DEFAULT_MODEL, ClipModel
from nano_vision.address import find_photos
from nano_vision.catalog import Catalog
from nano_vision.frame import Frame

logger = logging.getLogger(__name__)

FRAME_QUOTA = "1GB"
_PROBE_TEXT = "a photo of a door"
"""A model is recognized by its embedding of this text, so it may be renamed, moved or quantized in another way."""
_SAME_MODEL_COSINE = 0.98


def stamp(path: str | os.PathLike[str]) -> str:
    """Returns a file's size and modification time, which change when the file does."""
    try:
        status = Path(path).stat()
    except OSError as cause:
        raise InputError(f"Cannot read the picture {path}: {cause.strerror}.") from None
    return f"{status.st_size}:{status.st_mtime_ns}"


def _is_gone(path: str) -> bool:
    """Returns whether the file has been deleted, as opposed to being out of reach."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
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
        self.path = (nano_home() / "index" if path is None else user_path(path)).resolve()
        self.catalog = Catalog(self.path, create)
        try:
            known = self.catalog.model()
            model = (known[0] if known else DEFAULT_MODEL) if model is None else model
            self.model = model if isinstance(model, ClipModel) else ClipModel.from_pretrained(model, True, **options)
            probe = self.model.embed_text(_PROBE_TEXT)
            if not known:
                self.catalog.claim(self.model.name, probe)
            name, expected = self.catalog.model() or ("", probe)
            if expected.shape != probe.shape or expected @ probe < _SAME_MODEL_COSINE:
                raise InputError(
                    f"The index {self.path} was made with {name}, and the vectors of {self.model.name} do not match "
                    "it. Use that model, or another index."
                )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.catalog.close()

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
        gone = [path for path in self.catalog.stamps() if path.startswith(inside) and _is_gone(path)]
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
        self.catalog.put_frame(frame.jpeg(), frame.source, frame.time, vector, parse_size(quota, "quota"))

    def search(self, text: str | None = None, image: Any = None, count: int = 10) -> list[dict[str, Any]]:
        """Returns the `path` and `score` of the best matches, and for a frame also its `source` and `time`."""
        check_integer("count", count, 1)
        if (text is None) == (image is None):
            raise InputError("Search by either text or image.")
        query = self.model.embed_image(image) if text is None else self.model.embed_text(text)
        return self.catalog.search(query, count)
