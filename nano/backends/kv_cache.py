"""The caller's handle on the rows of a conversation."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from nano.arguments import check_integer
from nano.cache.sequence import NO_SALT
from nano.errors import InputError, NanoError
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler


class KVCache:
    """Records what a conversation's rows are, and not which pages hold them.

    Any number of handles therefore take no room in the cache, and none can dangle.
    Rows whose pages have gone to another request are computed again, so a handle keeps its pictures or their tiles.
    """

    def __init__(self, scheduler: Scheduler, salt: int = NO_SALT) -> None:
        self.rows = Rows()
        self.salt = salt
        """An edit gives the rows a salt that only this handle knows."""
        self.scheduler = scheduler
        self._in_use = threading.Lock()

    @property
    def num_tokens(self) -> int:
        return len(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_edited(self) -> bool:
        """Whether the cached rows reflect tokens that are gone, so that computing them again gives other rows."""
        return self.salt != NO_SALT

    def acquire(self) -> None:
        """Takes the handle for one reply or edit, after waiting for any reply that is adding to it."""
        self.scheduler.check_caller()
        self._in_use.acquire()

    def release(self) -> None:
        self._in_use.release()

    @contextmanager
    def _acquired(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()

    def skip(self, start: int, stop: int) -> None:
        """Drops `start:stop` from the handle, while the cache keeps them until eviction. It must be acquired."""
        self.salt = self.scheduler.call(
            partial(self.scheduler.editor.skip_keys, self.rows.keys, self.salt, start, stop)
        )
        self.rows = self.rows[:start] + self.rows[stop:]

    def pop(self, tokens: int) -> None:
        """Drops the last `tokens` rows."""
        with self._acquired():
            if check_integer("The number of tokens", tokens, 0) > len(self):
                raise InputError(f"Cannot pop {tokens} tokens from a cache of {len(self)}.")
            self.rows = self.rows[: len(self) - tokens]

    def remove(self, start: int, stop: int, sync: bool = True) -> None:
        """Drops rows `start` up to `stop`. Later rows move up, and keep what they learnt from those that went.

        The work is done on return, whatever `sync` is.
        """
        with self._acquired():
            if not check_integer("start", start, 0) <= check_integer("stop", stop, 0) <= len(self):
                raise InputError(f"Cannot remove tokens {start} to {stop} from a cache of {len(self)}.")
            if start < stop < len(self):
                if not self.scheduler.limits.can_shift:
                    raise NanoError(
                        "This model's cached keys cannot be renumbered, so tokens can go only from the end. "
                        "Use pop for that, or ChatHistory.remove, which computes the later messages again."
                    )
                remove_rows = partial(self.scheduler.editor.remove_rows, start=start, stop=stop)
                self.salt = self.scheduler.edit(self.rows, remove_rows, salt=self.salt, pinned=self.is_edited)
            self.rows = self.rows[:start] + self.rows[stop:]
