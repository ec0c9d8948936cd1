"""Reads JPEG files: large ones at a fraction of their size, and those that lack their last bytes."""

import io
import logging
import math
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from nano.errors import InputError
from nano.media.formats.pillow import PillowReader, open_header
from nano.media.formats.reader import file_size

logger = logging.getLogger(__name__)

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_NOISE = b"".join(b"\xf5\x6d\xb3" * 100 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
"""Bytes that show in a picture if the decoder takes them for data, whichever restart marker it expects."""
_START_OF_SCAN = 0xDA
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
"""A marker that ends a scan's data. It leaves out stuffed bytes and restart markers."""
_CHUNK = 65536
_ZEROS_IN_DATA = 8
"""The zeros with which a picture's own data may end."""
_USEFUL_SIDE = 2048
_SIDE_OF_48_MEGAPIXELS = 8000
_MOST_LOST = 0.05
"""The share of its rows that a picture may lack and still be used."""
_TALLEST_BLOCK = 16
_COEFFICIENTS = 64


class _Scan(NamedTuple):
    """One pass over the picture. A progressive JPEG has several, which each add detail."""

    components: bytes
    coefficients: range
    is_final: bool
    """Whether it holds the last bit of its coefficients."""


def _next_marker(file: IO[bytes]) -> int | None:
    """Moves to just after the next marker, and returns its code."""
    while len(chunk := file.read(_CHUNK)) > 1:
        if found := _MARKER.search(chunk):
            file.seek(found.end() - len(chunk), io.SEEK_CUR)
            return found[0][1]
        file.seek(-1, io.SEEK_CUR)  # A marker may lie across two chunks.
    return None


def _scans(file: IO[bytes]) -> Iterator[_Scan]:
    file.seek(0)
    while (marker := _next_marker(file)) not in (None, _END[1]):
        segment = file.read(max(int.from_bytes(file.read(2), "big") - 2, 0))
        if marker == _START_OF_SCAN and segment and len(segment) == 2 * segment[0] + 4:
            first, last, bits = segment[-3:]
            yield _Scan(segment[1:-3:2], range(first, min(last + 1, _COEFFICIENTS)), bits & 15 == 0)


def _data_length(file: IO[bytes]) -> int:
    """Returns the file's length without the zeros at its end, which a download or a copy leaves when it stops."""
    end = file_size(file)
    while end:
        start = file.seek(max(end - _CHUNK, 0))
        if data := file.read(end - start).rstrip(b"\0"):
            return start + len(data) + _ZEROS_IN_DATA
        end = start
    return 0


class _Data:
    """Gives the decoder a file's bytes, and then an ending if it asks for more."""

    def __init__(self, file: IO[bytes], ending: bytes = _END) -> None:
        self._ending = ending
        self._file = file
        self._length = _data_length(file)
        self.ran_out = False

    def read(self, count: int) -> bytes:
        data = self._file.read(max(min(count, self._length - self._file.tell()), 0))
        if data or self.ran_out:
            return data
        self.ran_out = True
        return self._ending


class JpegReader(PillowReader):
    """Reads a JPEG, or the first picture of an MPO."""

    _image: Any

    def _draft(self) -> None:
        """Decodes at a half, a quarter or an eighth of the size, which costs nothing."""
        longest = max(self.stored_size)
        side = _SIDE_OF_48_MEGAPIXELS // 4 if longest >= _SIDE_OF_48_MEGAPIXELS else _USEFUL_SIDE
        side = min(side, self._enough_side or side)
        self._image.draft(None, tuple(max(length * side // longest, 1) for length in self.stored_size))

    def _decoder_bytes(self) -> int:
        """Counts a few rows of blocks, and for a picture in several scans all its coefficients, at full size."""
        width, height = self.stored_size
        sampling = [(across, down) for _, across, down, _ in self._image.layer]
        samples = sum(map(math.prod, sampling)) / math.prod(map(max, zip(*sampling, strict=True)))
        size = 2 * _TALLEST_BLOCK * len(sampling) * width
        first = next(_scans(self._file), None)
        if self._image.info.get("progressive") or first is None or len(first.components) < len(sampling):
            size += math.ceil(2 * samples * (width + 2 * _TALLEST_BLOCK) * (height + 2 * _TALLEST_BLOCK))
        return size

    def _load(self) -> None:
        data = _Data(self._file)
        self._image.load_read = data.read  # Pillow's own switch for this would apply to the whole process.
        self._image.load()
        if not data.ran_out:
            return
        if not self._reached_last_scan():
            raise InputError(f"{self._label} is broken: it is cut short, and lacks much of its detail. Copy it again.")
        lost = self._blank_rows() / self._image.height
        if not lost or self._thumbnail(_END) == self._thumbnail(_NOISE + _END):  # The picture may really be grey.
            return
        if lost > _MOST_LOST + _TALLEST_BLOCK / self.stored_size[1]:
            raise InputError(f"{self._label} is broken: it is cut short, and {lost:.0%} is missing. Copy it again.")
        logger.warning("%s is cut short, so its last %.1f%% is grey.", self._label, 100 * lost)

    def _thumbnail(self, ending: bytes) -> bytes:
        """Decodes the file again, at an eighth of its size and with this ending."""
        image: Any = open_header(self._file, self._label)
        image.draft(None, (1, 1))
        image.load_read = _Data(self._file, ending).read
        return bytes(image.tobytes())

    def _reached_last_scan(self) -> bool:
        final = {
            (component, coefficient)
            for scan in _scans(self._file)
            if scan.is_final
            for component in scan.components
            for coefficient in scan.coefficients
        }
        return len(final) >= _COEFFICIENTS * len(self._image.layer)

    def _blank_rows(self) -> int:
        """Counts the rows at the bottom that have the flat grey with which the decoder fills what is missing."""
        width, height = self._image.size
        for count in range(height):
            row = self._image.crop((0, height - count - 1, width, height - count))
            extremes = [band.getextrema() for band in row.split()]
            if any(low != high or low not in (127, 128) for low, high in extremes):
                return count
        return int(height)
