"""Eviction policies, which choose the rows that stay when a sequence has filled the context."""

import math
from dataclasses import dataclass

import numpy as np

from nano.arrays import Array
from nano.cache.sequence import Sequence

POLICIES = ("window", "h2o")
SINKS = 4
"""The first rows always stay. Models put their spare attention on these *attention sinks*, and fail without them."""
SHORTEST_CONTEXT = 32
LONGEST_SEQUENCE = 1 << 20
"""The most keys that a sequence may have, including those of its evicted rows."""
H2O_LAMBDA = 0.0002
"""The default for `Eviction.decay`."""


def kept_rows(context: int) -> int:
    """Returns how many rows stay after an eviction.

    An eighth of the context goes at once, because each eviction rotates the survivors' attention keys to their new
    positions, which adds a rounding error.
    """
    return context - context // 8


@dataclass(frozen=True)
class Eviction:
    """The settings of an eviction policy."""

    context: int
    recent: int
    """How many of the latest rows stay. Any room that they and the sinks leave goes to H2O's heavy hitters."""
    decay: float = 0.0
    """The rate at which a row's attention score fades, for each later row."""

    @staticmethod
    def window(context: int) -> "Eviction":
        return Eviction(context, kept_rows(context) - SINKS)

    @property
    def heavy_hitters(self) -> int:
        return kept_rows(self.context) - SINKS - self.recent

    def new_policy(self) -> "EvictionPolicy":
        return H2OPolicy(self) if self.heavy_hitters else WindowPolicy(self)


class EvictionPolicy:
    """Chooses the rows that survive an eviction.

    The methods after `survivors` let a policy keep a score for each row. They do nothing by default.
    """

    uses_attention = False

    def __init__(self, settings: Eviction) -> None:
        self.settings = settings

    def survivors(self, sequence: Sequence) -> list[int]:
        """Returns the rows of a full sequence that stay, in order."""
        raise NotImplementedError

    def scores_for_step(self, sequence: Sequence, new_rows: int) -> Array | None:
        """Returns a score for each old and new row, to which the engine's step adds the attention that the row gets."""
        return None

    def record_scores(self, sequence: Sequence, scores: Array) -> None:
        """Takes back the array from `scores_for_step`, once the step has succeeded."""

    def keep_rows(self, sequence: Sequence, rows: list[int]) -> None:
        """Follows an eviction or a removal that has left only these rows."""

    def fork(self, source: Sequence, copy: Sequence) -> None:
        """Follows the cache in copying a sequence."""

    def truncate(self, sequence: Sequence, length: int) -> None:
        """Follows the cache in cutting a sequence."""


class WindowPolicy(EvictionPolicy):
    """Keeps the attention sinks and the latest rows, as StreamingLLM does."""

    def survivors(self, sequence: Sequence) -> list[int]:
        context = self.settings.context
        return [*range(SINKS), *range(context - self.settings.recent, context)]


class H2OPolicy(WindowPolicy):
    """Keeps the window and the *heavy hitters*: the older rows that have received the most attention."""

    uses_attention = True

    def __init__(self, settings: Eviction) -> None:
        super().__init__(settings)
        self._scores: dict[Sequence, Array] = {}
        """The attention that each row has received. Forks share an array, so none is changed in place."""

    def scores(self, sequence: Sequence, rows: int) -> Array:
        """Returns the scores of the first `rows` rows. A row that was restored from a file starts at 0."""
        known = self._scores.get(sequence, np.zeros(0, np.float32))[:rows]
        return np.pad(known, (0, rows - len(known)))

    def survivors(self, sequence: Sequence) -> list[int]:
        first_recent = self.settings.context - self.settings.recent
        older = self.scores(sequence, first_recent)[SINKS:]
        heavy_hitters = np.argsort(-older, kind="stable")[: self.settings.heavy_hitters] + SINKS
        return sorted([*super().survivors(sequence), *heavy_hitters.tolist()])

    def scores_for_step(self, sequence: Sequence, new_rows: int) -> Array:
        fading = np.float32(math.exp(-self.settings.decay * new_rows))
        return np.pad(self.scores(sequence, sequence.num_rows) * fading, (0, new_rows))

    def record_scores(self, sequence: Sequence, scores: Array) -> None:
        self._scores[sequence] = scores

    def keep_rows(self, sequence: Sequence, rows: list[int]) -> None:
        if rows:
            self._scores[sequence] = self.scores(sequence, rows[-1] + 1)[rows]

    def fork(self, source: Sequence, copy: Sequence) -> None:
        self._scores[copy] = self.scores(source, copy.num_rows)

    def truncate(self, sequence: Sequence, length: int) -> None:
        if length == 0:
            self._scores.pop(sequence, None)
        elif sequence in self._scores:
            self._scores[sequence] = self._scores[sequence][: sequence.rows_for(length)]
