"""Chooses the rows that go into one step of the engine."""

from collections.abc import Mapping
from typing import NamedTuple

from nano.cache.eviction import EvictionPolicy
from nano.cache.media import picture_spans
from nano.cache.prefix import PrefixCache
from nano.cache.sequence import Sequence
from nano.engines.protocol import Chunk, Limits
from nano.scheduler.edits import PageEditor
from nano.scheduler.encoding import EncoderStage
from nano.scheduler.job import Job

PREFILL_BESIDE_DECODE = 64
"""The most rows of prompts in a step that also decodes, since the replies in it wait for the whole step."""
MAX_SPECULATING_JOBS = 4
"""A step with more jobs than this has no drafts."""
MAX_RECURRENT_DRAFTS = 3
"""A recurrent model writes its whole state before each draft, so that it can go back there."""


class Batch(NamedTuple):
    """The work of one step, and the jobs that failed while it was put together."""

    chunks: dict[Job, Chunk]
    errors: dict[Job, BaseException]


class Batcher:
    """Fills a step with the next token of each reply, and then with chunks of prompts."""

    def __init__(
        self,
        limits: Limits,
        cache: PrefixCache,
        editor: PageEditor,
        encoder: EncoderStage,
        policy: EvictionPolicy | None,
    ) -> None:
        self._limits = limits
        self._cache = cache
        self._editor = editor
        self._encoder = encoder
        self._policy = policy
        # The rows of a wrong draft must be taken back, and so must leave no trace in a policy's scores.
        self._can_speculate = cache.can_rewind and not (policy and policy.uses_attention)

    def build(self, jobs: Mapping[Job, Sequence], spare_pages: int) -> Batch:
        """Returns the next step of these jobs, with pages for its rows. `spare_pages` are those that no job claims."""
        at_picture = [job for job, sequence in jobs.items() if self._rest_of_picture(job, len(sequence)) > 1]
        if at_picture:  # It may need all the rows of a step.
            first = min(at_picture, key=lambda job: job.arrival)
            jobs = {first: jobs[first]}
        uncomputed = {job: len(job.rows) - len(sequence) for job, sequence in jobs.items()}
        prompts = [job for job in jobs if uncomputed[job] > 1]  # A job that is decoding lacks only its last row.
        decoding = len(jobs) - len(prompts)
        rows_left = min(self._limits.rows, decoding + PREFILL_BESIDE_DECODE) if decoding else self._limits.rows
        outputs_left = self._limits.outputs
        max_drafts = self._drafts_per_job(len(jobs), spare_pages)

        # Short prompts go first. Half of the room is reserved for the oldest, which they would otherwise starve.
        oldest = min(prompts, key=lambda job: job.arrival, default=None)
        reserved_rows = min(uncomputed[oldest], (rows_left - decoding) // 2) if oldest else 0

        batch = Batch({}, {})
        for job in sorted(jobs, key=uncomputed.__getitem__):
            if job is oldest:
                reserved_rows = 0
            if rows_left <= reserved_rows or not outputs_left:
                continue
            try:
                chunk = self._next_chunk(job, jobs[job], rows_left - reserved_rows, outputs_left, max_drafts)
            except BaseException as error:  # Even SystemExit from a user's code ends only that job.
                batch.errors[job] = error
                continue
            batch.chunks[job] = chunk
            rows_left -= len(chunk.keys)
            outputs_left -= chunk.want.rows
        return batch

    def _next_chunk(self, job: Job, sequence: Sequence, row_budget: int, output_budget: int, max_drafts: int) -> Chunk:
        """Asks the job what to compute next, and gives its sequence the pages for that."""
        self._editor.evict_if_full(sequence)
        start = len(sequence)  # This is an index into the job's rows.
        position = sequence.num_rows  # This is where the next row goes, which differs only with eviction.
        row_budget = min(row_budget, self._limits.context - position)

        is_decoding = len(job.rows) - start == 1
        checkpoints = self._cache.checkpoints
        if checkpoints and is_decoding and max_drafts:
            max_drafts = min(max_drafts, MAX_RECURRENT_DRAFTS, max(checkpoints.spare_slots(self._cache.active), 0))
        drafts = job.propose(min(max_drafts, row_budget - 1, output_budget - 1) if is_decoding else 0)
        row_budget = self._in_whole_pictures(job, start, min(row_budget, self._encoder.ready_rows(job, start)))
        count, want = job.plan(start, row_budget, output_budget)
        lookahead = min(self._rest_of_picture(job, start + count - 1) - 1, row_budget - count)
        keys = job.rows.keys[start : start + count + lookahead] + drafts

        stop = position + len(keys)
        self._editor.make_writable(sequence, position, stop)
        states = None
        if checkpoints:
            states = checkpoints.plan(sequence, stop, len(drafts), job.checkpoints, self._cache.active)
        return Chunk(
            keys=keys,
            embeddings=job.rows.embeddings,
            pages=sequence.pages,
            start=position,
            positions=range(position, position + len(keys)),
            want=want,
            sequence=sequence,
            attention=self._policy.scores_for_step(sequence, len(keys)) if self._policy else None,
            media_slots=self._encoder.stored.slots,
            states=states,
            lookahead=lookahead,
        )

    def _rest_of_picture(self, job: Job, row: int) -> int:
        """Returns how many rows from this one on must be in one step, since they are a picture that sees itself."""
        if not self._limits.two_way_pictures or job.rows.keys[row] >= 0:
            return 1
        return len(next(picture_spans(job.rows.keys[row : row + self._limits.rows])))

    def _in_whole_pictures(self, job: Job, start: int, count: int) -> int:
        """Returns the most rows, up to `count`, that do not end inside a picture that sees itself."""
        if not self._limits.two_way_pictures:
            return count
        spans = picture_spans(job.rows.keys[start : start + count + 1])
        return next((span.start for span in spans if 0 < span.start < count < span.stop), count)

    def _drafts_per_job(self, jobs: int, spare_pages: int) -> int:
        """Returns how many draft tokens each job may add to the step.

        Drafts use only what a few replies leave idle. A step's first rows cost little, as the time goes into reading
        the weights. Admission has not counted the drafts, so each job must be able to take one spare page for them.
        """
        if not self._can_speculate or jobs > min(spare_pages, MAX_SPECULATING_JOBS):
            return 0
        cheap_rows = min(self._limits.page_size, self._limits.outputs)
        return cheap_rows // jobs - 1
