"""The media store of an engine whose library keeps a picture in a form of its own, and not as rows of embeddings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NoReturn, TypeVar

import numpy as np

from nano.arrays import Array
from nano.engines.protocol import Chunk
from nano.errors import InputError

T = TypeVar("T")

CUT_PICTURE = "This engine takes a picture only whole. Pop all of its tokens or none, and end the prompt with text."


class WholePictureStore(ABC, Generic[T]):
    """Implements MediaEncoder by noting, for each slot, which row of which picture it stands for."""

    def __init__(self) -> None:
        self._slots: dict[int, tuple[T, int]] = {}
        self._latest: list[T] = []

    @abstractmethod
    def _prepare(self, pixels: Array) -> T:
        """Returns the engine's form of a picture, given as uint8 [height, width, 3]."""

    def encode_tile(self, pixels: Array) -> None:
        self._latest = [self._prepare(pixels.astype(np.uint8))]

    def store_tile(self, slots: Sequence[int]) -> None:
        picture = self._latest.pop()
        # A picture that loses any slot has been dropped, and its other slots must not keep it alive.
        dropped = {id(self._slots[slot][0]) for slot in slots if slot in self._slots}
        self._slots = {slot: row for slot, row in self._slots.items() if id(row[0]) not in dropped}
        self._slots.update((slot, (picture, number)) for number, slot in enumerate(slots))

    def _picture_row(self, chunk: Chunk, key: int) -> tuple[T, int]:
        """Returns the picture to which a row of the chunk belongs, and the row's number in that picture."""
        return self._slots[chunk.media_slots[key]]

    def _has_no_rows(self) -> NoReturn:
        raise InputError("This engine gives no embeddings of this model's pictures. Put the picture in a ChatHistory.")

    def read_tile(self) -> Array:
        self._has_no_rows()

    def read_hidden_state(self) -> Array:
        self._has_no_rows()

    def read_media(self, slots: Sequence[int]) -> Array:
        self._has_no_rows()
