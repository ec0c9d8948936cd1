"""The media store keeps a vision tower's output rows on the device until a step reads them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array, round_up
from nano.engines.buffers import embedding_buffers
from nano.engines.context import media_rows_for
from nano.engines.coordinates import FIELDS
from nano.engines.protocol import Chunk
from nano.engines.towers import TowerRunner
from nano.runtime.protocol import Runtime
from nano.weights.layout import TILE
from nano.weights.program import Buffer


def media_rows(spec: ModelSpec, context: int) -> int:
    """Returns how many rows the store has, which is 0 unless a vision tower feeds the model's decoder."""
    tower = spec.vision
    if not tower or not tower.feeds_decoder:
        return 0
    return media_rows_for(context, tower.head.out_width * (1 + len(tower.taps)), tower.rows_per_tile)


def media_buffers(spec: ModelSpec, context: int) -> dict[str, Buffer]:
    """Returns the store's buffers: one for the decoder's input, and one for each deep-stack injection.

    No kernel reads them, so they are allocated beside a program's buffers and are no part of a bundle.
    """
    rows = media_rows(spec, context)
    if not rows:
        return {}
    size = rows * round_up(spec.decoder.stack.width, TILE)
    return {f"media.{number}": Buffer("float32", size) for number in range(1 + spec.decoder.injections)}


def _runs(pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Merges (source row, destination row) pairs that follow on from each other into (source, destination, count)."""
    first_source = first_destination = count = 0
    for source, destination in pairs:
        if count and (source, destination) == (first_source + count, first_destination + count):
            count += 1
            continue
        if count:
            yield first_source, first_destination, count
        first_source, first_destination, count = source, destination, 1
    if count:
        yield first_source, first_destination, count


class MediaStore:
    """Copies rows from the tower's output into numbered slots, and from those slots into the decoder's input."""

    def __init__(self, spec: ModelSpec, context: int, runtime: Runtime) -> None:
        """`runtime` must have the buffers that `media_buffers` lists."""
        self.rows = media_rows(spec, context)
        self._runtime = runtime
        self._buffers = list(media_buffers(spec, context))
        self._decoder_inputs = embedding_buffers(spec.decoder)
        self._width = spec.decoder.stack.width
        self._stride = round_up(self._width, TILE)
        self.fields = np.zeros((self.rows, FIELDS if spec.decoder.stack.has_mrope else 0), np.float32)
        """Each slot's coordinate fields. They stay on the host, which is where positions are worked out."""

    def _check(self, slots: Iterable[int]) -> None:
        for slot in slots:
            if not 0 <= slot < self.rows:
                raise IndexError(f"The media store has {self.rows} rows, and no slot {slot}.")

    def _copy(self, sources: Sequence[str], destinations: Sequence[str], pairs: Iterable[tuple[int, int]]) -> None:
        stride = self._stride
        for source_row, destination_row, count in _runs(pairs):
            for source, destination in zip(sources, destinations, strict=True):
                self._runtime.copy(source, source_row * stride, destination, destination_row * stride, count * stride)

    def store(self, tower: TowerRunner, slots: Sequence[int]) -> None:
        """Copies the prompt rows of the tower's latest tile into `slots`."""
        if len(slots) != len(tower.output_rows):
            raise ValueError(f"The tile has {len(tower.output_rows)} rows, but {len(slots)} slots were given.")
        self._check(slots)
        self._copy(tower.outputs, self._buffers, zip(tower.output_rows, slots, strict=True))
        self.fields[list(slots)] = tower.fields()

    def load(self, chunk: Chunk, first: int) -> None:
        """Copies the chunk's stored rows into the decoder's input, in which the chunk starts at row `first`."""
        pairs = [
            (chunk.media_slots[key], row)
            for row, key in enumerate(chunk.keys, first)
            if key < 0 and key not in chunk.embeddings
        ]
        self._check(slot for slot, _ in pairs)
        self._copy(self._buffers, self._decoder_inputs, pairs)

    def read(self, slots: Sequence[int]) -> Array:
        """Returns stored rows as embeddings: the part from each buffer side by side, and then the coordinate fields."""
        self._check(slots)
        parts = np.empty((len(self._buffers), len(slots), self._stride), np.float32)
        for slot, row, count in _runs((slot, row) for row, slot in enumerate(slots)):
            for part, buffer in zip(parts, self._buffers, strict=True):
                values = self._runtime.read(buffer, slot * self._stride, (slot + count) * self._stride)
                part[row : row + count] = values.reshape(count, -1)
        return np.hstack([*parts[:, :, : self._width], self.fields[list(slots)]])
