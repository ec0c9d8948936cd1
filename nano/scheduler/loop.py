"""The scheduler: the one thread that owns an engine, and the way in for all other threads."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

from nano.cache.eviction import LONGEST_SEQUENCE, Eviction
from nano.cache.sequence import NO_SALT, Sequence
from nano.device.arbiter import arbiter
from nano.engines.protocol import Engine
from nano.errors import NanoError
from nano.prompt.rows import Rows
from nano.scheduler.encoding import ReadyWork
from nano.scheduler.job import Job, Prefill, Priority
from nano.scheduler.runner import JobRunner
from nano.scheduler.time_share import PriorityShare, SideWorkShare
from nano.scheduler.work_queue import PendingCall, WorkQueue

logger = logging.getLogger(__name__)

T = TypeVar("T")

_CANCELLATION_POLL_SECONDS = 0.05
"""Cancelling a job only sets a flag, so the scheduler sleeps no longer than this while a job's tile loads."""


class Scheduler:
    """Shares one engine among many jobs.

    Each time round its loop, it admits jobs and gives the engine one *turn*: a step, a tile to encode or a call.
    A step holds jobs of only one priority, so a camera's tokens never wait in a large batch of API requests.
    Nothing on this thread reads or writes a file.
    """

    def __init__(
        self,
        engine: Engine,
        eviction: Eviction | None = None,
        clock: Callable[[], float] = time.perf_counter,
        turn_ends: Collection[int] = (),
    ) -> None:
        """`turn_ends` are the tokens that end a chat's turn, after which a recurrent model keeps its state."""
        self.engine = engine
        self.limits = replace(engine.limits, context=LONGEST_SEQUENCE) if eviction else engine.limits
        """The limits that one request may use. With eviction, its context is longer than the engine's."""
        self.queue = WorkQueue()
        self._clock = clock
        self._runner = JobRunner(engine, eviction, self.queue, clock, turn_ends)
        # Only code on the scheduler's thread may change these three. `call` and `edit` run code there.
        self.cache = self._runner.cache
        self.editor = self._runner.editor
        self.encoder = self._runner.encoder

        self._priority_share = PriorityShare()
        self._side_work_shares = {priority: SideWorkShare() for priority in Priority}
        self._call_ran_last = False
        """Whether the high priority's latest side work was a call. Calls and tiles alternate."""
        self._working_since: float | None = None
        self._thread = threading.Thread(target=self._serve, name="nano-scheduler", daemon=True)
        self._thread.start()

    # What other threads may use

    @property
    def stalled_for(self) -> float:
        """The seconds that the current turn has taken so far. It is 0 while idle, and infinite once closed."""
        if self.queue.closed:
            return math.inf
        since = self._working_since
        return 0.0 if since is None else self._clock() - since

    @property
    def breakdown(self) -> str | None:
        """The engine's last error, if it has failed several times in a row."""
        return self._runner.breakdown

    @property
    def jobs(self) -> tuple[int, int]:
        """The number of running jobs, and the number of waiting ones."""
        return len(self._runner.running), len(self.queue.jobs)

    @property
    def preemptions(self) -> int:
        return self._runner.preemptions

    def check_caller(self) -> None:
        """Raises if the calling thread would wait for ever for work that it hands over."""
        if threading.current_thread() is self._thread:
            raise NanoError("A function that runs inside a reply cannot use the same model: it would wait for itself.")
        self.queue.check_open()

    def submit(self, job: Job) -> None:
        """Queues the first job of a request."""
        self.check_caller()
        self.queue.add_request(job)

    def branch(self, job: Job, origin: Job) -> None:
        """Queues another job of the request that `origin` belongs to, in that request's place. Jobs may call this."""
        job.arrival = origin.arrival
        self.queue.add_job(job)

    def call(self, function: Callable[[], T]) -> T:
        """Runs `function` on the scheduler's thread between two steps, and returns its result."""
        self.check_caller()
        outcome: Future[T] = Future()
        self.queue.add_call(PendingCall(function, outcome))
        return outcome.result()

    def edit(
        self,
        rows: Rows,
        operation: Callable[[Sequence], T],
        *,
        salt: int = NO_SALT,
        pinned: bool = False,
        compute_missing: bool = True,
    ) -> T:
        """Applies a page edit to the sequence of these rows, and returns its result.

        A `Prefill` job gets pages for all the rows, and computes any that are not cached. The edit is applied just
        before that job ends, so no other can take the pages in between. Without `compute_missing`, the job is over as
        soon as it is admitted, and the edit gets only the cached rows.
        """
        prefill = Prefill(rows)
        prefill.salt = salt
        prefill.pinned = pinned
        prefill.done = not compute_missing
        prefill.resumes = compute_missing
        results: list[T] = []
        self._runner.edits[prefill] = lambda sequence: results.append(operation(sequence))
        try:
            self.submit(prefill)
            prefill.wait()
        finally:
            del self._runner.edits[prefill]
        return results[0]

    def close(self) -> None:
        """Ends all jobs with an error, and frees the engine."""
        if self.queue.is_in_forked_child:
            return
        self.queue.close()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=30)

    # The scheduler's thread

    def _serve(self) -> None:
        error = NanoError("The model was closed.")
        try:
            while not self.queue.closed:
                self._working_since = None
                arbiter.give_way()
                self._working_since = self._clock()
                self._take_turn()
        except BaseException as fault:  # The scheduler itself has failed, so its state can no longer be trusted.
            logger.exception("The scheduler has failed, and the model is closed.")
            error.__cause__ = fault
            self.queue.close()
        self._runner.fail_all(error)
        while self.queue.calls:
            self.queue.calls.popleft().outcome.set_exception(error)
        self.engine.close()

    def _take_turn(self) -> None:
        """Gives the engine one piece of work, or sleeps if there is none."""
        self._runner.admit()
        high = self._runner.ready_work(Priority.HIGH)
        low = self._runner.ready_work(Priority.LOW)
        started = self._clock()
        if any(job.priority is Priority.HIGH for job in self._runner.running):
            self._priority_share.note_high_priority(started)

        low_has_work = bool(low)
        priority = self._priority_share.choose(bool(high or self.queue.calls), low_has_work, started)
        if priority is None:
            self._sleep(low_has_work)
            served = None
        else:
            served = self._work_for(priority, high if priority is Priority.HIGH else low)
        ended = self._clock()
        if priority is Priority.HIGH:
            self._priority_share.note_high_priority(ended)
        self._priority_share.count_turn(served, ended - started, low_has_work)

    def _sleep(self, low_has_work: bool) -> None:
        self._working_since = None
        if low_has_work:
            self.queue.sleep(self._priority_share.idle_limit())
        else:
            self.queue.sleep(_CANCELLATION_POLL_SECONDS if self._runner.running else None)

    def _work_for(self, priority: Priority, work: ReadyWork) -> Priority:
        """Runs a step, a call or the tower on a tile. Returns the priority that must pay for the time."""
        share = self._side_work_shares[priority]
        has_call = priority is Priority.HIGH and bool(self.queue.calls)
        has_side_work = has_call or work.tile is not None
        started = self._clock()
        if work.jobs and (share.steps_go_first or not has_side_work):
            self._runner.step(work.jobs)
            share.count_step(self._clock() - started)
            return priority

        if work.tile is None or (has_call and not self._call_ran_last):
            self._run_call(self.queue.calls.popleft())
            self._call_ran_last = True
        else:
            in_the_way = self.encoder.jobs_in_the_way(work.tile)
            if in_the_way:
                return self._make_room(in_the_way, work)
            self._runner.encode(work.tile)
            if priority is Priority.HIGH:
                self._call_ran_last = False
        share.count_side_work(self._clock() - started)
        return priority

    def _make_room(self, in_the_way: dict[Job, Sequence], work: ReadyWork) -> Priority:
        """Runs a step of jobs whose tiles fill the media store, and returns their priority.

        It may not be their turn. But if a camera waited for that, it would run at the pace of the low priority.
        """
        priority = next(iter(in_the_way)).priority
        jobs = {job: sequence for job, sequence in (work.jobs | in_the_way).items() if job.priority is priority}
        for job in jobs:
            self.encoder.end_wait(job)
        self._runner.step(jobs)
        return priority

    def _run_call(self, call: PendingCall) -> None:
        try:
            call.outcome.set_result(call.function())
        except BaseException as error:
            self._runner.note_failure(error)
            call.outcome.set_exception(error)
