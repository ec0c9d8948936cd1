"""The life of a job on the scheduler's thread: admission, steps, preemption and its end."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from operator import and_

from nano.arrays import Array, ceil_div
from nano.cache.eviction import Eviction
from nano.cache.prefix import PrefixCache
from nano.cache.sequence import Sequence, StatefulEngine, common_prefix
from nano.engines.protocol import Chunk, Engine
from nano.errors import InputError
from nano.runtime.protocol import NotFinite
from nano.scheduler.admission import Aging, Claim, grant
from nano.scheduler.batching import Batcher
from nano.scheduler.drafting import HeadDrafter
from nano.scheduler.edits import PageEditor
from nano.scheduler.encoding import EncoderStage, LoadedTile, ReadyWork
from nano.scheduler.job import Job, Priority
from nano.scheduler.partings import likely_partings
from nano.scheduler.time_share import HIGH_PRIORITY_WEIGHT
from nano.scheduler.work_queue import WorkQueue

logger = logging.getLogger(__name__)

_FAILURES_OF_A_BROKEN_ENGINE = 3
_ROWS_WORTH_A_CHECKPOINT = 2
"""A checkpoint must save more rows than this. A turn ends just after the state that its reply has left."""
_ROWS_WORTH_A_PARTING = 16


class JobRunner:
    """Gives jobs their pages, and runs steps and encodings for them. The scheduler decides whose turn it is."""

    def __init__(
        self,
        engine: Engine,
        eviction: Eviction | None,
        queue: WorkQueue,
        clock: Callable[[], float],
        turn_ends: Collection[int] = (),
    ) -> None:
        self._turn_ends = frozenset(turn_ends)
        self._engine = engine
        self._limits = engine.limits
        self._queue = queue
        self._clock = clock
        self._policy = eviction.new_policy() if eviction else None
        self.running: dict[Job, Sequence] = {}
        stateful_engine = engine if isinstance(engine, StatefulEngine) else None
        limits = self._limits
        self.cache = PrefixCache(
            limits.pages, limits.page_size, stateful_engine, self._policy, limits.states, limits.windows
        )
        self.editor = PageEditor(engine, self.cache, self._policy)
        self._drafter = HeadDrafter(limits.draft_head, self.editor)
        self.encoder = EncoderStage(engine, self.running, queue.wake, clock)
        self.edits: dict[Job, Callable[[Sequence], None]] = {}
        """The page edit to apply when a job has put all its rows in the cache. `Scheduler.edit` keeps this table."""
        self.preemptions = 0
        self._batcher = Batcher(self._limits, self.cache, self.editor, self.encoder, self._policy)
        self._aging = Aging(HIGH_PRIORITY_WEIGHT)
        self._spare_pages = 0
        """The pages that no admitted job claims, which drafts may use."""
        self._suspects: dict[Job, int] = {}
        """The jobs of a step that failed. Each runs alone until its sequence has the given length."""
        self._failures: list[str] = []
        """The engine's latest errors since its last good step."""

    @property
    def breakdown(self) -> str | None:
        """The engine's last error, if it has failed several times in a row. A GPU may need a restart then."""
        failures = self._failures
        return failures[-1] if len(failures) == _FAILURES_OF_A_BROKEN_ENGINE else None

    def note_failure(self, error: BaseException) -> None:
        """Counts an error of the engine towards `breakdown`. A request's bad input or numbers do not count."""
        if isinstance(error, NotFinite | InputError):
            return
        message = str(error) or type(error).__name__
        self._failures = [*self._failures, message][-_FAILURES_OF_A_BROKEN_ENGINE:]

    # Admission

    def admit(self) -> None:
        """Settles which jobs run, so that each has pages for all the rows that it has so far."""
        jobs = self._jobs_in_order()
        claims = [self._claim(job) for job in jobs]
        granted = self._grant(claims)
        self._spare_pages = self._limits.pages - sum(claim.pages for claim in compress(claims, granted))
        admitted = dict.fromkeys(compress(jobs, granted))

        oldest_low = next((job for job in jobs if job.priority is Priority.LOW), None)
        is_denied = oldest_low is not None and oldest_low not in admitted
        self._aging.observe(oldest_low.arrival if oldest_low else None, is_denied, self._clock())

        for job in jobs:
            if job in self.running and job not in admitted:
                self._preempt(job)
        for job in admitted:
            if job not in self.running and not self._should_wait_for_prefix(job):
                self._start(job)

    def _grant(self, claims: list[Claim]) -> list[bool]:
        """Returns which jobs get their pages, their window pages and their states."""
        max_sequences = self._limits.outputs  # Each running job may need one of the outputs of a step.
        if self.cache.checkpoints:
            max_sequences = min(max_sequences, self.cache.checkpoints.max_sequences)
        granted = grant(claims, self._limits.pages, max_sequences)
        windows = self.cache.windows
        if not windows:
            return granted
        window_claims = [claim._replace(pages=windows.claim(claim.pages)) for claim in claims]
        return list(map(and_, granted, grant(window_claims, windows.claimable, max_sequences)))

    def _jobs_in_order(self) -> list[Job]:
        """Returns the running and the waiting jobs in order of precedence, after ending those that are cancelled."""
        for job in [job for job in self.running if job.cancelled()]:
            self._retire(job)
        jobs = list(self.running)
        for job in self._queue.waiting_jobs():
            if job.cancelled():
                self._queue.remove_job(job)
                self._finish(job, None)
            else:
                jobs.append(job)

        def precedence(job: Job) -> tuple[Priority, int]:
            is_promoted = job.arrival == self._aging.promoted
            return Priority.HIGH if is_promoted else job.priority, job.arrival

        return sorted(jobs, key=precedence)

    def _claim(self, job: Job) -> Claim:
        """Returns a claim on pages for the job's rows so far, or for all that it can ever have if it is pinned."""
        sequence = self.running.get(job)
        # A sequence that has evicted rows could be computed again only from its very start.
        pinned = job.pinned or (sequence is not None and sequence.evicted_rows > 0)
        if not pinned:
            rows = min(len(job.rows), self._limits.context)
        elif self._policy:
            rows = self._limits.context  # The rows of skipped keys are not counted in `max_rows`.
        else:
            rows = job.max_rows
        return Claim(ceil_div(rows, self._limits.page_size), running=sequence is not None, pinned=pinned)

    def _should_wait_for_prefix(self, job: Job) -> bool:
        """Returns whether a running job is about to compute rows that this one could then find in the cache."""
        if not self.cache.can_rewind:
            return False  # The other job's state will have gone past the rows that they share.
        for other, sequence in self.running.items():
            if other.salt != job.salt or other.priority > job.priority:
                continue
            stop = len(sequence) + 1  # This takes in the next row that the other job will compute.
            is_prefilling = stop < len(other.rows)
            if is_prefilling and stop <= job.max_cached and other.rows.keys[:stop] == job.rows.keys[:stop]:
                # A file can take long to decode. Only a job that has files of its own waits for that.
                has_files = any(tile.from_file for tile in job.rows.tiles.values())
                if has_files or not self.encoder.awaits_file(other):
                    if self.cache.checkpoints:
                        other.checkpoints |= {common_prefix(other.rows.keys, job.rows.keys[: job.max_cached])}
                    return True
        return False

    def _start(self, job: Job) -> None:
        """Takes a job off the queue, and gives it a sequence with those of its rows that are cached."""
        try:
            sequence = self.cache.open(job.rows.keys[: job.max_cached], job.salt, job.resumes)
        except Exception as error:  # An engine with its own states may fail to copy one.
            self.note_failure(error)
            self._queue.remove_job(job)
            self._finish(job, error)
            return
        self.running[job] = sequence
        if self._limits.draft_head:
            job.ask_draft_head = partial(self._drafter.propose, job, sequence)
        self._queue.remove_job(job)
        with self._errors_end(job):
            if self.cache.checkpoints and job.resumes:
                self._choose_checkpoints(job, len(sequence))
            job.begin(len(sequence))
            self._retire_if_over(job)

    def _choose_checkpoints(self, job: Job, cached: int) -> None:
        """Adds the lengths at which prompts often part, and the one at which this prompt has parted from another."""
        partings = likely_partings(job.rows, self._turn_ends)
        shared = self.cache.shared_length(job.rows.keys[: job.max_cached], job.salt)
        if shared > cached + _ROWS_WORTH_A_PARTING:
            partings.add(shared)
        job.checkpoints |= {length for length in partings if length > cached + _ROWS_WORTH_A_CHECKPOINT}

    def _preempt(self, job: Job) -> None:
        """Sends a job back to the queue. Its rows stay in the cache until other jobs need their pages."""
        self._queue.add_job(job)
        self._release(job)
        self.preemptions += 1

    # Work on the engine

    def ready_work(self, priority: Priority) -> ReadyWork:
        """Returns what the engine could do now for the running jobs of one priority."""
        jobs = {job: sequence for job, sequence in self.running.items() if job.priority is priority}
        return self.encoder.ready_work(jobs)

    def encode(self, loaded: LoadedTile) -> None:
        """Encodes a tile. An error ends the job that waits for it."""
        with self._errors_end(loaded.job):
            loaded.pixels.result()  # This raises any error of the loader, which is no failure of the engine.
            try:
                self.encoder.encode(loaded)
            except Exception as error:
                self.note_failure(error)
                raise

    def step(self, jobs: dict[Job, Sequence]) -> None:
        """Runs one step of the engine for these jobs, and hands each its result."""
        suspect = next((job for job in self._suspects if job in jobs), None)
        batch = self._batcher.build({suspect: jobs[suspect]} if suspect else jobs, self._spare_pages)
        for job, error in batch.errors.items():
            self._retire(job, error)
        if not batch.chunks:
            return
        try:
            results = self._engine.step(list(batch.chunks.values()))
        except Exception as error:
            self.note_failure(error)
            self._recover(batch.chunks, error)
            return
        self._failures = []
        for (job, chunk), result in zip(batch.chunks.items(), results, strict=True):
            with self._errors_end(job):
                self._record(job, chunk, result)
        self._drafter.follow(batch.chunks, self.running)
        for job in [job for job in batch.chunks if job in self.running]:
            with self._errors_end(job):
                self._retire_if_over(job)

    def _record(self, job: Job, chunk: Chunk, result: Array) -> None:
        """Records a computed chunk in the cache, and hands the job its result."""
        sequence = self.running[job]
        self.cache.append(sequence, chunk.keys[: len(chunk.keys) - chunk.lookahead])
        if self._policy and chunk.attention is not None:
            self._policy.record_scores(sequence, chunk.attention)
        if job in self._suspects and len(sequence) >= self._suspects[job]:
            del self._suspects[job]
        if chunk.want.rows:
            job.receive(result)
        if job.rewrote_rows:
            # The last row is always computed again, since the job needs its logits.
            self.cache.rewind(sequence, common_prefix(sequence.keys, job.rows.keys[:-1]))
            job.rewrote_rows = False

    def _recover(self, chunks: dict[Job, Chunk], error: Exception) -> None:
        """Handles a step that failed. If several requests were in it, each job tries again alone to find the cause."""
        is_one_request = len({job.arrival for job in chunks}) == 1
        for job, chunk in chunks.items():
            sequence = self.running[job]
            if is_one_request:
                self.cache.truncate(sequence, 0)  # Its cached rows may be the cause, so none is kept.
                self._retire(job, error)
                continue
            self._suspects[job] = len(sequence) + len(chunk.keys)
            # An engine with its own states may have taken in some of the chunk, and must drop that again.
            length = len(sequence)
            self.cache.rewind(sequence, length if self.cache.can_rewind else 0)
            if len(sequence) < length or not length:
                with self._errors_end(job):
                    job.begin(len(sequence))

    # The end of a job

    @contextmanager
    def _errors_end(self, job: Job) -> Iterator[None]:
        """Ends the running job with any error that the block raises, even SystemExit from a user's function."""
        try:
            yield
        except BaseException as error:
            if job not in self.running:  # The scheduler itself has failed while retiring it.
                raise
            self._retire(job, error)

    def _retire_if_over(self, job: Job) -> None:
        """Ends a job that is complete or cancelled. A complete one gets its page edit first, if it has one."""
        sequence = self.running[job]
        is_complete = job.done or len(sequence) == len(job.rows)
        edit = self.edits.get(job)
        if is_complete and edit:
            edit(sequence)
        if is_complete or job.cancelled():
            self._retire(job)

    def _retire(self, job: Job, error: BaseException | None = None) -> None:
        self._release(job)
        self._finish(job, error)

    def _release(self, job: Job) -> None:
        """Takes back all that a running job holds, as it ends or is preempted."""
        self.cache.close(self.running[job])
        self.encoder.release(job)
        self._drafter.release(job)
        job.ask_draft_head = None
        del self.running[job]
        self._suspects.pop(job, None)
        self._queue.wake()  # A waiting job may now fit.

    def _finish(self, job: Job, error: BaseException | None) -> None:
        try:
            job.finish(error)
        except BaseException:  # A reader's callback has failed, and nobody is left to hand that error to.
            logger.exception("A reply failed as it ended.")

    def fail_all(self, error: BaseException) -> None:
        """Ends every job with the error, once the queue is closed."""
        # If the scheduler itself has failed, a job may be both running and waiting.
        jobs = dict.fromkeys([*self.running, *self._queue.take_jobs()])
        self.running.clear()
        for job in jobs:
            self.encoder.release(job)
            self._finish(job, error)
