"""The encoder stage, which runs the vision tower on the tiles that jobs are about to need.

A prompt holds only the keys of a picture's rows. A tile is encoded when a job reaches it, so one whose rows are in the
KV cache is never encoded, or even decoded. Any other goes through three states:

1. It is *missing*, and its job waits while a `TileLoader` prepares its pixels on another thread.
2. It is *loaded*, and waits for its turn on the engine and for room in the media store. The longest wait goes first.
3. It is *stored*: the tower's output is in the engine's media store, on the device, where steps read it.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from nano.arrays import Array
from nano.cache.media import MediaIndex
from nano.cache.sequence import Sequence
from nano.engines.protocol import Engine, MediaEncoder
from nano.prompt.rows import Tile
from nano.scheduler.job import Job, Priority
from nano.scheduler.tile_loader import Lanes, TileLoader

MAX_LOADERS = 3
"""The most jobs of one priority whose frames are held as tiles, and likewise whose files are. The others wait."""


class LoadedTile(NamedTuple):
    """A tile whose loading has ended, and the job that waits for it."""

    job: Job
    tile: Tile
    pixels: Future[Array]
    """The tower's input, or the error that loading raised."""


class ReadyWork(NamedTuple):
    """What the engine could do now for the jobs of one priority."""

    jobs: dict[Job, Sequence]
    """The jobs that lack no tile for their next step."""
    tile: LoadedTile | None
    """The tile that is next to be encoded."""

    def __bool__(self) -> bool:
        return bool(self.jobs) or self.tile is not None


