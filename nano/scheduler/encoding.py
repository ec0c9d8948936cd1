"""The encoder stage, which runs the vision tower on the tiles that jobs are about to need.

A prompt holds only the keys of a picture's rows. A tile is encoded when a job reaches it, so one whose rows are in the
KV cache is never encoded, or even decoded. The tower's output goes into the engine's media store, on the device.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from nano.arrays import Array
from nano.cache.media import MediaCache
from nano.cache.sequence import Sequence
from nano.engines.protocol import Engine, MediaEncoder
from nano.prompt.rows import Tile
from nano.scheduler.job import Job, Priority
from nano.scheduler.tile_loader import TileLoader

MAX_LOADERS = 3
"""The most jobs of one priority whose pictures are held in decoded form. The others wait for their turn."""


class EncoderJob(NamedTuple):
    """A tile that can be encoded now, and the job that waits for it."""

    job: Job
    tile: Tile
    pixels: Future[Array]


class Readiness(NamedTuple):
    """What the jobs of one priority can do now."""

    can_step: dict[Job, Sequence]
    can_encode: EncoderJob | None

    @property
    def has_work(self) -> bool:
        return bool(self.can_step) or self.can_encode is not None


class EncoderStage:
    """Finds the tiles that jobs lack, has them preprocessed, and encodes them. It runs on the scheduler's thread."""

    def __init__(
        self, engine: Engine, running: Mapping[Job, Sequence], wake: Callable[[], None], clock: Callable[[], float]
    ) -> None:
        """`running` is the scheduler's own table of jobs, and `wake` tells the scheduler that a tile has loaded."""
        self._engine = engine
        self._running = running
        self._wake = wake
        self._clock = clock
        self._cache = MediaCache(engine.limits.media_rows)
        self.slots = self._cache.slots
        self._loaders: dict[Job, TileLoader] = {}
        self._turns = {priority: threading.Lock() for priority in Priority}
        self._waiting_since: dict[Job, float] = {}
        """The jobs that wait for a tile, with the one that has waited longest first."""

    def ready_rows(self, job: Job, start: int) -> int:
        """Returns how many of the job's rows from `start` on can be computed without encoding anything."""
        for offset, tile in self._tiles_ahead(job, start):
            if tile.keys not in self._cache:
                return offset
            self._cache.touch(tile.keys)
        return len(job.rows) - start

    def readiness(self, jobs: dict[Job, Sequence]) -> Readiness:
        """Sorts out jobs of one priority, and starts to load the tiles that they lack.

        A job that lacks a tile for its next step waits for it, so that its text and its picture share that step.
        """
        missing = self._missing_tiles(jobs)
        if not missing:
            return Readiness(jobs, None)
        can_step = {job: sequence for job, sequence in jobs.items() if job not in missing}
        loaded = self._loaded_tiles(missing)
        in_use = self._tiles_in_use()
        for encoder_job in loaded:
            if self._cache.has_room(encoder_job.tile.keys, in_use):
                return Readiness(can_step, encoder_job)
        if loaded:  # The store is full of tiles that jobs have yet to compute, so those jobs must go on.
            for job in missing:
                if self.ready_rows(job, len(jobs[job])):
                    can_step[job] = jobs[job]
                    del self._waiting_since[job]
        return Readiness(can_step, None)

    def encode(self, encoder_job: EncoderJob) -> None:
        """Runs the tower on a tile, and stores its rows."""
        job, tile, pixels = encoder_job
        next_tile = job.rows.tiles.get(tile.keys.stop)
        if next_tile and next_tile.keys not in self._cache:
            self._loaders[job].poll(next_tile)  # It loads while the tower runs.
        self._tower.encode_tile(pixels.result())
        self._store(tile)
        job.count_encoding(self._clock() - self._waiting_since.pop(job))

    def read_stored(self, tile: Tile) -> Array | None:
        """Returns a copy of the tile's rows, if they are in the store."""
        if tile.keys not in self._cache:
            return None
        self._cache.touch(tile.keys)
        return self._tower.read_media([self.slots[key] for key in tile.keys])

    def encode_and_read(self, tile: Tile, pixels: Array, with_hidden_state: bool) -> tuple[Array, Array | None]:
        """Runs the tower for a caller who wants the numbers. Returns the rows, and the tower's last hidden state."""
        self._tower.encode_tile(pixels)
        if tile.keys not in self._cache and self._cache.has_room(tile.keys, self._tiles_in_use()):
            self._store(tile)
        return self._tower.read_tile(), self._tower.read_hidden_state() if with_hidden_state else None

    def release(self, job: Job) -> None:
        """Frees what is held for a job that has stopped running, or needs no more tiles."""
        self._waiting_since.pop(job, None)
        if job in self._loaders:
            self._loaders.pop(job).close()

    @property
    def _tower(self) -> MediaEncoder:
        assert isinstance(self._engine, MediaEncoder)
        return self._engine

    def _store(self, tile: Tile) -> None:
        slots = self._cache.add(tile.keys, self._tiles_in_use())
        try:
            self._tower.store_tile(slots)
        except BaseException:
            self._cache.remove(tile.keys)
            raise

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

    def _missing_tiles(self, jobs: Mapping[Job, Sequence]) -> dict[Job, Tile]:
        """Returns the first tile that each job lacks for its next step, and notes which jobs now wait."""
        missing = {}
        for job, sequence in jobs.items():
            if not job.rows.tiles:
                continue
            ahead = (tile for _, tile in self._tiles_ahead(job, len(sequence)))
            tile = next((tile for tile in ahead if tile.keys not in self._cache), None)
            if tile is not None:
                missing[job] = tile
                self._waiting_since.setdefault(job, self._clock())
                continue
            self._waiting_since.pop(job, None)
            if job in self._loaders and not self._lacks_any_tile(job, len(sequence)):
                self.release(job)
        return missing

    def _lacks_any_tile(self, job: Job, start: int) -> bool:
        return any(key in job.rows.tiles and key not in self.slots for key in job.rows.keys[start:])

    def _loaded_tiles(self, missing: Mapping[Job, Tile]) -> list[EncoderJob]:
        """Returns the missing tiles whose pixels are ready, for the longest wait first. It starts to load others."""
        loaded = []
        for job in self._waiting_since:
            if job not in missing:
                continue
            if job not in self._loaders:
                if sum(other.priority is job.priority for other in self._loaders) == MAX_LOADERS:
                    continue
                self._loaders[job] = TileLoader(self._turns[job.priority], self._wake)
            pixels = self._loaders[job].poll(missing[job])
            if pixels is not None:
                loaded.append(EncoderJob(job, missing[job], pixels))
        return loaded

    def _tiles_in_use(self) -> set[range]:
        """Returns the stored tiles that some job can compute in its next step, which must therefore stay."""
        in_use = set()
        for job, sequence in self._running.items():
            for _, tile in self._tiles_ahead(job, len(sequence)):
                if tile.keys not in self._cache:
                    break
                in_use.add(tile.keys)
        return in_use
