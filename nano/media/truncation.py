"""Tells whether a sound file has lost its end. For several formats, FFmpeg just reports the length that is left."""

import os
import re
from typing import Literal, Protocol

_HEAD_BYTES = 4096
_UNKNOWN_SIZE = 0x7F00_0000
"""A program that writes to a pipe cannot know the size, and states one from about here up."""
_SIZE_TOLERANCE = 64
_OGG_HEADER_BYTES = 27
_LARGEST_OGG_PAGE = _OGG_HEADER_BYTES + 255 + 255 * 255
_OGG_LAST_PAGE = 4
_ID3_HEADER_BYTES = 10
_GUESSED_LENGTHS = ("aac", "ac3", "amr", "dts", "eac3", "loas", "mp3", "mpeg", "mpegts")
"""The formats that state no length. FFmpeg guesses one from the bit rate or the timestamps."""


class _File(Protocol):
    def read(self, size: int) -> bytes: ...
    def seek(self, offset: int, whence: int = ...) -> int: ...
    def seekable(self) -> bool: ...


def _read_at(file: _File, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _lacks_stated_bytes(head: bytes, size: int, byte_order: Literal["little", "big"]) -> bool:
    """Checks the size in the header of a WAV or AIFF file."""
    return size + _SIZE_TOLERANCE < int.from_bytes(head[4:8], byte_order) < _UNKNOWN_SIZE


def _lacks_last_ogg_page(tail: bytes) -> bool:
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < _OGG_HEADER_BYTES:
        return True
    body_start = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    is_whole = len(page) >= body_start + sum(page[_OGG_HEADER_BYTES:body_start])
    return not (is_whole and page[5] & _OGG_LAST_PAGE)


def _mp3_states_its_length(file: _File, head: bytes) -> bool:
    if head.startswith(b"ID3"):
        tag_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:_ID3_HEADER_BYTES])))
        head = _read_at(file, _ID3_HEADER_BYTES + tag_bytes, _HEAD_BYTES)
    return bool(re.search(b"Xing|Info|VBRI", head[:64]))


def is_truncated(file: _File, format_name: str, is_short: bool) -> bool:
    """Returns whether a file ends early. `is_short` says that it gave less sound than FFmpeg expected of it."""
    if not file.seekable():
        return is_short and format_name == "flac"  # Other writers to a pipe state lengths that mean nothing.
    size = file.seek(0, os.SEEK_END)
    head = _read_at(file, 0, _HEAD_BYTES)
    if head.startswith((b"RIFF", b"FORM")) and format_name in ("wav", "aiff"):
        return _lacks_stated_bytes(head, size, "little" if format_name == "wav" else "big")
    if format_name == "ogg":
        return is_short or _lacks_last_ogg_page(_read_at(file, max(size - _LARGEST_OGG_PAGE, 0), _LARGEST_OGG_PAGE))
    if format_name == "mp3":
        return is_short and _mp3_states_its_length(file, head)
    return is_short and format_name not in _GUESSED_LENGTHS
