"""One deadline for work that cannot be given one itself, such as a look-up of a host's name."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_MOST_THREADS = 4


class Deadline:
    """Runs each piece of work on a thread, which it leaves behind when the time is up. Only a few are ever left."""

    def __init__(self) -> None:
        self._threads = threading.Semaphore(_MOST_THREADS)

    def run(self, work: Callable[[], T], seconds: float, cancel: Callable[[], None]) -> T:
        """Returns what `work` does, or after `seconds` calls `cancel` and raises TimeoutError."""
        seconds = min(seconds, threading.TIMEOUT_MAX)
        end = time.monotonic() + seconds
        outcome: Future[T] = Future()
        if self._threads.acquire(timeout=seconds):
            threading.Thread(target=self._work, args=(work, outcome), name="nano-deadline", daemon=True).start()
            if wait([outcome], min(end - time.monotonic(), seconds)).done:
                return outcome.result()
        cancel()
        raise TimeoutError(f"timed out after {seconds:g} s")

    def _work(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            self._threads.release()
