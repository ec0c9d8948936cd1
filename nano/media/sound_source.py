"""A sound file's bytes, as FFmpeg reads them, and the checks of whether the file has lost its end."""

import os
import re
from pathlib import Path
from typing import IO

_HEAD_BYTES = 4096
_UNKNOWN_SIZE = 0x7F00_0000
"""A program that writes to a pipe cannot know the size, and states one from about here up."""
_SIZE_TOLERANCE = 64
_OGG_HEADER_BYTES = 27
_LARGEST_OGG_PAGE = _OGG_HEADER_BYTES + 255 + 255 * 255
_OGG_LAST_PAGE = 4
_ID3_HEADER_BYTES = 10
_GUESSED_LENGTHS = ("aac", "ac3", "amr", "dts", "eac3", "loas", "mp3", "mpeg", "mpegts")
"""The formats that state no length. FFmpeg guesses one from the file's size or its last timestamps."""


def _lacks_last_ogg_page(tail: bytes) -> bool:
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < _OGG_HEADER_BYTES:
        return True
    body_start = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    is_whole = len(page) >= body_start + sum(page[_OGG_HEADER_BYTES:body_start])
    return not (is_whole and page[5] & _OGG_LAST_PAGE)


class SoundSource:
    """A file as FFmpeg sees it. Of its name only the suffix shows, which formats with no header need."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        suffix = Path(name).suffix
        self.name = "sound" + (suffix if re.fullmatch(r"\.\w{1,8}", suffix, re.ASCII) else "")
        self.head = b""
        """The first bytes that were read, since a pipe cannot go back to them."""
        self.error: OSError | None = None
        self._file = file
        self._bytes_read = 0
        self._start = file.tell() if self.seekable() else 0

    def read(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except OSError as error:  # FFmpeg would take it for damage, or for the end.
            self.error = error
            return b""
        self.head += data[: _HEAD_BYTES - len(self.head)]
        self._bytes_read += len(data)
        return data

    def seekable(self) -> bool:
        return hasattr(self._file, "seekable") and self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            self._file.seek(offset + self._start if whence == os.SEEK_SET else offset, whence)
        except (OSError, ValueError, OverflowError):  # A damaged file may point anywhere.
            return -1
        return self.tell()

    def tell(self) -> int:
        return self._file.tell() - self._start

    def _read_at(self, offset: int, size: int) -> bytes:
        self.seek(max(offset, 0))
        return self.read(size)

    def _size(self) -> int:
        if self.seekable():
            return self.seek(0, os.SEEK_END)
        while self.read(_HEAD_BYTES):
            pass
        return self._bytes_read

    def _mp3_states_its_length(self) -> bool:
        tag_end = 0
        if self.head.startswith(b"ID3"):
            digits = reversed(self.head[6:_ID3_HEADER_BYTES])
            tag_end = _ID3_HEADER_BYTES + sum(digit << 7 * place for place, digit in enumerate(digits))
        return bool(re.search(b"Xing|Info|VBRI", self._read_at(tag_end, 64)))

    def is_truncated(self, format_name: str, is_short: bool) -> bool:
        """Returns whether the file ends early. `is_short` says that it gave less sound than FFmpeg expected.

        That is not enough to go by, since for several formats FFmpeg expects just what is left.
        """
        if self.head.startswith((b"RIFF", b"FORM")) and format_name in ("wav", "avi", "aiff"):
            stated_size = int.from_bytes(self.head[4:8], "big" if format_name == "aiff" else "little")
            return self._size() + _SIZE_TOLERANCE < stated_size < _UNKNOWN_SIZE
        if format_name == "ogg" and self.seekable():
            return is_short or _lacks_last_ogg_page(self._read_at(self._size() - _LARGEST_OGG_PAGE, _LARGEST_OGG_PAGE))
        if format_name == "mp3" and self.seekable():
            return is_short and self._mp3_states_its_length()
        return is_short and format_name not in _GUESSED_LENGTHS
