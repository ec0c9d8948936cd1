"""Holds the memory of large requests to the memory plan, over HTTP and the websocket alike."""

import asyncio
import gc
import re
import time

from nano.device.shares import MemoryPool
from nano.errors import Busy, TooLarge

COPIES = 4
"""How many times its size a request takes: as it came, as text, as values, and as its pictures' files."""
_WIDE_COPIES = 9
"""The same for text beyond ASCII, where one emoji makes Python keep a whole string at four bytes a character."""
_PICTURE = re.compile(rb'"(?<!\\")data:(?:image|video)/[\w.+-]{1,50};base64,[A-Za-z0-9+/=]*"')
"""A JSON string of only a picture or a clip. It stays at one byte a character, whatever the other strings hold."""
_FOUR_BYTE_CHARACTER = re.compile(rb"[\xf0-\xff]")
_BYTES_PER_MARK = 200
_UNCOUNTED_BYTES = 250_000
"""A request that takes no more than this always passes, so that large ones cannot shut small ones out."""
_WORTH_COLLECTING = 4_000_000
_LARGEST_HELD = 3
_WAIT_SECONDS = 10
_POLL_SECONDS = 0.05


def count_marks(data: bytes | str) -> int:
    """Counts the commas and opening brackets in JSON, each of which may become an object."""
    return sum(map(data.count, ",[{")) if isinstance(data, str) else sum(map(data.count, b",[{"))


def parsed_size(data: bytes | str) -> int:
    """Returns the most memory that a request takes while it is parsed and answered."""
    objects = _BYTES_PER_MARK * count_marks(data)
    has_escapes = "\\u" in data if isinstance(data, str) else b"\\u" in data
    if data.isascii() and not has_escapes:
        return COPIES * len(data) + objects
    if isinstance(data, str):
        return _WIDE_COPIES * len(data) + objects
    pictures = sum(match.end() - match.start() for match in _PICTURE.finditer(data))
    # Of a picture's copies, only the one in the text of the whole request is wide.
    width = 1 if data.isascii() else 4 if _FOUR_BYTE_CHARACTER.search(data) else 2
    return (COPIES - 1 + width) * pictures + _WIDE_COPIES * (len(data) - pictures) + objects


def request_pool(max_bytes: int) -> MemoryPool:
    """Returns a pool with room for a few of the largest requests, as far as the plan allows."""
    return MemoryPool("requests", max(_LARGEST_HELD * COPIES * max_bytes, 150_000_000))


class RequestMemory:
    """One request's part of the pool."""

    def __init__(self, pool: MemoryPool) -> None:
        self._pool = pool
        self._size = 0

    def _try_to_grow(self, size: int) -> bool:
        if size <= max(self._size, _UNCOUNTED_BYTES):
            return True
        try:
            if not self._pool.try_take("Reading this request", size, self._size):
                return False
        except TooLarge as error:
            raise TooLarge(f"{error} Send smaller pictures or less data, or give the server more memory.") from None
        self._size = size
        return True

    def grow(self, size: int) -> None:
        """Takes `size` bytes in all, or raises Busy or TooLarge."""
        if not self._try_to_grow(size):
            raise Busy("Too many large requests are under way. Try again when some have finished.")

    async def wait_for(self, size: int) -> None:
        """Takes `size` bytes, and waits a while for them. It is for a request that has not been read yet."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._try_to_grow(size) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        self.grow(size)

    def release(self) -> None:
        """Gives the bytes back, once the caller has returned and has let go of the request."""
        if self._size:
            asyncio.get_running_loop().call_soon(self._give_back)

    def _give_back(self) -> None:
        if self._size > _WORTH_COLLECTING:
            gc.collect()  # An error's traceback makes a cycle, which would keep the request for long.
        self._pool.give_back(self._size)
        self._size = 0
