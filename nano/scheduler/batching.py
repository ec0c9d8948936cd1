"""Which rows of the running jobs go into a step, with the pages, evictions and guesses that they need."""

from collections.abc import Mapping

from nano.cache.eviction import Eviction
from nano.cache.prefix import PrefixCache, Sequence
from nano.decoding.speculation import MOST_GUESSES
from nano.engines.protocol import Chunk, Engine
from nano.scheduler.job import Job

_MOST_THAT_GUESS = 4

PREFILL_BESIDE_DECODE = 64
"""The most rows of prompts in a step that replies are waiting for."""


class Packer:
    def __init__(self, engine: Engine, cache: PrefixCache, eviction: Eviction | None) -> None:
        self._engine, self._limits, self._cache, self._eviction = engine, engine.limits, cache, eviction
        self._weighs = bool(eviction and eviction.heavy)

    def pack(self, running: Mapping[Job, Sequence], spare_pages: int) -> dict[Job, Chunk]:
        """`spare_pages` are those that no job has claimed."""
        rows, outputs = self._limits.rows, self._limits.outputs
        if decoding := sum(len(job.rows) - len(sequence) == 1 for job, sequence in running.items()):
            rows = min(rows, decoding + PREFILL_BESIDE_DECODE)
        batch: dict[Job, Chunk] = {}
        guesses_each = self._guesses_each(len(running), spare_pages) if running else 0
        # Shortest first, so that a long prompt fills only the room that running replies leave.
        for job, sequence in sorted(running.items(), key=lambda item: len(item[0].rows) - len(item[1])):
            if rows and outputs:
                chunk = batch[job] = self._next_chunk(job, sequence, rows, outputs, guesses_each)
                rows, outputs = rows - len(chunk.keys), outputs - chunk.want.rows
        return batch

    def _next_chunk(self, job: Job, sequence: Sequence, rows: int, outputs: int, guesses_each: int) -> Chunk:
        if self._eviction and sequence.held == self._eviction.context:
            self._make_writable(sequence, 0, sequence.held)
            survivors = self._eviction.survivors(sequence.attention)
            self._engine.move(self._cache.evict(sequence, survivors, self._eviction.recent))
        start, held = len(sequence), sequence.held
        rows = min(rows, self._limits.context - held)
        most = min(rows - 1, outputs - 1, guesses_each) if len(job.rows) - start == 1 else 0
        guesses = job.guess(most) if most > 0 else []
        count, want = job.plan(start, min(rows, len(job.rows) - start), outputs)
        keys = job.rows.keys[start : start + count] + guesses
        span = range(held, held + len(keys))
        self._make_writable(sequence, held, span.stop)
        if self._eviction and self._weighs:
            sequence.attention = self._eviction.fade(sequence.attention, held, len(keys))
        attention = sequence.attention if self._weighs else None
        return Chunk(keys, job.rows.embeddings, sequence.pages, held, span, want, sequence, attention)

    def _make_writable(self, sequence: Sequence, start: int, stop: int) -> None:
        if moves := self._cache.make_writable(sequence, start, stop):
            self._engine.move(moves)

    def _guesses_each(self, running: int, spare_pages: int) -> int:
        """They use what a few replies leave idle: rows that cost little, and a page each that nobody has claimed.

        The attention of a wrong guess would count towards eviction, and so change the reply.
        """
        if self._weighs or not self._cache.can_rewind or running > min(spare_pages, _MOST_THAT_GUESS):
            return 0
        return min(MOST_GUESSES + 1, self._limits.outputs) // running - 1
