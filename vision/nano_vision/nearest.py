"""Finds the vectors that are nearest to a query, by an exhaustive search in 8 bits."""

import numpy as np
from usearch.index import MetricKind, search

from nano.arrays import Array

BLOCK = 4096
"""Vectors are kept in blocks, so that adding or dropping one never copies the rest."""


def _eight_bit(vectors: Array) -> Array:
    """Rounds vectors to int8. Each has a scale of its own, which does not affect a cosine."""
    values = vectors.astype(np.float32)
    values *= 127 / np.maximum(np.abs(values).max(1, keepdims=True), 1e-12)
    return np.asarray(np.rint(values), np.int8)


class Nearest:
    """The index's vectors in memory, in blocks of ids and int8 vectors."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Array, Array]] = []

    def __len__(self) -> int:
        return sum(len(ids) for ids, _ in self._blocks)

    @property
    def nbytes(self) -> int:
        return sum(ids.nbytes + vectors.nbytes for ids, vectors in self._blocks)

    def add(self, ids: Array, vectors: Array) -> None:
        vectors = _eight_bit(vectors)
        if self._blocks and len(self._blocks[-1][0]) < BLOCK:
            earlier_ids, earlier = self._blocks.pop()
            ids = np.concatenate([earlier_ids, ids])
            vectors = np.concatenate([earlier, vectors])
        self._blocks.append((ids, vectors))

    def keep_only(self, wanted: Array) -> None:
        for number, (ids, vectors) in enumerate(self._blocks):
            kept = np.isin(ids, wanted)
            if not kept.all():
                self._blocks[number] = ids[kept], vectors[kept]
        self._blocks = [block for block in self._blocks if len(block[0])]

    def candidates(self, query: Array, count: int) -> list[int]:
        """Returns the ids of the `count` nearest vectors by cosine, nearest first."""
        rounded = _eight_bit(query[None])[0]
        found: list[tuple[float, int]] = []
        for ids, vectors in self._blocks:
            matches = search(vectors, rounded, min(count, len(ids)), MetricKind.Cos, exact=True, threads=1)
            found += zip(matches.distances.tolist(), ids[matches.keys].tolist(), strict=True)
        return [id for _, id in sorted(found)[:count]]
