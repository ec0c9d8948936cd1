"""The record of one cached sequence, and what an engine or a policy implements to keep state for it."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

NO_SALT = 0
_COMPARED_AT_ONCE = 128


@dataclass(eq=False)
class Sequence:
    """The rows of one prompt or reply in the KV cache.

    Prompts are matched against its keys, and the model attends to its rows. Normally there is one row for each key.
    Only a model with an eviction policy breaks that pairing, in two ways:

    - *Evicting* a row leaves its key, so that a prompt with the whole history still matches the sequence.
    - *Skipping* a key leaves its row, so that a chat that has dropped its old turns still matches it.
    """

    salt: int = NO_SALT
    """Names whatever the rows depend on besides their keys. Only sequences with the same salt share rows."""
    keys: list[int] = field(default_factory=list)
    """What the rows were computed from: a token id, or a negative hash of a picture or an embedding."""
    pages: list[int] = field(default_factory=list)
    evicted_rows: int = 0
    skipped_keys: int = 0
    min_prefix: int = 0
    """The fewest keys to which the sequence can be cut, or that it can share. Each later key has its own row."""

    def __len__(self) -> int:
        """Returns the number of keys."""
        return len(self.keys)

    @property
    def num_rows(self) -> int:
        """The number of rows in its pages, which is also the position of the next row."""
        return self.rows_for(len(self.keys))

    def rows_for(self, length: int) -> int:
        """Returns the number of rows that stand for the first `length` keys. Under `min_prefix`, it is unknown."""
        return length - self.evicted_rows + self.skipped_keys


class SequenceState(Protocol):
    """Keeps something for each sequence. The cache tells it whenever a sequence is copied or cut."""

    def fork(self, source: Sequence, copy: Sequence) -> None:
        """Gives `copy` the state that `source` has for the keys of `copy`."""

    def truncate(self, sequence: Sequence, length: int) -> None:
        """Cuts the state back to `length` keys. A length of 0 frees it, and there may be nothing to free."""


@runtime_checkable
class StatefulEngine(SequenceState, Protocol):
    """An engine that stores each sequence in a form of its own. Pages then only account for the room that it takes."""

    can_rewind: bool
    """Whether a sequence can be cut short. A recurrent state cannot, so it can be reused only whole."""
    max_idle: int
    """The most closed sequences that the engine can keep."""


def common_prefix(a: list[int], b: list[int]) -> int:
    """Returns the number of keys with which both lists begin."""
    shorter = min(len(a), len(b))
    start = 0
    # Comparing slices is much faster than a loop over single keys.
    while start < shorter and a[start : start + _COMPARED_AT_ONCE] == b[start : start + _COMPARED_AT_ONCE]:
        start += _COMPARED_AT_ONCE
    return next((index for index in range(start, shorter) if a[index] != b[index]), shorter)
