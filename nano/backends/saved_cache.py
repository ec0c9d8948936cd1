"""Saves a prompt's cached rows to a file, and restores them. docs/chat.md describes the format.

The file says which keys it holds and which engine computed them, so a stale one is useless but never wrong.
All reading and writing happens on the caller's thread. The scheduler only copies a few megabytes of pages at a time.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from nano.arrays import ceil_div
from nano.cache.sequence import NO_SALT
from nano.engines.protocol import SerializableCache
from nano.errors import InputError, NanoError
from nano.files import is_blank, write_atomically
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler

BYTES_AT_ONCE = 16_000_000
_KIND = b"nano-cache "
_FIRST_LINE = b"nano-cache 1\n"
_LONGEST_HEADER = 1 << 25


class UnusableCache(NanoError):
    """A saved cache cannot be restored. The message is the rest of a sentence that starts with the file's name."""


def is_saved_cache(path: Path) -> bool:
    """Returns whether a file is a saved cache, or what a power cut has left of one."""
    try:
        with path.open("rb") as file:
            return _KIND.startswith(file.read(len(_KIND))) or is_blank(path)
    except OSError:
        return False


def save_cache(scheduler: Scheduler, rows: Rows, path: Path) -> None:
    """Saves the rows as far as the context goes, after computing any that are not cached."""
    engine = scheduler.engine
    if not isinstance(engine, SerializableCache):
        raise InputError("Only the compiled engine can save its cache. Leave out cache=True, or use api='mlc'.")
    if path.exists() and not is_saved_cache(path):
        raise InputError(f"{path} exists and is not a saved cache. Choose another name for the chat, or delete it.")
    rows = rows[: _max_rows(scheduler)]

    def pieces() -> Iterator[bytes]:
        yield _FIRST_LINE + _framed(json.dumps({"engine": engine.identity, "keys": rows.keys}).encode())
        for pages in _page_groups(scheduler, len(rows), _page_bytes(scheduler)):
            read_pages = partial(scheduler.editor.read_pages, first_page=pages.start)
            yield from map(_framed, scheduler.edit(rows[: pages.stop * scheduler.limits.page_size], read_pages))

    write_atomically(path, pieces())


def restore_cache(scheduler: Scheduler, path: Path, migrate_keys: Callable[[list[int]], list[int]]) -> None:
    """Puts a file's rows in the cache, for whichever prompt begins with them."""
    with path.open("rb") as file:
        keys = migrate_keys(_read_keys(file, scheduler))
        page_bytes = _page_bytes(scheduler)
        restored: list[int] = []
        for pages in _page_groups(scheduler, len(keys), page_bytes):
            try:
                contents = [_read_page(file, page_bytes) for _ in pages]
            except UnusableCache:  # Nothing of a damaged file stays in the cache.
                scheduler.call(partial(scheduler.editor.discard, restored, NO_SALT))
                raise
            restored = keys[: pages.stop * scheduler.limits.page_size]
            write_pages = partial(scheduler.editor.write_pages, keys=restored, first_page=pages.start, pages=contents)
            if not scheduler.edit(Rows(restored), write_pages, compute_missing=False):
                raise UnusableCache("lost its pages to other requests while it was being read")


def _max_rows(scheduler: Scheduler) -> int:
    """Returns the most rows to save. A whole context of keys could match a sequence that has evicted some rows."""
    return scheduler.engine.limits.context - 1


def _page_bytes(scheduler: Scheduler) -> int:
    """Returns the size of a saved page, by reading any one."""
    engine = scheduler.engine
    assert isinstance(engine, SerializableCache)
    return len(scheduler.call(partial(engine.read_page, 0)))


def _page_groups(scheduler: Scheduler, rows: int, page_bytes: int) -> Iterator[range]:
    """Yields the pages of so many rows, in groups that are small enough to copy between two steps."""
    pages = ceil_div(rows, scheduler.limits.page_size)
    at_once = max(BYTES_AT_ONCE // page_bytes, 1)
    for first in range(0, pages, at_once):
        yield range(first, min(first + at_once, pages))


def _framed(data: bytes) -> bytes:
    """Puts the length and a checksum before the data."""
    return len(data).to_bytes(4, "little") + zlib.crc32(data).to_bytes(4, "little") + data


def _read_frame(file: BinaryIO, longest: int) -> bytes:
    head = file.read(8)
    data = file.read(min(int.from_bytes(head[:4], "little"), longest))
    if not data or _framed(data)[:8] != head:
        raise UnusableCache("is damaged")
    return data


def _read_page(file: BinaryIO, page_bytes: int) -> bytes:
    data = _read_frame(file, page_bytes)
    if len(data) != page_bytes:
        raise UnusableCache("is damaged")
    return data


def _read_keys(file: BinaryIO, scheduler: Scheduler) -> list[int]:
    """Checks the file's header, and returns as many of its keys as fit in this model's context."""
    first_line = file.read(len(_FIRST_LINE))
    if first_line != _FIRST_LINE:
        is_whole = first_line.startswith(_KIND) and len(first_line) == len(_FIRST_LINE)
        raise UnusableCache("is from a newer nano" if is_whole else "is damaged")
    try:
        header: Any = json.loads(_read_frame(file, _LONGEST_HEADER))
        identity = header["engine"]
        keys = [int(key) for key in header["keys"]]
    except (ValueError, TypeError, KeyError):
        raise UnusableCache("is damaged") from None
    if not isinstance(scheduler.engine, SerializableCache) or identity != scheduler.engine.identity:
        raise UnusableCache("is from another model, device or kv_dtype")
    return keys[: _max_rows(scheduler)]
