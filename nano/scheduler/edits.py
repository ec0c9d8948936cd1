"""Page edits: every change to cached rows other than computing new ones."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from nano.arrays import round_up
from nano.cache.eviction import EvictionPolicy
from nano.cache.prefix import Move, PrefixCache
from nano.cache.sequence import NO_SALT, Sequence
from nano.engines.protocol import Engine, SerializableCache
from nano.errors import NanoError

logger = logging.getLogger(__name__)

_new_salts = itertools.count(1)


class PageEditor:
    """Keeps the cache's records, the engine's pages and the eviction policy's state in step through each edit.

    Its methods must run on the scheduler's thread. Those that take a sequence need pages for it, so they run through
    `Scheduler.edit`. The others need none, and run through `Scheduler.call`.
    """

    def __init__(self, engine: Engine, cache: PrefixCache, policy: EvictionPolicy | None) -> None:
        self._engine = engine
        self._cache = cache
        self._policy = policy

    def make_writable(self, sequence: Sequence, start: int, stop: int) -> None:
        """Gives the sequence pages of its own for these rows."""
        self._move(sequence, self._cache.make_writable(sequence, start, stop))

    def evict_if_full(self, sequence: Sequence) -> None:
        """Drops the rows that the policy does not keep, if the sequence has filled the context."""
        policy = self._policy
        if policy is None or sequence.num_rows < policy.settings.context:
            return
        survivors = policy.survivors(sequence)
        # Any prompt may reuse unsalted rows, and a shorter one would not have caused this eviction, so must not match.
        # A salted sequence has one owner, who may go a little way back, as when a template rewrites the last reply.
        rewindable = 0 if sequence.salt == NO_SALT else policy.settings.recent // 2
        self.make_writable(sequence, 0, sequence.num_rows)
        policy.keep_rows(sequence, survivors)
        self._move(sequence, self._cache.evict(sequence, survivors, rewindable))

    def remove_rows(self, sequence: Sequence, start: int, stop: int) -> int:
        """Removes some rows and renumbers the later ones. Returns the new salt under which the result is cached.

        If the window layers have not kept all the rows, nothing is moved, and the later ones are computed again.
        """
        if sequence.evicted_rows or sequence.skipped_keys:
            raise NanoError("Eviction has begun on this cache, so its tokens can no longer be removed by number.")
        if self._cache.windows and len(sequence) > self._cache.windows.window:
            logger.info("The rows after the removed ones reach beyond the sliding window, and will be computed again.")
            return sequence.salt
        # A page at a time, since the source of a copy holds on to a window page until the copy is made.
        for row in range(start - start % self._cache.page_size, len(sequence), self._cache.page_size):
            self.make_writable(sequence, row, row + 1)
        if self._policy:
            self._policy.keep_rows(sequence, [*range(start), *range(stop, len(sequence))])
        self._move(sequence, self._cache.remove(sequence, start, stop, next(_new_salts)))
        return sequence.salt

    def skip_keys(self, keys: list[int], salt: int, start: int, stop: int) -> int:
        """Takes `start:stop` out of a cached sequence's keys, but keeps all its rows. Returns its new salt.

        A prompt that lacks those keys and has that salt then matches the sequence. If the rows are no longer cached,
        it returns `NO_SALT`, under which such a prompt is computed afresh.
        """
        sequence = self._cache.open(keys, salt)
        new_salt = NO_SALT
        if len(sequence) >= stop - 1:  # The last token of a reply has no row yet.
            new_salt = next(_new_salts)
            self._cache.skip(sequence, start, min(stop, len(sequence)), new_salt)
        self._cache.close(sequence)
        return new_salt

    def discard(self, keys: list[int], salt: int) -> None:
        """Frees the idle sequence that has exactly these keys, if there is one."""
        for sequence in self._cache.idle:
            if sequence.salt == salt and sequence.keys == keys:
                self._cache.forget(sequence)
                return

    def read_pages(self, sequence: Sequence, first_page: int) -> list[bytes]:
        """Returns the contents of the sequence's pages from `first_page` on."""
        assert isinstance(self._engine, SerializableCache)
        # The end of the last page may still hold another request's rows, so it is overwritten with our last row.
        unused_rows = range(len(sequence), round_up(len(sequence), self._cache.page_size))
        if unused_rows:
            self.make_writable(sequence, unused_rows.start, unused_rows.stop)
            last_slot = self._cache.slot(sequence, len(sequence) - 1)
            self._move(sequence, [Move(last_slot, self._cache.slot(sequence, row), 0) for row in unused_rows])
        return [self._engine.read_page(page) for page in sequence.pages[first_page:]]

    def write_pages(self, sequence: Sequence, keys: list[int], first_page: int, pages: list[bytes]) -> bool:
        """Extends the sequence to all of `keys`, with the contents of its pages from `first_page` on.

        Returns False, and does nothing, if the sequence lacks any of the rows before those pages.
        """
        assert isinstance(self._engine, SerializableCache)
        first_row = first_page * self._cache.page_size
        if len(sequence) < first_row:
            return False
        windows = self._cache.windows
        if len(sequence) == len(keys) and not windows:  # With windows, the cached pages may have lost theirs.
            return True
        self._cache.truncate(sequence, first_row)
        for contents in pages:
            row = len(sequence)
            self.make_writable(sequence, row, row + 1)
            if windows and len(contents) < self._engine.page_bytes(with_window=True):
                windows.detach(sequence.pages[-1])
            self._engine.write_page(sequence.pages[-1], contents)
            self._cache.append(sequence, keys[row : row + self._cache.page_size])
        return True

    def checkpoint_lengths(self, sequence: Sequence) -> list[int]:
        """Returns the lengths at which the sequence has a recurrent state, shortest first."""
        return list(self._cache.checkpoints.of(sequence)) if self._cache.checkpoints else []

    def read_state(self, sequence: Sequence, length: int) -> bytes | None:
        """Returns the sequence's state after so many rows, if it has one there."""
        assert isinstance(self._engine, SerializableCache) and self._cache.checkpoints
        slot = self._cache.checkpoints.of(sequence).get(length)
        return None if slot is None else self._engine.read_state(slot)

    def write_state(self, sequence: Sequence, length: int, data: bytes) -> bool:
        """Gives the sequence its state after so many rows. Returns False if it has lost some of those."""
        assert isinstance(self._engine, SerializableCache) and self._cache.checkpoints
        if len(sequence) < length:
            return False
        if length not in self._cache.checkpoints.of(sequence):
            slot = self._cache.checkpoints.add(sequence, length, self._cache.active, lasting=True)
            with self._emptying_on_error(sequence):
                self._engine.write_state(slot, data)
        return True

    def _move(self, sequence: Sequence, moves: list[Move]) -> None:
        if moves:
            with self._emptying_on_error(sequence):
                self._engine.move(moves)

    @contextmanager
    def _emptying_on_error(self, sequence: Sequence) -> Iterator[None]:
        """Empties the sequence if the engine fails, since its pages are then in an unknown state."""
        try:
            yield
        except BaseException:
            self._cache.truncate(sequence, 0)
            raise
