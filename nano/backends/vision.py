"""Pictures to rows, each encoded once."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from nano.arrays import Array
from nano.engines.protocol import Engine, MediaEncoder
from nano.media.pictures import Picture
from nano.media.processor import Grid
from nano.media.tiling import Tiling
from nano.prompt.rows import Embedder, Rows
from nano.scheduler.loop import Scheduler

RECENT_BYTES = 8_000_000


@dataclass(frozen=True)
class Encoded:
    grid: Grid
    rows: Rows


class PictureEncoder:
    def __init__(self, tiling: Tiling, detail: str, engine: Engine, scheduler: Scheduler, embedder: Embedder) -> None:
        self.tiling, self.detail = tiling, detail
        self._engine, self._scheduler, self._embedder = engine, scheduler, embedder
        self._lock = threading.Lock()
        # A picture in a chat keeps its rows for as long as it is there. Others are remembered for a while.
        self._in_use: WeakKeyDictionary[Picture, dict[str, Encoded]] = WeakKeyDictionary()
        self._recent: OrderedDict[tuple[bytes, str], Encoded] = OrderedDict()

    def run(self, picture: Picture, detail: str) -> tuple[Grid, list[tuple[Array, Array]]]:
        """Each tile's rows and hidden state. Other requests' steps run between tiles."""
        grid, tiles = self.tiling.cut(picture.image(), detail)
        return grid, [self._scheduler.call(partial(self._encode_tile, tile)) for tile in tiles]

    def _encode_tile(self, pixels: Array) -> tuple[Array, Array]:
        assert isinstance(self._engine, MediaEncoder)
        self._engine.encode_tile(pixels)
        return self._engine.read_tile(), self._engine.read_hidden_state()

    def encode(self, picture: Picture, detail: str | None = None) -> Encoded:
        detail = detail or self.detail
        key = (picture.digest, detail)
        with self._lock:
            encoded = self._in_use.get(picture, {}).get(detail) or self._recent.get(key)
        if encoded is None:
            grid, tiles = self.run(picture, detail)
            encoded = Encoded(grid, self._embedder.recognize(np.concatenate([rows for rows, _ in tiles])))
        picture.compact()
        with self._lock:
            self._in_use.setdefault(picture, {})[detail] = self._recent[key] = encoded
            self._recent.move_to_end(key)
            most_rows = max(RECENT_BYTES // (4 * self._engine.limits.width), len(encoded.rows))
            while sum(len(kept.rows) for kept in self._recent.values()) > most_rows:
                self._recent.popitem(last=False)
        return encoded
