"""The caller's handle on a conversation's rows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nano.arguments import check_integer
from nano.backends.awaited import Removal, skip
from nano.errors import InputError, NanoError
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler


class KVCache:
    """Holds what the rows are, not their pages. So any number of handles cost no cache memory and none can dangle:
    rows whose pages have gone to another request are computed again.
    """

    def __init__(self, scheduler: Scheduler, can_shift: bool) -> None:
        self.rows = Rows()
        self.lineage = 0
        self.scheduler = scheduler
        self._can_shift = can_shift
        self._in_use = threading.Lock()

    @property
    def num_tokens(self) -> int:
        return len(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def acquire(self) -> None:
        """Waits for any reply that is adding to this cache."""
        self.scheduler.check_caller()
        self._in_use.acquire()

    def release(self) -> None:
        self._in_use.release()

    @contextmanager
    def _held(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()

    def skip(self, start: int, stop: int) -> None:
        """For whoever has acquired it, with eviction: forgets what some rows were, and leaves them to be evicted."""
        self.lineage = skip(self.scheduler, self.rows.keys, self.lineage, start, stop)
        self.rows = self.rows[:start] + self.rows[stop:]

    def pop(self, tokens: int) -> None:
        """Drops the last `tokens` rows."""
        with self._held():
            if check_integer("The number of tokens", tokens, 0) > len(self):
                raise InputError(f"Cannot pop {tokens} tokens from a cache of {len(self)}.")
            self.rows = self.rows[: len(self) - tokens]

    def remove(self, start: int, stop: int, sync: bool = True) -> None:
        """Drops rows `start` up to `stop`. Later rows move up and keep what they learnt from those that went.

        The work is done on return, whatever `sync` is.
        """
        with self._held():
            if not check_integer("start", start, 0) <= check_integer("stop", stop, 0) <= len(self):
                raise InputError(f"Cannot remove tokens {start} to {stop} from a cache of {len(self)}.")
            if start < stop < len(self):
                if not self._can_shift:
                    raise NanoError("This model's cached keys cannot be renumbered. Use pop, or ChatHistory.remove.")
                removal = Removal(self.rows, self.lineage, start, stop)
                removal.run(self.scheduler)
                self.lineage = removal.new_lineage
            self.rows = self.rows[:start] + self.rows[stop:]
