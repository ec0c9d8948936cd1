"""A picture as chats and models hold it."""

import hashlib
import io
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple

from PIL import Image

from nano.errors import InputError
from nano.media.picture_files import read_picture
from nano.media.pixels import from_array, from_cuda_image, from_file, upright_rgb

_WORTH_SHELVING = 100_000
"""A picture with fewer pixels than this is not worth a temporary file."""
_KNOWN_FILES = 4096


class _Identity(NamedTuple):
    size: tuple[int, int]
    digest: bytes


def _strips(image: Image.Image) -> Iterator[bytes]:
    """Yields the pixels a few lines at a time, so that they are never copied whole."""
    for top in range(0, image.height, 256):
        yield image.crop((0, top, image.width, min(top + 256, image.height))).tobytes()


def _identify(image: Image.Image) -> _Identity:
    digest = hashlib.sha256(repr(image.size).encode())
    for strip in _strips(image):
        digest.update(strip)
    return _Identity(image.size, digest.digest())


@lru_cache(maxsize=_KNOWN_FILES)
def _known_file(file_digest: bytes) -> list[_Identity]:
    """Returns a list that holds the identity of the picture in a file, once that file has been decoded."""
    return []


def _decode(file: bytes, label: str) -> Image.Image:
    image = from_file(file, label)
    image.info.clear()  # A saved copy must not be rotated or made transparent a second time.
    return image


def _copy_pixels(source: Any, label: str) -> Image.Image:
    """Returns an upright RGB copy of an image, an array or a tensor."""
    if type(source).__name__ == "cudaImage":
        source = from_cuda_image(source)
    if isinstance(source, Image.Image):
        image = upright_rgb(source, label)
        if image is source:
            image = image.copy()
    elif hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
        image = upright_rgb(from_array(source), label)  # Pillow's RGB never shares an array's memory.
    else:
        raise InputError(f"Cannot read a picture from a {type(source).__name__}. Pass a path, image or array.")
    image.info.clear()
    return image


class Picture:
    """A snapshot of a picture, known by a hash of its pixels.

    A file that was seen recently is not decoded again until its pixels are needed, so resending it costs little.
    """

    def __init__(self, source: Any) -> None:
        """Takes a path, a URL, a file's bytes, a PIL image, or an array or tensor in RGB order."""
        self._file: bytes | None = None
        self._image: Image.Image | None = None
        self._shelf: IO[bytes] | None = None
        label = "The picture"
        if isinstance(source, str | os.PathLike):
            source, label = read_picture(os.fspath(source))
        if isinstance(source, bytes):
            self._file = source
            known = _known_file(hashlib.sha256(source).digest())
            if not known:
                self._image = _decode(source, label)
                known.append(_identify(self._image))
            self.size, self.digest = known[0]
        else:
            self._image = _copy_pixels(source, label)
            self.size, self.digest = _identify(self._image)

    @property
    def pixels_in_memory(self) -> int:
        return 0 if self._image is None else math.prod(self.size)

    def image(self) -> Image.Image:
        """Returns the pixels, which the caller must not change."""
        image = self._image
        if image:
            return image
        if self._shelf:
            return Image.frombytes("RGB", self.size, os.pread(self._shelf.fileno(), 3 * math.prod(self.size), 0))
        return _decode(self.file(), "The picture")

    def file(self) -> bytes:
        """Returns the bytes of a file that reads back as exactly these pixels."""
        if self._file is not None:
            return self._file
        buffer = io.BytesIO()
        self.image().save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def compact(self) -> None:
        """Frees the pixels if the picture came as a file, which is about a tenth of their size."""
        if self._file is not None:
            self._image = None

    def shelve(self) -> None:
        """Frees the pixels. If they came without a file they go to a temporary one, as compressing takes too long."""
        self.compact()
        if self._image is None or math.prod(self.size) < _WORTH_SHELVING:
            return
        with suppress(OSError), ExitStack() as stack:  # With no room on disk, they stay in memory.
            shelf = stack.enter_context(tempfile.TemporaryFile())
            shelf.writelines(_strips(self._image))
            shelf.flush()
            weakref.finalize(self, stack.pop_all().close)
            self._shelf = shelf
            self._image = None
