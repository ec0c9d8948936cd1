"""The format of a saved cache, which docs/chat.md describes.

Version 1 has a frame for each page. In version 2 each frame starts with a letter for its kind, so that pages may lack
their sliding-window layers, and recurrent states may follow them. It is written only for models that have either.
"""

import json
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from nano.engines.protocol import SerializableCache
from nano.errors import NanoError
from nano.files import is_blank

_KIND = b"nano-cache "
_FIRST_LINES = {1: b"nano-cache 1\n", 2: b"nano-cache 2\n"}
_LONGEST_HEADER = 1 << 25
_PAGE = b"P"
_PAGE_WITHOUT_WINDOW = b"F"
_STATE = b"S"
_END = b"E"
_LENGTH_BYTES = 4


class UnusableCache(NanoError):
    """A saved cache cannot be restored. The message is the rest of a sentence that starts with the file's name."""


def is_saved_cache(path: Path) -> bool:
    """Returns whether a file is a saved cache, or what a power cut has left of one."""
    try:
        with path.open("rb") as file:
            return _KIND.startswith(file.read(len(_KIND))) or is_blank(path)
    except OSError:
        return False


def _framed(data: bytes) -> bytes:
    """Puts the length and a checksum before the data."""
    return len(data).to_bytes(4, "little") + zlib.crc32(data).to_bytes(4, "little") + data


class CacheEncoder:
    """Returns the bytes of each part of a file. They come in the order of its methods."""

    def __init__(self, engine: SerializableCache, version: int) -> None:
        self._engine = engine
        self._version = version

    def header(self, keys: list[int]) -> bytes:
        header = json.dumps({"engine": self._engine.identity, "keys": keys})
        return _FIRST_LINES[self._version] + _framed(header.encode())

    def page(self, data: bytes) -> bytes:
        if self._version == 1:
            return _framed(data)
        is_whole = len(data) == self._engine.page_bytes(with_window=True)
        return _framed((_PAGE if is_whole else _PAGE_WITHOUT_WINDOW) + data)

    def state(self, length: int, data: bytes) -> bytes:
        return _framed(_STATE + length.to_bytes(_LENGTH_BYTES, "little") + data)

    def end(self) -> bytes:
        return b"" if self._version == 1 else _framed(_END)


class CacheReader:
    """Reads a file's parts in order, and raises UnusableCache if one is damaged or is not for this engine."""

    def __init__(self, file: BinaryIO, engine: object) -> None:
        self._file = file
        self._version = self._read_version()
        try:
            header: Any = json.loads(self._read_frame(_LONGEST_HEADER))
            identity = header["engine"]
            self.keys = [int(key) for key in header["keys"]]
        except (ValueError, TypeError, KeyError):
            raise UnusableCache("is damaged") from None
        if not isinstance(engine, SerializableCache) or identity != engine.identity:
            raise UnusableCache("is from another model, device or kv_dtype")
        self._engine = engine
        self.page_bytes = engine.page_bytes(with_window=True)

    def page(self) -> bytes:
        frame = self._read_frame(1 + self.page_bytes)
        kind, data = (_PAGE, frame) if self._version == 1 else (frame[:1], frame[1:])
        short_bytes = self._engine.page_bytes(with_window=False)
        if kind == _PAGE_WITHOUT_WINDOW and short_bytes == self.page_bytes:
            raise UnusableCache("lacks rows that the model now keeps, with eviction or a shorter max_context_len")
        if (kind, len(data)) not in ((_PAGE, self.page_bytes), (_PAGE_WITHOUT_WINDOW, short_bytes)):
            raise UnusableCache("is damaged")
        return data

    def state(self) -> tuple[int, bytes] | None:
        """Returns the next state with the number of rows before it, or None at the end. Unread pages are skipped."""
        if self._version == 1:
            return None
        start = 1 + _LENGTH_BYTES
        size = start + self._engine.state_bytes()
        frame = _PAGE
        while frame[:1] in (_PAGE, _PAGE_WITHOUT_WINDOW):
            frame = self._read_frame(max(size, 1 + self.page_bytes))
        if frame == _END:
            return None
        if not frame.startswith(_STATE) or len(frame) != size or size == start:
            raise UnusableCache("is damaged")
        return int.from_bytes(frame[1:start], "little"), frame[start:]

    def _read_version(self) -> int:
        first_line = self._file.read(len(_FIRST_LINES[1]))
        for version, line in _FIRST_LINES.items():
            if first_line == line:
                return version
        is_whole = first_line.startswith(_KIND) and len(first_line) == len(_FIRST_LINES[1])
        raise UnusableCache("is from a newer nano" if is_whole else "is damaged")

    def _read_frame(self, longest: int) -> bytes:
        head = self._file.read(8)
        data = self._file.read(min(int.from_bytes(head[:4], "little"), longest))
        if not data or _framed(data)[:8] != head:
            raise UnusableCache("is damaged")
        return data
