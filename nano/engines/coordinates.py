"""Positions with three coordinates (M-RoPE), as Qwen3-VL has them: time, and a picture's row and column.

A whole picture takes only as many positions as its longer side, so positions fall behind the rows' numbers. Each
embedding ends in three fields that say how: its row, its column, and how far the next position falls behind. All
three are 0 for a token. Being part of the embedding, they survive whatever is done with it.
"""

from collections.abc import Sequence

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.engines.protocol import Chunk
from nano.weights.program import PAGE

FIELDS = 3
_LARGEST_FIELD = 4096


def picture_fields(down: int, across: int) -> Array:
    """Returns the fields of each row of a picture that has so many cells down and across."""
    delays = np.ones(down * across)
    delays[-1] -= max(down, across)
    return np.stack([*np.divmod(np.arange(down * across), across), delays], axis=1).astype(np.float32)


class Coordinates:
    """Works out the coordinates of new rows, and remembers how far positions lag at each cached one."""

    def __init__(self, slots: int) -> None:
        self._lags = np.zeros(slots, np.int64)
        """Holds, for each cache slot, the next row's index minus its position. Pictures make that gap grow."""

    def of(self, chunk: Chunk, stored_fields: Array) -> list[int]:
        """Returns three coordinates for each row. It must see every chunk that goes into the cache.

        `stored_fields` has the fields of each slot of the media store.
        """
        fields = np.zeros((len(chunk.keys), FIELDS))
        for row, key in enumerate(chunk.keys):
            if key in chunk.embeddings:
                fields[row] = chunk.embeddings[key][-FIELDS:]
            elif key < 0:
                fields[row] = stored_fields[chunk.media_slots[key]]
        rows, columns, delays = np.clip(fields, -_LARGEST_FIELD, _LARGEST_FIELD).astype(np.int64).T
        page, line = divmod(chunk.start - 1, PAGE)
        lags = np.cumsum(delays) + (self._lags[chunk.pages[page] * PAGE + line] if chunk.start else 0)
        self._lags[chunk.slots()] = lags
        time = np.array(chunk.positions) - (lags - delays)
        coordinates: list[int] = np.stack([time, time + rows, time + columns], axis=1).ravel().tolist()
        return coordinates

    def page(self, number: int) -> Array:
        """Returns a view of one page's lags, which are saved with its keys and values."""
        return self._lags[number * PAGE : (number + 1) * PAGE]

    def move(self, moves: Sequence[Move]) -> None:
        for source, destination, _ in moves:
            self._lags[destination] = self._lags[source]
