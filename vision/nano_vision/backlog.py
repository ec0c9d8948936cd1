"""Reads a camera on a thread of its own, so that what cannot be handled in time is skipped and does not pile up."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nano.errors import InputError

POLL_SECONDS = 0.1
_BEHIND_SECONDS = 0.5
"""When a picture has waited this long, decoding jumps to the newest keyframe."""
_MOST_BYTES = 4_000_000
_MOST_ITEMS = 1000
_STALL_SECONDS = 1.0


@dataclass(frozen=True)
class Received:
    """A camera's picture, encoded or not."""

    payload: Any
    size: int
    """The bytes that it holds."""
    number: int
    captured: float
    """When it was taken, as nearly as is known, by `time.monotonic`."""
    is_keyframe: bool = True
    """Whether it can be decoded without the pictures before it."""
    allowance: float = 0.0
    """The seconds that do not count as waiting, since a decoder or a camera that sends in bursts always takes them."""

    def waited(self) -> float:
        return time.monotonic() - self.captured - self.allowance


def backlog_bytes(item_size: int) -> int:
    """Returns the most that a backlog holds of items of this size, with the one being read and the one being used."""
    return max(_MOST_BYTES, item_size) + 2 * item_size


class Backlog:
    """The pictures that wait to be used. What it gives out can always be decoded, since it skips only to keyframes."""

    def __init__(self, on_skip: Callable[[Received], None]) -> None:
        """`on_skip` is told of each picture that is skipped, on either thread."""
        self._on_skip = on_skip
        self._items: deque[Received] = deque()
        self._bytes = 0
        self._needs_keyframe = False
        self._changed = threading.Condition()
        self._end: BaseException | None = None
        self._last_put = time.monotonic()
        self._last_gap = float("inf")
        self._held_until = 0.0

    def put(self, item: Received) -> None:
        with self._changed:
            if item.is_keyframe:
                self._needs_keyframe = False
            if self._needs_keyframe:
                self._on_skip(item)
                return
            self._items.append(item)
            self._bytes += item.size
            if self._is_overfull():
                self._skip_to_newest_keyframe()
            if self._is_overfull():
                self._skip(len(self._items))
                self._needs_keyframe = True
            self._changed.notify()

    def note_arrival(self) -> None:
        """Notes that the camera has sent a picture. After a stall, the backlog waits for those that were held up."""
        now = time.monotonic()
        with self._changed:
            gap = now - self._last_put
            if gap > max(_STALL_SECONDS, 4 * self._last_gap):
                self._held_until = now + _BEHIND_SECONDS
            self._last_put = now
            self._last_gap = gap

    def resume_at_keyframe(self) -> None:
        """Skips what a decoder that starts now could not decode."""
        with self._changed:
            self._skip_to_newest_keyframe()
            if not self._items or not self._items[0].is_keyframe:
                self._skip(len(self._items))
                self._needs_keyframe = True

    def end(self, cause: BaseException) -> None:
        """Makes `take` raise `cause` once nothing is left."""
        with self._changed:
            self._end = self._end or cause
            self._changed.notify()

    def take(self) -> Received | None:
        """Returns the next picture, or None after a short wait."""
        with self._changed:
            if not self._changed.wait_for(self._is_ready, POLL_SECONDS):
                return None
            if not self._items:
                assert self._end
                raise self._end
            if self._held_until or self._items[0].waited() > _BEHIND_SECONDS:
                self._skip_to_newest_keyframe()
            self._held_until = 0.0
            self._bytes -= self._items[0].size
            return self._items.popleft()

    def _is_ready(self) -> bool:
        return bool(self._end or (self._items and time.monotonic() >= self._held_until))

    def _is_overfull(self) -> bool:
        return len(self._items) > _MOST_ITEMS or (self._bytes > _MOST_BYTES and len(self._items) > 1)

    def _skip_to_newest_keyframe(self) -> None:
        self._skip(max((place for place, item in enumerate(self._items) if item.is_keyframe), default=0))

    def _skip(self, count: int) -> None:
        for _ in range(count):
            item = self._items.popleft()
            self._bytes -= item.size
            self._on_skip(item)


class StreamEnded(InputError):
    """The camera has no more to send on this connection."""


@contextmanager
def filling(backlog: Backlog, read: Callable[[threading.Event], Iterable[Received]]) -> Iterator[None]:
    """Fills the backlog from `read` on another thread. The event that it gets tells it to return."""
    done = threading.Event()

    def fill() -> None:
        try:
            for item in read(done):
                backlog.put(item)
            backlog.end(StreamEnded("the stream ended"))
        except Exception as error:  # It is raised again on the thread that takes from the backlog.
            backlog.end(error)

    reader = threading.Thread(target=fill, name=f"{threading.current_thread().name} reader", daemon=True)
    reader.start()
    try:
        yield
    finally:
        done.set()
        reader.join()
