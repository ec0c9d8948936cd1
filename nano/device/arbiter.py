"""Lets speech go first when the models of one process compete for the cores or the GPU.

A person waits for each step of a conversation, while a camera's question can be half a second late unnoticed.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SPEECH_SECONDS = 3.0
"""How long speech may hold other work back without a break."""
OTHERS_SECONDS = 1.0
"""How long other work then runs beside it, so that none starves."""


class Arbiter:
    """Holds other models' next piece of work back while speech is being recognized or synthesized.

    Work that has begun is never interrupted.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._speech_threads: list[int] = []
        self._held_back_since: float | None = None

    @contextmanager
    def speech_first(self) -> Iterator[None]:
        """Marks work on speech that a person is waiting for."""
        with self._changed:
            self._speech_threads.append(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._speech_threads.remove(threading.get_ident())
                self._changed.notify_all()

    def seconds_to_wait(self) -> float:
        """Returns the longest that the calling thread's next piece of work must wait, if speech goes on."""
        with self._changed:
            if not self._speech_threads:
                self._held_back_since = None
                return 0.0
            if threading.get_ident() in self._speech_threads:
                return 0.0
            if self._held_back_since is None:
                self._held_back_since = self._clock()
            into_round = (self._clock() - self._held_back_since) % (SPEECH_SECONDS + OTHERS_SECONDS)
            return max(SPEECH_SECONDS - into_round, 0.0)

    def give_way(self) -> None:
        """Waits until speech is done, or has had its share. A model calls this before each piece of work."""
        with self._changed:
            while seconds := self.seconds_to_wait():
                self._changed.wait(seconds)


arbiter = Arbiter()
