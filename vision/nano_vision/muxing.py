"""Lets FFmpeg's muxers write to memory, from where their output is copied to the disk.

They cannot go on after a failed write: if that was the header's, PyAV starts the muxer again at the next packet, and
the MP4 muxer then crashes the process.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av

from nano.files import disk_errors

FRAGMENTED_MP4 = "frag_keyframe+empty_moov+default_base_moof"
"""The muxer's flags for a file that plays up to its last whole fragment, however its writing ends."""

Store = Callable[[int, Callable[[], None]], None]
"""Carries out a write of so many bytes. It may make room on the disk, and try again."""


def store_directly(size: int, write: Callable[[], None]) -> None:
    """Carries out a write without making room."""
    write()


class Pieces:
    """Stands in for a muxer's file, and collects what is written with its offset."""

    def __init__(self) -> None:
        self._pieces: list[tuple[int, bytes]] = []
        self._offset = 0

    def write(self, data: bytes) -> int:
        self._pieces.append((self._offset, bytes(data)))
        self._offset += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            return -1
        self._offset = offset
        return offset

    def tell(self) -> int:
        return self._offset

    def take(self) -> list[tuple[int, bytes]]:
        pieces = self._pieces
        self._pieces = []
        return pieces


def open_muxer(pieces: Pieces, format: str, options: dict[str, str]) -> Any:
    file: Any = pieces
    return av.open(file, "w", format, container_options=options | {"flush_packets": "1"})


def write_at(path: Path, descriptor: int, offset: int, data: bytes) -> None:
    """Writes all of `data` to an open file, or raises a DiskError that names `path`."""
    with disk_errors(f"write {path}"):
        done = 0
        while done < len(data):
            done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
