"""A prompt's cached rows as a file. docs/chat.md describes the format.

It says which keys it holds and which engine computed them, so a stale one is never wrong, only useless.
"""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from nano.arrays import ceil_div, round_up
from nano.backends.awaited import Awaited
from nano.cache.prefix import Move, PrefixCache, Sequence
from nano.engines.protocol import Engine, Portable
from nano.errors import InputError, NanoError
from nano.files import write_atomically
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler
from nano.weights.program import PAGE

_KIND, _FIRST_LINE = b"nano-cache ", b"nano-cache 1\n"
_LONGEST_HEADER = 1 << 25


class Unusable(NanoError):
    """Its message is the rest of a sentence about the file."""


def is_saved_cache(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_KIND)) == _KIND
    except OSError:
        return False


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + zlib.crc32(data).to_bytes(4, "little") + data


def _next_frame(file: BinaryIO, longest: int) -> bytes:
    head = file.read(8)
    data = file.read(min(int.from_bytes(head[:4], "little"), longest))
    if not data or _framed(data)[:8] != head:
        raise Unusable("is damaged")
    return data


class _Saving(Awaited):
    def __init__(self, rows: Rows, path: Path) -> None:
        super().__init__(rows)
        self._path = path

    def conclude(self, sequence: Sequence, cache: PrefixCache, engine: Engine) -> None:
        def pieces() -> Iterator[bytes]:
            assert isinstance(engine, Portable)
            yield _FIRST_LINE + _framed(json.dumps({"engine": engine.identity, "keys": sequence.keys}).encode())
            yield from (_framed(engine.read_page(page)) for page in sequence.pages)

        if spare := range(len(sequence), round_up(len(sequence), PAGE)):  # which may hold rows of other requests
            engine.move(cache.make_writable(sequence, spare.start, spare.stop))
            engine.move([Move(cache.slot(sequence, 0), cache.slot(sequence, row), 0) for row in spare])
        write_atomically(self._path, pieces())


class _Restoring(Awaited):
    def __init__(self, keys: list[int], file: BinaryIO) -> None:
        super().__init__(Rows(keys))
        self._file = file

    def begin(self, cached: int) -> None:
        self.done = True

    def conclude(self, sequence: Sequence, cache: PrefixCache, engine: Engine) -> None:
        assert isinstance(engine, Portable)
        if len(sequence) == len(self.rows):
            return
        cache.truncate(sequence, 0)
        cache.make_writable(sequence, 0, len(self.rows))
        size = len(engine.read_page(0))
        for number in range(ceil_div(len(self.rows), PAGE)):
            if len(data := _next_frame(self._file, size)) != size:
                raise Unusable("is damaged")
            engine.write_page(sequence.pages[number], data)
        cache.append(sequence, self.rows.keys)


def _most_rows(engine: Engine) -> int:
    """Short of the context, since the keys of a full one may stand for rows that have been evicted."""
    return engine.limits.context - 1


def save_cache(scheduler: Scheduler, rows: Rows, path: Path) -> None:
    """Computes those that are not cached, as far as the context goes."""
    if not isinstance(scheduler.engine, Portable):
        raise InputError("Only the compiled engine can save its cache. Leave out cache=True, or use api='mlc'.")
    if path.exists() and not is_saved_cache(path):
        raise InputError(f"{path} exists and is not a saved cache. Choose another name for the chat, or delete it.")
    _Saving(rows[: _most_rows(scheduler.engine)], path).run(scheduler)


def _read_keys(file: BinaryIO, engine: Engine) -> list[int]:
    if file.read(len(_FIRST_LINE)) != _FIRST_LINE:
        raise Unusable("is from a newer nano")
    try:
        header: Any = json.loads(_next_frame(file, _LONGEST_HEADER))
        maker, keys = header["engine"], [int(key) for key in header["keys"]]
    except (ValueError, TypeError, KeyError):
        raise Unusable("is damaged") from None
    if not isinstance(engine, Portable) or maker != engine.identity:
        raise Unusable("is from another model, device or kv_dtype")
    return keys[: _most_rows(engine)]


def restore_cache(scheduler: Scheduler, path: Path) -> None:
    """Puts the rows in the cache, for whichever prompt begins with them."""
    with path.open("rb") as file:
        _Restoring(_read_keys(file, scheduler.engine), file).run(scheduler)
