"""Gets the pixels of a job's tiles ready, away from the scheduler's thread."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import islice

from nano.arrays import Array
from nano.prompt.rows import Media, Tile


class Lanes:
    """The locks under which loaders work one after another, which bounds the memory that resizing takes.

    Files have a lock of their own, so that a camera's frame never waits for one to be decoded.
    """

    def __init__(self) -> None:
        self._frames = threading.Lock()
        self._files = threading.Lock()

    def lock_for(self, tile: Tile) -> threading.Lock:
        return self._files if tile.from_file else self._frames


class TileLoader:
    """Decodes and preprocesses one tile at a time, on a thread of its own.

    That can take seconds, read from disk and wait for memory, so the scheduler must not do it.
    """

    def __init__(self, lanes: Lanes, from_file: bool, on_loaded: Callable[[], None]) -> None:
        """`from_file` says which kind of tile it was made for."""
        self.from_file = from_file
        self._lanes = lanes
        self._on_loaded = on_loaded
        self._loading: tuple[Tile, Future[Array]] | None = None
        self._closed = False
        # These three say where it is in a picture, which is cut up once and then gives its tiles in order.
        self._media: Media | None = None
        self._tiles: Iterator[Array] = iter(())
        self._next_number = 0

    def poll(self, tile: Tile) -> Future[Array] | None:
        """Returns the tile's pixels as a finished future, or else None, after starting to load them if it is free."""
        if self._loading:
            loading_tile, pixels = self._loading
            if not pixels.done():
                return None
            if loading_tile.keys == tile.keys:
                return pixels
        pixels = Future()
        self._loading = tile, pixels
        try:
            threading.Thread(target=self._run, args=(tile, pixels), name="nano-preprocess", daemon=True).start()
        except RuntimeError as error:  # The process can have no more threads.
            pixels.set_exception(error)
            return pixels
        return None

    def close(self) -> None:
        """Skips a load that has not begun."""
        self._closed = True

    def _run(self, tile: Tile, pixels: Future[Array]) -> None:
        with self._lanes.lock_for(tile):
            if self._closed:
                return
            try:
                pixels.set_result(self._load(tile))
            except BaseException as error:
                pixels.set_exception(error)
        self._on_loaded()

    def _load(self, tile: Tile) -> Array:
        if tile.media is not self._media or tile.number < self._next_number:
            self._media = tile.media
            self._tiles = tile.media.preprocess()
            self._next_number = 0
        pixels = next(islice(self._tiles, tile.number - self._next_number, None))
        self._next_number = tile.number + 1
        return pixels
