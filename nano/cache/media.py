"""Records which encoded tiles are in the engine's media store, and in which of its slots."""

from collections import OrderedDict
from collections.abc import Container, Iterator


def picture_spans(keys: list[int]) -> Iterator[range]:
    """Yields the rows of each tile among the keys. They are known by their keys, which are negative and count up."""
    start = 0
    for row, key in enumerate(keys):
        if key >= 0:
            start = row + 1
        elif keys[row + 1 : row + 2] != [key + 1] or key == -1:
            yield range(start, row + 1)
            start = row + 1


class MediaIndex:
    """Assigns a media slot to each row of a tile, and drops the least recently used tiles to make room.

    A media slot is a row of the store, and has nothing to do with the slots of the KV cache.
    A tile is known here by the range of its rows' keys.
    """

    def __init__(self, capacity: int) -> None:
        self.slots: dict[int, int] = {}
        """The slot of each stored row, by its key."""
        self._tiles: OrderedDict[range, None] = OrderedDict()
        """The stored tiles, with the least recently used first."""
        self._free = list(range(capacity))

    def __contains__(self, tile: range) -> bool:
        return tile in self._tiles

    def touch(self, tile: range) -> None:
        """Marks a stored tile as the most recently used."""
        self._tiles.move_to_end(tile)

    def has_room(self, tile: range, held: Container[range]) -> bool:
        """Returns whether the tile can be added without dropping any of those that are `held`."""
        droppable = sum(len(other) for other in self._tiles if other not in held)
        return len(tile) <= len(self._free) + droppable

    def add(self, tile: range, held: Container[range]) -> list[int]:
        """Returns the slots into which the engine must put the tile's rows. There must be room."""
        droppable = iter([other for other in self._tiles if other not in held])
        while len(self._free) < len(tile):
            self.remove(next(droppable))
        self._free.sort()  # The engine copies neighbouring slots at once.
        slots = self._free[: len(tile)]
        del self._free[: len(tile)]
        self.slots.update(zip(tile, slots, strict=True))
        self._tiles[tile] = None
        return slots

    def remove(self, tile: range) -> None:
        del self._tiles[tile]
        self._free += [self.slots.pop(key) for key in tile]
