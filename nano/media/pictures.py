"""A picture as chats and models hold it."""

import hashlib
import io
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, Any

from PIL import Image

from nano.errors import InputError
from nano.media.picture_files import read_picture
from nano.media.pixels import from_array, from_cuda_image, from_file, upright_rgb

_WORTH_SHELVING = 100_000


def _strips(image: Image.Image) -> Iterator[bytes]:
    for top in range(0, image.height, 256):
        yield image.crop((0, top, image.width, min(top + 256, image.height))).tobytes()


class Picture:
    """A snapshot of a picture, known by its pixels."""

    def __init__(self, source: Any) -> None:
        """From a path, a URL, a file's bytes, a PIL image, or an array or tensor in RGB order."""
        self._file: bytes | None = None
        self._shelf: IO[bytes] | None = None
        label = "The picture"
        if isinstance(source, str | os.PathLike):
            source, label = read_picture(os.fspath(source))
        if type(source).__name__ == "cudaImage":
            source = from_cuda_image(source)
        if isinstance(source, bytes):
            self._file, image = source, from_file(source, label)
        elif isinstance(source, Image.Image):
            image = upright_rgb(source, label)
            image = image.copy() if image is source else image
        elif hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
            image = upright_rgb(from_array(source), label)  # Pillow's RGB never shares an array's memory
        else:
            raise InputError(f"Cannot read a picture from a {type(source).__name__}. Pass a path, image or array.")
        image.info.clear()  # so that a saved copy is not rotated or keyed a second time
        self._image: Image.Image | None = image
        self._size, digest = image.size, hashlib.sha256(repr(image.size).encode())
        for strip in _strips(image):
            digest.update(strip)
        self.digest = digest.digest()

    def image(self) -> Image.Image:
        """The pixels, which the caller must not change."""
        if image := self._image:
            return image
        if self._shelf:
            return Image.frombytes("RGB", self._size, os.pread(self._shelf.fileno(), 3 * math.prod(self._size), 0))
        image = from_file(self.file(), "The picture")
        image.info.clear()
        return image

    def file(self) -> bytes:
        """A file that reads back as exactly these pixels."""
        if self._file is not None:
            return self._file
        buffer = io.BytesIO()
        self.image().save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def compact(self) -> None:
        """Drops the pixels if its file can bring them back: a photo's are ten times the size."""
        if self._file is not None:
            self._image = None

    def shelve(self) -> None:
        """The same, with a temporary file for pixels that came without one. Compressing them would take too long."""
        self.compact()
        if self._image is None or math.prod(self._size) < _WORTH_SHELVING:
            return
        with suppress(OSError), ExitStack() as stack:  # with no room on disk, they stay where they are
            shelf = stack.enter_context(tempfile.TemporaryFile())
            shelf.writelines(_strips(self._image))
            shelf.flush()
            weakref.finalize(self, stack.pop_all().close)
            self._shelf, self._image = shelf, None
