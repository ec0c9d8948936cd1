"""The jobs that a caller simply waits for: logits at every position, and removal of rows from a cache."""

import itertools
from concurrent.futures import Future

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import PrefixCache, Sequence
from nano.engines.protocol import Engine, Want
from nano.errors import NanoError
from nano.prompt.rows import Rows
from nano.scheduler.job import Job
from nano.scheduler.loop import Scheduler

_lineages = itertools.count(1)


class Awaited(Job):
    def __init__(self, rows: Rows) -> None:
        self.rows, self.most_rows = rows, len(rows)
        self._outcome: Future[None] = Future()
        self._abandoned = False

    def cancelled(self) -> bool:
        return self._abandoned

    def finish(self, error: BaseException | None) -> None:
        if error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)

    def run(self, scheduler: Scheduler) -> None:
        scheduler.submit(self)
        try:
            self._outcome.result()
        finally:
            self._abandoned = True  # matters only after Ctrl+C


class Logits(Awaited):
    def __init__(self, rows: Rows, vocab_size: int) -> None:
        super().__init__(rows)
        self.logits = np.empty((len(rows), vocab_size), np.float32)
        self._filled = 0

    @property
    def reusable(self) -> int:
        return self._filled

    def begin(self, cached: int) -> None:
        self._filled = cached

    def plan(self, start: int, rows: int, outputs: int) -> tuple[int, Want]:
        count = min(rows, outputs)
        return count, Want(count, logits=True)

    def receive(self, result: Array) -> None:
        self.logits[self._filled : self._filled + len(result)] = result
        self._filled += len(result)


def skip(scheduler: Scheduler, keys: list[int], lineage: int, start: int, stop: int) -> int:
    """The lineage in which the other keys go on from the same cached rows, or 0 if those have been lost."""
    new = next(_lineages)
    return new if scheduler.call(lambda: scheduler.cache.skip(keys, lineage, start, stop, new)) else 0


class Removal(Awaited):
    """Computes any rows that are not cached, and then closes the gap. The result is `new_lineage`."""

    def __init__(self, rows: Rows, lineage: int, start: int, stop: int) -> None:
        super().__init__(rows)
        self.lineage, self.new_lineage = lineage, next(_lineages)
        self._start, self._stop = start, stop

    def conclude(self, sequence: Sequence, cache: PrefixCache, engine: Engine) -> None:
        if len(sequence) < len(self.rows):
            return
        if sequence.floor or sequence.surplus:
            raise NanoError("Eviction has begun on this cache, so its tokens can no longer be removed by number.")
        try:
            if copies := cache.make_writable(sequence, self._start, len(sequence)):
                engine.move(copies)
            engine.move(cache.remove(sequence, self._start, self._stop, self.new_lineage))
        except Exception:
            cache.truncate(sequence, 0)  # its pages are half moved
            raise
