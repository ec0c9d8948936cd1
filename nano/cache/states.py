"""Checkpoints of a recurrent model's state.

A state belongs to one length of one sequence, and cannot be rolled back. So the cache keeps copies, or *checkpoints*,
where prompts are likely to part, and a sequence goes on from the last one inside the prefix that it shares.
A step writes them as it passes those rows. Sequences share them, so a fork copies nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from nano.cache.pages import PagePool
from nano.cache.sequence import Sequence

SLOTS_PER_SEQUENCE = 3
"""Each running sequence may need a slot to read and one to write. The third leaves room for checkpoints."""


class StateSlots(NamedTuple):
    """Tells the engine where a chunk's state is, and where its later states go."""

    source: int | None
    """The slot with the state before the chunk's first row, or None to start from nothing."""
    saved: Mapping[int, int]
    """Maps a length of the sequence to the slot that gets the state after so many rows."""


class StateCheckpoints:
    """Hands out the engine's state slots, and records which lengths of which sequences they hold."""

    def __init__(self, slots: int) -> None:
        self.pool = PagePool(slots)
        self.max_sequences = slots // SLOTS_PER_SEQUENCE
        self._slots = slots
        self._checkpoints: dict[Sequence, dict[int, int]] = {}
        """Maps each sequence's lengths to their slots."""
        self._recency: dict[int, None] = {}
        """The slots in use, with the least recently used first."""
        self._lasting: set[int] = set()
        """The slots that stay when their sequence grows. Any other holds a state that the next step replaces."""

    def of(self, sequence: Sequence) -> dict[int, int]:
        """Returns the sequence's slots by their lengths, shortest first."""
        return dict(sorted(self._checkpoints.get(sequence, {}).items()))

    def usable_length(self, sequence: Sequence, length: int) -> int:
        """Returns the greatest length, up to `length`, from which the sequence can go on."""
        return max((each for each in self._checkpoints.get(sequence, ()) if each <= length), default=0)

    def fork(self, source: Sequence, copy: Sequence) -> None:
        """Gives `copy` those of the source's checkpoints that lie within its keys, unless it has its own there."""
        for length, slot in self.of(source).items():
            if length <= len(copy) and length not in self._checkpoints.get(copy, ()):
                self.pool.retain([slot])
                self._checkpoints.setdefault(copy, {})[length] = slot

    def truncate(self, sequence: Sequence, length: int) -> None:
        self._drop(sequence, [each for each in self.of(sequence) if each > length])

    def resume(self, sequence: Sequence) -> None:
        """Notes that a prompt has reused the sequence's last checkpoint, so that it stays for the next such prompt.

        The first one counts as used too, since it usually follows a system prompt that other chats have as well.
        """
        slots = list(self.of(sequence).values())
        self._lasting.update(slots[-1:])
        for slot in [*slots[:1], *slots[-1:]]:
            self._recency[slot] = self._recency.pop(slot)

    def spare_slots(self, active: Collection[Sequence]) -> int:
        """Returns how many slots a step may take besides the one that each active sequence may need."""
        return self._slots - len(self._needed(active)) - len(active)

    def plan(
        self, sequence: Sequence, stop: int, drafts: int, wanted: Collection[int], active: Collection[Sequence]
    ) -> StateSlots:
        """Assigns the slots for a step that takes the sequence to `stop` rows, of which the last are `drafts`.

        The state is saved at the end and before each draft, and at the lengths in `wanted` as far as there is room.
        The state before the step may be overwritten, so a step that fails must be followed by a rewind.
        """
        start = len(sequence)
        held = self.of(sequence)
        source = held[start] if start else None
        self._drop(sequence, [length for length, slot in held.items() if length < start and slot not in self._lasting])

        lasting = sorted((length for length in wanted if start < length <= stop), reverse=True)
        saved: dict[int, int] = {}
        for length in range(stop - drafts, stop + 1):
            if not saved and source is not None and source not in self._lasting and self.pool.references(source) == 1:
                self._checkpoints[sequence][length] = saved[length] = self._checkpoints[sequence].pop(start)
                self._recency[source] = self._recency.pop(source)
            else:
                saved[length] = self.add(sequence, length, active)
        for length in lasting:
            if length not in saved and self.spare_slots(active) > 0:
                saved[length] = self.add(sequence, length, active)
        self._lasting.update(saved[length] for length in lasting if length in saved)
        return StateSlots(source, saved)

    def add(self, sequence: Sequence, length: int, active: Collection[Sequence], lasting: bool = False) -> int:
        """Returns a slot for a new checkpoint, which the caller must fill."""
        if not self.pool.free:
            self._evict(self._needed(active))
        slot = self.pool.allocate()
        self._checkpoints.setdefault(sequence, {})[length] = slot
        self._recency[slot] = None
        if lasting:
            self._lasting.add(slot)
        return slot

    def _needed(self, active: Iterable[Sequence]) -> set[int]:
        """Returns the slots that the next step reads or writes."""
        return {slot for each in active for length, slot in self.of(each).items() if length >= len(each)}

    def _evict(self, needed: set[int]) -> None:
        """Frees a slot. The newer half of the checkpoints stays, and of the rest the one that saves least work goes.

        By age alone, a camera's frames would soon push out the one state that spares a long chat its whole prompt.
        Such a state still goes in the end, when its sequence loses its pages.
        """
        candidates = [slot for slot in self._recency if slot not in needed]
        saved_rows = dict.fromkeys(candidates[: (len(candidates) + 1) // 2], 0)
        for sequence in self._checkpoints:
            previous = 0
            for length, slot in self.of(sequence).items():
                if slot in saved_rows:
                    saved_rows[slot] = max(saved_rows[slot], length - previous)
                previous = length
        victim = min(saved_rows, key=saved_rows.__getitem__)
        for sequence, held in list(self._checkpoints.items()):
            self._drop(sequence, [length for length, slot in held.items() if slot == victim])

    def _drop(self, sequence: Sequence, lengths: Iterable[int]) -> None:
        for length in lengths:
            slot = self._checkpoints[sequence].pop(length)
            self.pool.release([slot])
            if not self.pool.references(slot):
                del self._recency[slot]
                self._lasting.discard(slot)
        if not self._checkpoints.get(sequence):
            self._checkpoints.pop(sequence, None)
