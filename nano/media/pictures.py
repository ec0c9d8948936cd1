"""A picture as chats and models hold it."""

import hashlib
import io
import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeVar

from PIL import Image

from nano.arrays import Array
from nano.media.blocks import strips
from nano.media.decoding import SMALL_PIXELS, Decoder, open_reader, use_in_loan
from nano.media.formats.reader import file_size
from nano.media.limits import Size, image_bytes
from nano.media.picture_files import LARGEST_FILE_IN_MEMORY, open_picture
from nano.media.pixels import as_array, copy_pixels

T = TypeVar("T")

_WORTH_SHELVING = 300_000
"""Fewer bytes than this are not worth a temporary file."""
_KNOWN_FILES = 4096
_LABEL = "The picture"


class _Identity(NamedTuple):
    size: Size
    digest: bytes
    enough_side: int | None = None
    """The setting with which the file decodes to these pixels."""


def _digest(image: Image.Image) -> bytes:
    digest = hashlib.sha256(repr(image.size).encode())
    for strip in strips(image):
        digest.update(strip)
    return digest.digest()


@lru_cache(maxsize=_KNOWN_FILES)
def _known_file(file_digest: bytes) -> list[_Identity]:
    """Returns a list that holds the identity of the picture in a file, once that file has been decoded."""
    return []


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | bytes)


@contextmanager
def _opened(source: Any) -> Iterator[tuple[IO[bytes], str]]:
    if isinstance(source, bytes):
        yield io.BytesIO(source), _LABEL
    else:
        with open_picture(os.fspath(source)) as opened:
            yield opened


class _Shelf:
    """Bytes that wait in a temporary file."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        with ExitStack() as stack:
            self._file = stack.enter_context(tempfile.TemporaryFile())
            self._file.writelines(parts)
            self._file.flush()
            self._length = self._file.tell()
            weakref.finalize(self, stack.pop_all().close)

    def read(self) -> bytes:
        return os.pread(self._file.fileno(), self._length, 0)


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


class Picture:
    """A snapshot of a picture, known by a hash of its pixels.

    A file that was seen recently is not decoded again until its pixels are needed, so resending it costs little.
    A large file's pixels are never kept: they exist only inside `apply`, in borrowed memory.
    """

    def __init__(self, source: Any) -> None:
        """Takes a path, a URL, a file's bytes, a PIL image, or an array or tensor in RGB order."""
        self._file: bytes | _Shelf | None = None
        self._pixels: Image.Image | _Shelf | None = None
        self._known: list[_Identity] = []
        if _is_file(source):
            with _opened(source) as (file, label):
                self._identity = self._read(file, label, source if isinstance(source, bytes) else None)
        else:
            self._identity = self._keep(copy_pixels(source))
        self.size = self._identity.size
        self.digest = self._identity.digest

    def _keep(self, image: Image.Image) -> _Identity:
        self._pixels = image
        return _Identity(image.size, _digest(image))

    def _keep_on_shelf(self, image: Image.Image) -> _Identity:
        identity = self._keep(image)
        self.shelve()
        return identity

    def _read(self, file: IO[bytes], label: str, data: bytes | None) -> _Identity:
        if file_size(file) > LARGEST_FILE_IN_MEMORY:
            return Decoder(file, label).decode(self._keep_on_shelf)
        if data is None:
            open_reader(file, label)  # This refuses from the header, before the rest is read.
            file.seek(0)
            data = file.read()
        self._file = data
        self._known = _known_file(hashlib.sha256(data).digest())
        for identity in self._known:
            return identity
        decoder = Decoder(io.BytesIO(data), label)
        identity = decoder.decode(self._keep_if_small)._replace(enough_side=decoder.enough_side)
        self._known[:] = [identity]
        return identity

    def _keep_if_small(self, image: Image.Image) -> _Identity:
        return self._keep(image) if math.prod(image.size) <= SMALL_PIXELS else _Identity(image.size, _digest(image))

    @property
    def pixels_in_memory(self) -> int:
        return math.prod(self.size) if isinstance(self._pixels, Image.Image) else 0

    @property
    def file_bytes_in_memory(self) -> int:
        file = self._file
        return len(file) if isinstance(file, bytes) else 0

    @property
    def is_file(self) -> bool:
        """Whether `apply` may have to read and decode it, which can wait for memory and take seconds."""
        return self._file is not None or not self.pixels_in_memory

    def apply(self, use: Callable[[Image.Image], T]) -> T:
        """Returns what `use` makes of the pixels. It must neither change them nor borrow memory.

        A large file's pixels may be fewer than `size` says, if there is less memory now than when it was first read.
        """
        pixels = self._pixels
        if isinstance(pixels, Image.Image):
            return use(pixels)
        if isinstance(pixels, _Shelf):
            peak = image_bytes(self.size) + 3 * math.prod(self.size)
            return use_in_loan(_LABEL, peak, self.size, lambda: Image.frombytes("RGB", self.size, pixels.read()), use)
        decoder = Decoder(io.BytesIO(self.file()), _LABEL, self._identity.enough_side)
        try:
            return decoder.decode(use)
        finally:
            if decoder.enough_side != self._identity.enough_side:
                self._known.clear()  # If the file is sent again, it is measured anew.

    def image(self) -> Image.Image:
        """Returns the pixels, which the caller must not change. Their memory is then outside the plan."""
        return self.apply(lambda image: image)

    def file(self) -> bytes:
        """Returns the bytes of a file that reads back as these pixels."""
        file = self._file
        if file is None:
            return self.apply(_png)
        return file if isinstance(file, bytes) else file.read()

    def compact(self) -> None:
        """Frees the pixels if the picture came as a file, which is about a tenth of their size."""
        if self._file is not None:
            self._pixels = None

    def shelve(self) -> None:
        """Moves the picture to a temporary file. Pixels go as they are, since compressing them takes too long."""
        self.compact()
        with suppress(OSError):  # With no room on disk, it stays in memory.
            if isinstance(self._file, bytes) and len(self._file) >= _WORTH_SHELVING:
                self._file = _Shelf([self._file])
            elif isinstance(self._pixels, Image.Image) and 3 * math.prod(self._pixels.size) >= _WORTH_SHELVING:
                self._pixels = _Shelf(strips(self._pixels))


def apply_to(source: Any, use: Callable[[Image.Image], T], enough_side: int | None = None) -> T:
    """Does as `Picture(source).apply(use)`, but decodes a file only once and hashes nothing.

    A file may be shrunk as it is decoded, but not to less than `enough_side` long.
    """
    if isinstance(source, Picture):
        return source.apply(use)
    if not _is_file(source):
        return use(copy_pixels(source))
    with _opened(source) as (file, label):
        return Decoder(file, label, enough_side).decode(use)


def read_pixels(source: Any, max_side: int | None = None) -> Array:
    """Returns a picture as uint8 RGB [height, width, 3], scaled down if it is longer than `max_side`."""
    return apply_to(source, lambda image: as_array(image, max_side), max_side)
