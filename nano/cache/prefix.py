"""The prefix cache: sequences of rows that share pages wherever they begin alike.

A row's attention keys and values depend on all the rows before it, so two sequences can share exactly their longest
common prefix. A sequence is *active* while a job uses it, and *idle* once it is closed and only waits to be reused.
"""

from dataclasses import replace
from typing import NamedTuple

from nano.arrays import ceil_div
from nano.cache.pages import PagePool
from nano.cache.sequence import NO_SALT, Sequence, SequenceState, StatefulEngine, common_prefix
from nano.cache.states import StateCheckpoints
from nano.cache.windows import LOST, WindowPages

MAX_IDLE = 64
"""The most idle sequences that are kept. Each new prompt is compared with all of them."""


class Move(NamedTuple):
    """Tells the engine to copy the row in one slot to another, and to add `shift` to its position.

    A slot is a page's number times the page size, plus the row's place in that page.
    """

    source: int
    destination: int
    shift: int


class PrefixCache:
    """Finds the cached rows of a prompt, and assigns pages to new rows.

    It reclaims the pages of idle sequences as it needs them. The caller must keep the active ones within the pool.
    A method that returns moves has only updated the records, and the caller must have the engine make those moves.
    """

    def __init__(
        self,
        pages: int,
        page_size: int,
        engine: StatefulEngine | None = None,
        policy: SequenceState | None = None,
        states: int = 0,
        windows: WindowPages | None = None,
    ) -> None:
        """`engine` is given only if it keeps its own states, and `policy` only with eviction.

        `states` is the number of slots for checkpoints. With those or with `windows`, a sequence can go on only from
        some of its lengths.
        """
        self.checkpoints = StateCheckpoints(states) if states else None
        self.windows = windows
        self.pool = PagePool(pages)
        self.page_size = page_size
        self.can_rewind = engine.can_rewind if engine else True
        self.active: list[Sequence] = []
        self.idle: list[Sequence] = []
        """The closed sequences, with the least recently used first."""
        self._max_idle = engine.max_idle if engine else MAX_IDLE
        self._states = [state for state in (engine, policy, self.checkpoints) if state]
        """Those who must hear of each copy and each cut of a sequence."""

    @property
    def idle_pages(self) -> int:
        """The number of pages that only idle sequences hold. Any thread may read it."""
        idle = {page for sequence in list(self.idle) for page in sequence.pages}
        active = {page for sequence in list(self.active) for page in sequence.pages}
        return len(idle - active)

    def open(self, keys: list[int], salt: int = NO_SALT, resumable: bool = True) -> Sequence:
        """Returns an active sequence that holds as many of the first `keys` as are cached.

        Unless `resumable`, it may end where no step can go on, and is good only for edits of its pages.
        """
        source, length = self._longest_match(keys, salt, resumable)
        if source is None:
            sequence = Sequence(salt)
        elif length == len(source) and source in self.idle:
            self.idle.remove(source)  # All of it matches, so it is taken over and not copied.
            sequence = source
        else:
            sequence = self._fork(source, length)
        self.active.append(sequence)
        if self.checkpoints and resumable:
            self.checkpoints.resume(sequence)
        if self.windows:
            self.windows.touch(self.windows.in_window(sequence, length))
        return sequence

    def shared_length(self, keys: list[int], salt: int) -> int:
        """Returns how many of the first `keys` have pages, whether or not a step can go on from there."""
        return self._longest_match(keys, salt, resumable=False)[1]

    def close(self, sequence: Sequence) -> None:
        """Makes the sequence idle. It replaces any idle sequence that is a prefix of it."""
        self.active.remove(sequence)
        self._free_unused_pages(sequence)
        for other in list(self.idle):
            # A prefix from before an eviction has rows that this sequence has lost, so it stays.
            is_replaceable = other.salt == sequence.salt and len(other) >= sequence.min_prefix
            if is_replaceable and common_prefix(other.keys, sequence.keys) == len(other):
                self._replace(other, sequence)
        if sequence.keys:
            self.idle.append(sequence)
        if len(self.idle) > self._max_idle:
            self.forget(self.idle[0])

    def forget(self, sequence: Sequence) -> None:
        """Frees an idle sequence."""
        self.idle.remove(sequence)
        self.truncate(sequence, 0)

    def clear(self) -> None:
        """Forgets all idle sequences."""
        while self.idle:
            self.forget(self.idle[0])

    def slot(self, sequence: Sequence, row: int) -> int:
        """Returns where the engine stores that row of the sequence."""
        return sequence.pages[row // self.page_size] * self.page_size + row % self.page_size

    def make_writable(self, sequence: Sequence, start: int, stop: int) -> list[Move]:
        """Gives the sequence pages of its own for these rows: new ones, or copies of those that it shares."""
        moves: list[Move] = []
        for index in range(start // self.page_size, ceil_div(stop, self.page_size)):
            if index < len(sequence.pages):
                moves += self._copy_if_shared(sequence, index)
                continue
            while not self.pool.free:
                self._reclaim_page()
            sequence.pages.append(self.pool.allocate())
            if self.windows:
                copied = moves[0].source // self.page_size if moves else None
                self.windows.attach(sequence.pages[-1], self.pool, self.active, copied)
        return moves

    def append(self, sequence: Sequence, keys: list[int]) -> None:
        """Records the rows that the engine has written."""
        sequence.keys += keys

    def truncate(self, sequence: Sequence, length: int) -> None:
        """Cuts the sequence to `length` keys, and frees the pages after them. If it cannot be cut there, it empties."""
        length = self._usable_length(sequence, length)
        for state in self._states:
            state.truncate(sequence, length)
        del sequence.keys[length:]
        if length == 0:
            sequence.evicted_rows = sequence.skipped_keys = sequence.min_prefix = 0
        kept_pages = ceil_div(sequence.num_rows, self.page_size)
        self.pool.release(sequence.pages[kept_pages:])
        sequence.pages = sequence.pages[:kept_pages]

    def rewind(self, sequence: Sequence, length: int) -> None:
        """Cuts the sequence to the greatest length, up to `length`, from which a step can go on."""
        self.truncate(sequence, self._resumable_length(sequence, length))

    def remove(self, sequence: Sequence, start: int, stop: int, new_salt: int) -> list[Move]:
        """Removes some rows with their keys, and moves the later rows up. Those must be writable.

        The later rows still reflect the removed ones, so the result needs a salt of its own.
        """
        moves = self._compact(sequence, [*range(start), *range(stop, len(sequence))])
        del sequence.keys[start:stop]
        sequence.salt = new_salt
        self._free_unused_pages(sequence)
        return moves

    def evict(self, sequence: Sequence, survivors: list[int], rewindable: int) -> list[Move]:
        """Keeps only the rows in `survivors`, and all the keys. Every row must be writable.

        The sequence can later be cut by at most its last `rewindable` rows, which must be among the survivors.
        """
        moves = self._compact(sequence, survivors)
        sequence.evicted_rows += sequence.num_rows - len(survivors)
        sequence.min_prefix = max(sequence.min_prefix, len(sequence) - rewindable)
        self._free_unused_pages(sequence)
        return moves

    def skip(self, sequence: Sequence, start: int, stop: int, new_salt: int) -> None:
        """Removes some keys, and leaves their rows to be evicted later. The result needs a salt of its own."""
        count = stop - start
        del sequence.keys[start:stop]
        sequence.skipped_keys += count
        sequence.min_prefix = max(sequence.min_prefix, stop) - count  # Only the keys after the gap pair with rows.
        sequence.salt = new_salt

    def _replace(self, idle: Sequence, sequence: Sequence) -> None:
        """Forgets an idle sequence that is a prefix of `sequence`, unless it alone can go on from its end."""
        if self.checkpoints:
            self.checkpoints.fork(idle, sequence)
        if self._resumable_length(sequence, len(idle)) >= self._resumable_length(idle, len(idle)):
            self.forget(idle)

    def _free_unused_pages(self, sequence: Sequence) -> None:
        """Frees the pages after the sequence's last row: those that it never filled, or that its rows have left."""
        self.truncate(sequence, len(sequence))

    def _longest_match(self, keys: list[int], salt: int, resumable: bool) -> tuple[Sequence | None, int]:
        """Returns the sequence that can share the longest prefix of `keys`, and the length of that prefix."""
        best, best_length = None, 0
        for other in self.idle + self.active:
            if other.salt != salt:
                continue
            length = self._usable_length(other, common_prefix(other.keys, keys))
            if resumable and length > best_length:
                length = self._resumable_length(other, length)
            if length > best_length:
                best, best_length = other, length
        return best, best_length

    def _usable_length(self, sequence: Sequence, length: int) -> int:
        """Returns `length` if the sequence can be cut or shared there, and otherwise 0."""
        is_whole = length == len(sequence)
        can_cut = self.can_rewind and length >= sequence.min_prefix
        return length if is_whole or can_cut else 0

    def _resumable_length(self, sequence: Sequence, length: int) -> int:
        """Returns the greatest length, up to `length`, for which the sequence has a state and its window."""
        while True:
            usable = length
            for kept in (self.checkpoints, self.windows):
                usable = kept.usable_length(sequence, usable) if kept else usable
            if usable == length:
                return length
            length = usable

    def _fork(self, source: Sequence, length: int) -> Sequence:
        """Returns a new sequence that shares the pages of the source's first `length` keys."""
        pages = source.pages[: ceil_div(source.rows_for(length), self.page_size)]
        copy = replace(source, keys=source.keys[:length], pages=pages)
        for state in self._states:
            state.fork(source, copy)
        self.pool.retain(pages)  # This comes last, because an engine may fail to copy its state.
        return copy

    def _copy_if_shared(self, sequence: Sequence, index: int) -> list[Move]:
        """Replaces one of the sequence's pages with a copy, unless no other sequence holds it."""
        page = sequence.pages[index]
        # Reclaiming may end the sharing, and then no copy is needed.
        while self.pool.references(page) > 1 and not self.pool.free:
            self._reclaim_page()
        if self.pool.references(page) == 1:
            return []
        copy = self.pool.allocate()
        sequence.pages[index] = copy
        self.pool.release([page])
        if self.windows and self.windows.of_page[page] == LOST:
            self.windows.detach(copy)
        elif self.windows:
            self.windows.attach(copy, self.pool, self.active, source=page)
        filled = min(self.page_size, sequence.num_rows - index * self.page_size)
        return [Move(page * self.page_size + row, copy * self.page_size + row, 0) for row in range(filled)]

    def _compact(self, sequence: Sequence, rows: list[int]) -> list[Move]:
        """Returns the moves that make these the sequence's first rows."""
        return [
            Move(self.slot(sequence, old), self.slot(sequence, new), new - old)
            for new, old in enumerate(rows)
            if new != old
        ]

    def _reclaim_page(self) -> None:
        """Takes the last page from the least recently used idle sequence, whose beginning is still worth keeping."""
        oldest = self.idle[0]
        rows_in_last_page = oldest.num_rows - (len(oldest.pages) - 1) * self.page_size
        self.truncate(oldest, len(oldest) - rows_in_last_page)
        if not oldest.keys:
            self.forget(oldest)
