"""Reads from MP4 and Matroska headers what PyAV does not pass on: the crop, and how much of an MP4 is whole."""

import os
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_MOST_CHILDREN = 1000
_SAMPLE_ENTRY_FIELDS = 78
"""The bytes of an MP4's visual sample entry that come before its boxes."""

# Matroska's element ids
_SEGMENT = b"\x18\x53\x80\x67"
_TRACKS = b"\x16\x54\xae\x6b"
_TRACK_ENTRY = b"\xae"
_VIDEO = b"\xe0"
_PIXEL_CROPS = {b"\x54\xcc": "left", b"\x54\xbb": "top", b"\x54\xdd": "right", b"\x54\xaa": "bottom"}


class Crop(NamedTuple):
    """The pixels at each edge of a frame that are not shown."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


NO_CROP = Crop()


class _Part(NamedTuple):
    """An MP4 box or a Matroska element, with the place of its content in the file."""

    name: bytes
    start: int
    end: int


_Children = Callable[[BinaryIO, _Part], Iterator[_Part]]


def _whole(file: BinaryIO) -> _Part:
    return _Part(b"", 0, file.seek(0, os.SEEK_END))


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    """Reads bytes at a place. Those past the end of the file are zero."""
    file.seek(start)
    return file.read(size).ljust(size, b"\0")


def _boxes(file: BinaryIO, parent: _Part) -> Iterator[_Part]:
    at = parent.start
    while at + 8 <= parent.end:
        size, name, long_size = struct.unpack(">I4sQ", _read(file, at, 16))
        header = 16 if size == 1 else 8
        size = long_size if size == 1 else size or parent.end - at
        if size < header:
            return
        yield _Part(name, at + header, min(at + size, parent.end))
        at += size


def _elements(file: BinaryIO, parent: _Part) -> Iterator[_Part]:
    at = parent.start
    while at + 2 <= parent.end:
        header = _read(file, at, 18)
        name_length = 9 - header[0].bit_length()
        size_length = 9 - header[name_length].bit_length()
        if name_length > 4 or size_length > 8:
            return
        size = int.from_bytes(header[name_length : name_length + size_length], "big") % 2 ** (7 * size_length)
        start = at + name_length + size_length
        yield _Part(header[:name_length], start, min(start + size, parent.end))
        at = start + size


def _find(file: BinaryIO, children: _Children, parent: _Part, *path: bytes) -> Iterator[_Part]:
    """Yields the parts that are reached from a parent by a path of names."""
    for part in islice(children(file, parent), _MOST_CHILDREN):
        if part.name == path[0]:
            yield from _find(file, children, part, *path[1:]) if path[1:] else [part]


def _clean_aperture(fields: bytes, width: int, height: int) -> Crop:
    """Converts a `clap` box, which has four fractions: the size shown, and how far its middle is from the frame's."""
    numbers = struct.unpack(">4IiIiI", fields)
    if not all(numbers[1::2]):
        return NO_CROP
    shown_width, shown_height, right_shift, down_shift = (numbers[i] / numbers[i + 1] for i in range(0, 8, 2))
    left = int((width - shown_width) / 2 + right_shift)
    top = int((height - shown_height) / 2 + down_shift)
    return Crop(left, top, width - left - round(shown_width), height - top - round(shown_height))


def _mp4_crop(file: BinaryIO, stream: Any) -> Crop:
    tracks = _find(file, _boxes, _whole(file), b"moov", b"trak")
    for track in islice(tracks, stream.index, stream.index + 1):
        for table in _find(file, _boxes, track, b"mdia", b"minf", b"stbl", b"stsd"):
            for entry in islice(_boxes(file, table._replace(start=table.start + 8)), 1):
                width, height = struct.unpack(">HH", _read(file, entry.start + 24, 4))
                for box in _find(file, _boxes, entry._replace(start=entry.start + _SAMPLE_ENTRY_FIELDS), b"clap"):
                    return _clean_aperture(_read(file, box.start, 32), width, height)
    return NO_CROP


def _matroska_crop(file: BinaryIO, stream: Any) -> Crop:
    edges = {}
    tracks = _find(file, _elements, _whole(file), _SEGMENT, _TRACKS, _TRACK_ENTRY)
    for track in islice(tracks, stream.index, stream.index + 1):
        for name, edge in _PIXEL_CROPS.items():
            for value in _find(file, _elements, track, _VIDEO, name):
                edges[edge] = int.from_bytes(_read(file, value.start, min(max(value.end - value.start, 0), 8)), "big")
        break
    return Crop(**edges)


def container_crop(path: str, stream: Any) -> Crop:
    """Returns the crop that a file's container asks for, beyond the one that the decoder has applied."""
    formats = stream.container.format.name.split(",")
    with Path(path).open("rb") as file:
        if "mp4" in formats:
            return _mp4_crop(file, stream)
        return _matroska_crop(file, stream) if "matroska" in formats else NO_CROP


def is_mp4_without_index(path: str) -> bool:
    """Returns whether a file is an MP4 that ends before its index does, as when a recorder loses power."""
    with Path(path).open("rb") as file:
        for index in _find(file, _boxes, _whole(file), b"moov"):
            stated_size = int.from_bytes(_read(file, index.start - 8, 4), "big")
            return stated_size > index.end - index.start + 8
        return _read(file, 4, 4) == b"ftyp"


def end_of_whole_fragments(path: Path) -> int:
    """Returns the offset at which a fragmented MP4's last whole fragment ends, or 0 if it has none."""
    with path.open("rb") as file:
        whole = _whole(file)
        # A box that is cut short then ends after the file does.
        boxes = _boxes(file, whole._replace(end=whole.end + 1))
        ends = [box.end for box in boxes if box.name == b"mdat" and box.end <= whole.end]
        # A power cut may leave zeros in place of the last data. No picture ends with those.
        return next((end for end in reversed(ends) if any(_read(file, end - 1, 1))), 0)
