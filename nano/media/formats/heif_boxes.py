"""Parses the boxes of a HEIF file (ISO/IEC 23008-12) into items, which are its pictures and their tiles.

A damaged file raises ValueError.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from nano.media.formats.reader import file_size

_LARGEST_HEADER = 2_000_000
_MOST_ENTRIES = 20_000
_IN_FILE = 0
_IN_HEADER = 1


class Fields:
    """Reads a box's big-endian fields in turn."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, count: int) -> bytes:
        if not 0 <= count <= self.remaining:
            raise ValueError("a box in its header is cut short")
        self._position += count
        return self._data[self._position - count : self._position]

    def number(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "big", signed=signed)

    def count(self, size: int) -> range:
        count = self.number(size)
        if count > _MOST_ENTRIES:
            raise ValueError("its header has too many entries")
        return range(count)

    def version_and_flags(self) -> tuple[int, int]:
        return self.number(1), self.number(3)

    def box_header(self, room: int) -> tuple[bytes, int, int]:
        """Returns a box's type, and the sizes of its header and content. A box with no size takes all the `room`."""
        size = self.number(4)
        kind = self.take(4)
        header = 16 if size == 1 else 8
        size = self.number(8) if size == 1 else size or room
        if size < header:
            raise ValueError("a box has an impossible size")
        return kind, header, size - header

    def boxes(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields the type and content of each of the remaining boxes."""
        while self.remaining >= 8:
            kind, _, size = self.box_header(self.remaining)
            yield kind, self.take(size)


@dataclass
class Item:
    """A coded picture, a picture that is derived from others, or metadata."""

    kind: bytes = b""
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)
    """The type and content of each property, in the order in which they apply."""
    references: dict[bytes, list[int]] = field(default_factory=dict)
    """The numbers of the items that it refers to, by the type of reference."""
    storage: int = _IN_FILE
    extents: list[tuple[int, int]] = field(default_factory=list)
    """The offset and length of each part of its data."""

    def find(self, kind: bytes, prefixes: tuple[bytes, ...] = (b"",)) -> bytes | None:
        """Returns the content of its first property of that type which starts with one of the prefixes."""
        found = (content for name, content in self.properties if name == kind and content.startswith(prefixes))
        return next(found, None)


def _read_meta(file: IO[bytes]) -> bytes:
    position = 0
    end = file_size(file)
    for _ in range(_MOST_ENTRIES):
        if end - position < 8:
            break
        file.seek(position)
        kind, header, size = Fields(file.read(16)).box_header(end - position)
        position += header
        if kind == b"meta" and size <= _LARGEST_HEADER:
            file.seek(position)
            return file.read(size)
        position += size
    raise ValueError("it holds no still picture")


class HeifFile:
    """The items of a HEIF file, and their data."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.items: dict[int, Item] = defaultdict(Item)
        meta = Fields(_read_meta(file))
        meta.version_and_flags()
        boxes = dict(meta.boxes())
        self._header_data = boxes.get(b"idat", b"")
        primary = Fields(boxes.get(b"pitm", b""))
        self.primary_number = primary.number(4 if primary.version_and_flags()[0] else 2)
        self._read_kinds(Fields(boxes.get(b"iinf", b"")))
        self._read_locations(Fields(boxes.get(b"iloc", b"")))
        self._read_properties(Fields(boxes.get(b"iprp", b"")))
        if b"iref" in boxes:
            self._read_references(Fields(boxes[b"iref"]))

    def _read_kinds(self, box: Fields) -> None:
        box.count(4 if box.version_and_flags()[0] else 2)
        for _, content in box.boxes():
            entry = Fields(content)
            version, _ = entry.version_and_flags()
            if version >= 2:  # Earlier versions describe no pictures.
                item = self.items[entry.number(2 if version == 2 else 4)]
                entry.take(2)  # the protection scheme
                item.kind = entry.take(4)

    def _read_locations(self, box: Fields) -> None:
        version, _ = box.version_and_flags()
        offset_size, length_size = divmod(box.number(1), 16)
        base_size, index_size = divmod(box.number(1), 16)
        number_size = 4 if version == 2 else 2
        extent_count = 0
        for _ in box.count(number_size):
            item = self.items[box.number(number_size)]
            item.storage = box.number(2) & 15 if version else _IN_FILE
            box.take(2)  # the data reference
            base = box.number(base_size)
            for _ in box.count(2):
                extent_count += 1
                if extent_count > _MOST_ENTRIES:
                    raise ValueError("its header has too many entries")
                box.take(index_size if version else 0)
                item.extents.append((base + box.number(offset_size), box.number(length_size)))

    def _read_properties(self, box: Fields) -> None:
        properties: list[tuple[bytes, bytes]] = []
        for kind, content in box.boxes():
            if kind == b"ipco":
                properties = list(Fields(content).boxes())
            elif kind == b"ipma":
                self._associate(Fields(content), properties)

    def _associate(self, box: Fields, properties: list[tuple[bytes, bytes]]) -> None:
        version, flags = box.version_and_flags()
        for _ in box.count(4):
            item = self.items[box.number(4 if version else 2)]
            for _ in box.count(1):
                # The top bit says whether the property is essential, and the rest counts from 1.
                index = box.number(2) & 0x7FFF if flags & 1 else box.number(1) & 0x7F
                item.properties += properties[index - 1 : index] if index else []

    def _read_references(self, box: Fields) -> None:
        number_size = 4 if box.version_and_flags()[0] else 2
        for kind, content in box.boxes():
            entry = Fields(content)
            item = self.items[entry.number(number_size)]
            item.references[kind] = [entry.number(number_size) for _ in entry.count(2)]

    def _spans(self, item: Item) -> list[tuple[int, int]]:
        """Returns the start and end of each extent. One with no length runs to the end."""
        if item.storage not in (_IN_FILE, _IN_HEADER):
            raise ValueError("its data is stored in an unusual way")
        size = file_size(self._file) if item.storage == _IN_FILE else len(self._header_data)
        spans = [(offset, offset + length if length else size) for offset, length in item.extents]
        if not spans or not all(start < end <= size for start, end in spans):
            raise ValueError("it is cut short. Copy it again")
        return spans

    def length(self, item: Item) -> int:
        return sum(end - start for start, end in self._spans(item))

    def read(self, item: Item, most: int | None = None) -> bytes:
        """Returns the item's data, or its first bytes."""
        data = b""
        for start, end in self._spans(item):
            end = end if most is None else min(end, start + most - len(data))
            if item.storage == _IN_HEADER:
                data += self._header_data[start:end]
            else:
                self._file.seek(start)
                data += self._file.read(end - start)
        return data
