"""Saves a prompt's cached rows to a file, and restores them.

The file says which keys it holds and which engine computed them, so a stale one is useless but never wrong.
All reading and writing happens on the caller's thread. The scheduler only copies a few megabytes of pages at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from nano.arrays import ceil_div
from nano.backends.cache_file import CacheEncoder, CacheReader, UnusableCache, is_saved_cache
from nano.cache.sequence import NO_SALT
from nano.engines.protocol import SerializableCache
from nano.errors import InputError
from nano.files import write_atomically
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler

BYTES_AT_ONCE = 16_000_000
_SAVED_STATES = 3
"""A chat's last states are before its last reply, after that, and at the turn's end. The next turn may need any."""
_LOST_PAGES = "lost its pages to other requests while it was being read"


def save_cache(scheduler: Scheduler, rows: Rows, path: Path) -> None:
    """Saves the rows as far as the context goes, after computing any that are not cached."""
    engine = scheduler.engine
    if not isinstance(engine, SerializableCache):
        raise InputError("Only the compiled engine can save its cache. Leave out cache=True, or use api='mlc'.")
    if path.exists() and not is_saved_cache(path):
        raise InputError(f"{path} exists and is not a saved cache. Choose another name for the chat, or delete it.")
    rows = rows[: _max_rows(scheduler)]
    limits = scheduler.limits
    encoder = CacheEncoder(engine, version=2 if limits.states or limits.windows else 1)

    def pieces() -> Iterator[bytes]:
        yield encoder.header(rows.keys)
        checkpoints = scheduler.edit(rows, scheduler.editor.checkpoint_lengths) if rows else []
        for pages in _page_groups(scheduler, len(rows), engine.page_bytes(with_window=True)):
            yield from map(encoder.page, _read_pages(scheduler, rows[: pages.stop * limits.page_size], pages.start))
        for length in checkpoints[-_SAVED_STATES:]:
            # It is gone if another request has just needed its slot. A restored chat then computes more rows.
            state = scheduler.edit(rows, partial(scheduler.editor.read_state, length=length), compute_missing=False)
            if state:
                yield encoder.state(length, state)
        yield encoder.end()

    write_atomically(path, pieces())


def _read_pages(scheduler: Scheduler, rows: Rows, first_page: int) -> list[bytes]:
    """Returns the rows' pages from that one on. They are computed again only if they have just been lost."""
    read = partial(scheduler.editor.read_pages, first_page=first_page)
    cached = scheduler.edit(rows, lambda found: read(found) if len(found) == len(rows) else [], compute_missing=False)
    return cached or scheduler.edit(rows, read)


def restore_cache(scheduler: Scheduler, path: Path, migrate_keys: Callable[[list[int]], list[int]]) -> None:
    """Puts a file's rows in the cache, for whichever prompt begins with them."""
    with path.open("rb") as file:
        reader = CacheReader(file, scheduler.engine)
        keys = migrate_keys(reader.keys[: _max_rows(scheduler)])
        restored: list[int] = []
        try:
            for pages in _page_groups(scheduler, len(keys), reader.page_bytes):
                contents = [reader.page() for _ in pages]
                restored = keys[: pages.stop * scheduler.limits.page_size]
                write = partial(scheduler.editor.write_pages, keys=restored, first_page=pages.start, pages=contents)
                if not scheduler.edit(Rows(restored), write, compute_missing=False):
                    raise UnusableCache(_LOST_PAGES)
            for length, state in iter(reader.state, None):
                if 0 < length <= len(keys):
                    _restore_state(scheduler, keys, length, state)
        except UnusableCache:  # Nothing of a damaged file stays in the cache.
            scheduler.call(partial(scheduler.editor.discard, restored, NO_SALT))
            raise


def _restore_state(scheduler: Scheduler, keys: list[int], length: int, state: bytes) -> None:
    write = partial(scheduler.editor.write_state, length=length, data=state)
    if not scheduler.edit(Rows(keys), write, compute_missing=False):
        raise UnusableCache(_LOST_PAGES)


def _max_rows(scheduler: Scheduler) -> int:
    """Returns the most rows to save. A whole context of keys could match a sequence that has evicted some rows."""
    return scheduler.engine.limits.context - 1


def _page_groups(scheduler: Scheduler, rows: int, page_bytes: int) -> Iterator[range]:
    """Yields the pages of so many rows, in groups that are small enough to copy between two steps."""
    pages = ceil_div(rows, scheduler.limits.page_size)
    at_once = max(BYTES_AT_ONCE // max(page_bytes, 1), 1)
    for first in range(0, pages, at_once):
        yield range(first, min(first + at_once, pages))