class EncoderStage:
    """Finds the tiles that jobs lack, has them loaded, and encodes them. It runs on the scheduler's thread."""

    def __init__(
        self, engine: Engine, running: Mapping[Job, Sequence], wake: Callable[[], None], clock: Callable[[], float]
    ) -> None:
        """`running` is the scheduler's own table of jobs, and `wake` tells the scheduler that a tile has loaded."""
        self.stored = MediaIndex(engine.limits.media_rows)
        self._engine = engine
        self._running = running
        self._wake = wake
        self._clock = clock
        self._loaders: dict[Job, TileLoader] = {}
        self._lanes = {priority: Lanes() for priority in Priority}
        self._waiting_since: dict[Job, float] = {}
        """The jobs that wait for a tile, with the one that has waited longest first."""
        self._holders: set[Job] = set()
        """The jobs whose next tiles must stay in the store, which are those that have had a loader.

        A job that finds all its tiles there holds none, or a stream of such jobs could keep the store full for ever.
        """

    # Before a step

    def ready_work(self, jobs: dict[Job, Sequence]) -> ReadyWork:
        """Sorts out jobs of one priority, and starts to load the tiles that they lack.

        A job that lacks a tile for its next step waits for it, so that its text and its picture share that step.
        """
        missing = self._missing_tiles(jobs)
        if not missing:
            return ReadyWork(jobs, None)
        ready = {job: sequence for job, sequence in jobs.items() if job not in missing}
        loaded = self._load(missing)
        return ReadyWork(ready, loaded[0] if loaded else None)

    def ready_rows(self, job: Job, start: int) -> int:
        """Returns how many of the job's rows from `start` on can be computed without encoding anything."""
        for offset, tile in self._tiles_ahead(job, start):
            if tile.keys not in self.stored:
                return offset
        return len(job.rows) - start

    def awaits_file(self, job: Job) -> bool:
        """Returns whether a running job's next step needs a tile that must first be decoded from a file."""
        ahead = self._tiles_ahead(job, len(self._running[job]))
        return any(tile.from_file and tile.keys not in self.stored for _, tile in ahead)

    def jobs_in_the_way(self, loaded: LoadedTile) -> dict[Job, Sequence]:
        """Returns the jobs that must compute their stored tiles before there is room for this one, if any.

        They may go on even if they lack a later tile.
        """
        if self.stored.has_room(loaded.tile.keys, self._held_tiles()):
            return {}
        return {
            job: sequence for job, sequence in self._running.items() if job in self._holders and self._next_stored(job)
        }

    def encode(self, loaded: LoadedTile) -> None:
        """Runs the tower on a tile, and stores its rows. There must be room for them."""
        job, tile, pixels = loaded
        following = job.rows.tiles.get(tile.keys.stop)
        if following and following.keys not in self.stored:
            self._loaders[job].poll(following)  # It loads while the tower runs.
        self._tower.encode_tile(pixels.result())
        self._store(tile)
        self.end_wait(job)

    def end_wait(self, job: Job) -> None:
        """Tells a job how long it has waited for a tile, if it has. Its next wait starts at the end of the line."""
        if job in self._waiting_since:
            job.count_encoding(self._clock() - self._waiting_since.pop(job))

    def release(self, job: Job) -> None:
        """Frees what is held for a job that has stopped running."""
        self.end_wait(job)
        self._holders.discard(job)
        self._close_loader(job)

    # For callers who want the embeddings themselves

    def read_stored(self, tile: Tile) -> Array | None:
        """Returns a copy of the tile's rows, if they are in the store."""
        if tile.keys not in self.stored:
            return None
        self.stored.touch(tile.keys)
        return self._tower.read_media([self.stored.slots[key] for key in tile.keys])

    def encode_and_read(self, tile: Tile, pixels: Array, with_hidden_state: bool) -> tuple[Array, Array | None]:
        """Returns the tile's rows and the tower's last hidden state. The rows are also stored if there is room."""
        self._tower.encode_tile(pixels)
        if tile.keys not in self.stored and self.stored.has_room(tile.keys, self._held_tiles()):
            self._store(tile)
        hidden_state = self._tower.read_hidden_state() if with_hidden_state else None
        return self._tower.read_tile(), hidden_state

    # Loading

    def _missing_tiles(self, jobs: Mapping[Job, Sequence]) -> dict[Job, Tile]:
        """Returns the first tile that each job lacks for its next step, and notes which jobs now wait."""
        missing = {}
        for job, sequence in jobs.items():
            if not job.rows.tiles:
                continue
            tile = self._first_missing(job, len(sequence))
            if tile is not None:
                missing[job] = tile
                self._waiting_since.setdefault(job, self._clock())
                continue
            self.end_wait(job)
            if job in self._loaders and not self._lacks_any_tile(job, len(sequence)):
                self._close_loader(job)
        return missing

    def _first_missing(self, job: Job, start: int) -> Tile | None:
        """Returns the first tile that the job lacks for its next step, and marks those before it as recently used."""
        for _, tile in self._tiles_ahead(job, start):
            if tile.keys not in self.stored:
                return tile
            self.stored.touch(tile.keys)
        return None

    def _lacks_any_tile(self, job: Job, start: int) -> bool:
        return any(key in job.rows.tiles and key not in self.stored.slots for key in job.rows.keys[start:])

    def _load(self, missing: Mapping[Job, Tile]) -> list[LoadedTile]:
        """Starts to load the missing tiles, and returns those that have loaded, with the longest wait first."""
        loaded = []
        for job in self._waiting_since:
            if job not in missing:
                continue
            if job not in self._loaders:
                from_file = missing[job].from_file
                if self._count_loaders(job.priority, from_file) == MAX_LOADERS:
                    continue
                self._loaders[job] = TileLoader(self._lanes[job.priority], from_file, self._wake)
                self._holders.add(job)
            pixels = self._loaders[job].poll(missing[job])
            if pixels is not None:
                loaded.append(LoadedTile(job, missing[job], pixels))
        return loaded

    def _count_loaders(self, priority: Priority, from_file: bool) -> int:
        return sum(job.priority is priority and each.from_file == from_file for job, each in self._loaders.items())

    def _close_loader(self, job: Job) -> None:
        if job in self._loaders:
            self._loaders.pop(job).close()

    # The media store

    @property
    def _tower(self) -> MediaEncoder:
        assert isinstance(self._engine, MediaEncoder)
        return self._engine

    def _store(self, tile: Tile) -> None:
        """Copies the tower's latest output into the store."""
        slots = self.stored.add(tile.keys, self._held_tiles())
        try:
            self._tower.store_tile(slots)
        except BaseException:
            self.stored.remove(tile.keys)
            raise

    def _held_tiles(self) -> set[range]:
        return {keys for job in self._holders for keys in self._next_stored(job)}

    def _next_stored(self, job: Job) -> list[range]:
        """Returns the keys of the stored tiles that the job can compute in its next step."""
        stored = []
        for _, tile in self._tiles_ahead(job, len(self._running[job])):
            if tile.keys not in self.stored:
                break
            stored.append(tile.keys)
        return stored

    def _tiles_ahead(self, job: Job, start: int) -> Iterator[tuple[int, Tile]]:
        """Yields each tile that the job's next step may reach, with the offset from `start` at which it does."""
        rows = job.rows
        if not rows.tiles:
            return
        previous = None
        for offset, key in enumerate(rows.keys[start : start + self._engine.limits.rows]):
            tile = rows.tiles.get(key)
            if tile is not None and tile is not previous and key not in rows.embeddings:
                previous = tile
                yield offset, tile
