"""Writes the log on a thread of its own, so that a journal or a pipe that stalls holds up no alarm."""

import os
import select
import threading
from collections import deque
from contextlib import suppress

MOST_BYTES = 1_000_000
_PATIENCE_SECONDS = 0.1
_FLUSH_SECONDS = 1


def write_all(descriptor: int, data: bytes) -> None:
    """Writes without a buffer, since Python would wait at exit for one that a stalled write has locked."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another program that shares the pipe has made it non-blocking.
            select.select([], [descriptor], [])


class LogWriter:
    """A bounded queue of messages for a file descriptor. When it is full, new messages are lost, and counted."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._waiting: deque[bytes] = deque()
        self._size = 0
        self._lost = 0
        threading.Thread(target=self._write_for_ever, name="nano-log", daemon=True).start()

    def write(self, data: bytes) -> None:
        """Queues a message. Unless the reader is behind, it waits a moment, which keeps the order with other output."""
        with self._changed:
            if self._lost or self._size + len(data) > MOST_BYTES:
                self._lost += 1
                return
            self._append(data)
            if len(self._waiting) == 1:
                self._changed.wait_for(lambda: not self._waiting, _PATIENCE_SECONDS)

    def flush(self) -> None:
        """Waits a little for what is queued to be written."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _FLUSH_SECONDS)

    def _append(self, data: bytes) -> None:
        self._waiting.append(data)
        self._size += len(data)
        self._changed.notify_all()

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = self._waiting[0]
            with suppress(OSError):  # There is nowhere to tell of a log that cannot be written.
                write_all(self._descriptor, data)
            with self._changed:
                self._size -= len(self._waiting.popleft())
                if self._lost and not self._waiting:
                    self._append(f"The log's reader stalled, so {self._lost} messages were lost.\n".encode())
                    self._lost = 0
                self._changed.notify_all()
