"""The one thread that owns an engine. It settles which jobs run, steps them together, and retires them."""

import itertools
import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from nano.arrays import ceil_div
from nano.cache.eviction import LONGEST_SEQUENCE, Eviction
from nano.cache.prefix import Keeper, PrefixCache, Sequence, common_prefix
from nano.engines.protocol import Engine
from nano.errors import Busy, NanoError
from nano.scheduler.admission import Claim, share_out
from nano.scheduler.batching import Packer
from nano.scheduler.job import Job
from nano.weights.program import PAGE

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FAILURES_OF_A_BROKEN_ENGINE = 3


class Scheduler:
    max_waiting = 64

    def __init__(self, engine: Engine, eviction: Eviction | None = None) -> None:
        self.engine, self._limits, self.eviction = engine, engine.limits, eviction
        self.limits = replace(engine.limits, context=LONGEST_SEQUENCE) if eviction else engine.limits
        """For a job."""
        self.cache = PrefixCache(engine.limits.pages, PAGE, engine if isinstance(engine, Keeper) else None)
        self.preemptions = 0
        self._packer = Packer(engine, self.cache, eviction)
        self._spare_pages = 0
        self._arrivals = itertools.count()
        self._waiting: deque[Job] = deque()
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._running: dict[Job, Sequence] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._working_since: float | None = None
        self._failures: deque[str] = deque(maxlen=_FAILURES_OF_A_BROKEN_ENGINE)
        self._calls_resume = 0.0
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._serve, name="nano-scheduler", daemon=True)
        self._thread.start()

    @property
    def stalled_for(self) -> float:
        """Seconds since the engine last finished anything, or 0 while it has nothing to do. Infinite once closed."""
        since = self._working_since
        return math.inf if self._closed else 0.0 if since is None else time.monotonic() - since

    @property
    def breakdown(self) -> str | None:
        """The last error, if several steps in a row have failed. After some errors, a GPU fails until a restart."""
        failures = list(self._failures)
        return failures[-1] if len(failures) == _FAILURES_OF_A_BROKEN_ENGINE else None

    @property
    def jobs(self) -> tuple[int, int]:
        """How many are running, and how many are waiting."""
        return len(self._running), len(self._waiting)

    def check_caller(self) -> None:
        """Refuses whoever would wait forever."""
        if threading.current_thread() is self._thread:
            raise NanoError("A function that runs inside a reply cannot use the same model: it would wait for itself.")
        self.check_open()

    def check_open(self) -> None:
        if os.getpid() != self._process:
            raise NanoError("A model cannot be used after a fork. Load it in the process that uses it.")
        if self._closed:
            raise NanoError("The model has been closed.")

    def _enqueue(self, queue: deque[T], item: T, count_rivals: Callable[[deque[T]], int] = len) -> None:
        with self._changed:
            self.check_caller()
            if (rivals := count_rivals(queue)) >= self.max_waiting:
                raise Busy(f"{rivals} requests are already waiting. Try again when some have finished.")
            queue.append(item)
            self._changed.notify()

    def submit(self, job: Job) -> None:
        job.arrival = next(self._arrivals)
        self._enqueue(self._waiting, job, lambda jobs: len({j.arrival for j in jobs if j.gives_way == job.gives_way}))

    def branch(self, job: Job, origin: Job) -> None:
        """From a job's methods: more work for the request of `origin`, with whose place in the queue it is counted."""
        job.arrival = origin.arrival
        with self._changed:
            self._waiting.append(job)

    def call(self, function: Callable[[], T]) -> T:
        """Runs `function` between steps, when the engine is free, and waits for its result."""
        future: Future[T] = Future()
        self._enqueue(self._calls, (function, future))
        return future.result()

    def close(self) -> None:
        """Ends all jobs with an error, and frees the engine."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=30)

    def _serve(self) -> None:
        error = NanoError("The model was closed.")
        try:
            while self._has_work():
                if self._calls and (not self._running or time.monotonic() >= self._calls_resume):
                    self._answer(*self._calls.popleft())
                self._admit()
                self._step()
        except Exception as fault:  # in the scheduler itself, whose state can no longer be trusted
            logger.exception("The scheduler has failed, and the model is closed.")
            error.__cause__ = fault
            with self._changed:
                self._closed = True
        for job in [*self._running, *self._waiting]:
            job.finish(error)
        for _, future in self._calls:
            future.set_exception(error)
        self.engine.close()

    def _has_work(self) -> bool:
        with self._changed:
            self._working_since = None
            self._changed.wait_for(lambda: self._closed or self._running or self._waiting or self._calls)
            self._working_since = time.monotonic()
            return not self._closed

    def _answer(self, function: Callable[[], Any], future: Future[Any]) -> None:
        """Running jobs then get as long as it took, or a picture of many tiles would leave them a token for each."""
        started = time.monotonic()
        try:
            future.set_result(function())
        except BaseException as error:
            self._note(error)
            future.set_exception(error)
        self._calls_resume = 2 * time.monotonic() - started

    def _note(self, failure: BaseException) -> None:
        self._failures.append(str(failure) or type(failure).__name__)

    def _admit(self) -> None:
        """Settles who runs in the next step, so that all their rows so far have pages."""
        with self._changed:
            waiting = list(self._waiting)
        jobs = list(self._running)
        for job in waiting:
            if job.cancelled():
                self._dequeue(job)
                job.finish(None)
            else:
                jobs.append(job)
        jobs.sort(key=lambda job: (job.gives_way, job.arrival))
        claims = [self._claim(job) for job in jobs]
        granted = share_out(claims, self._limits.pages, self._limits.outputs)
        self._spare_pages = self._limits.pages - sum(claim.pages for claim in itertools.compress(claims, granted))
        for job, runs in zip(jobs, granted, strict=True):
            if job in self._running and not runs:
                self._preempt(job)
        for job in itertools.compress(jobs, granted):
            if job not in self._running and not self._follows_another(job):
                self._running[job] = self.cache.open(job.rows.keys[: job.reusable], job.lineage)
                self._dequeue(job)
                self._advance(job, job.begin, len(self._running[job]))

    def _dequeue(self, job: Job) -> None:
        with self._changed:
            self._waiting.remove(job)

    def _claim(self, job: Job) -> Claim:
        """The rows of an edited cache cannot be computed again, and evicted ones only from the very start."""
        sequence, context = self._running.get(job), self._limits.context
        pinned = bool(job.lineage or (sequence and sequence.floor))
        rows = min(len(job.rows), context) if not pinned else context if self.eviction else job.most_rows
        return Claim(ceil_div(rows, PAGE), sequence is not None, pinned)

    def _preempt(self, job: Job) -> None:
        """Its pages stay in the cache until others need them, so it computes again only what it has lost."""
        with self._changed:
            self._waiting.append(job)
        self.cache.close(self._running.pop(job))
        self.preemptions += 1

    def _follows_another(self, job: Job) -> bool:
        """Whether a running job is about to compute rows that this one could then find in the cache."""
        for other, sequence in self._running.items():
            stop = len(sequence) + 1
            prefilling = stop < len(other.rows) and other.lineage == job.lineage
            if prefilling and stop <= job.reusable and other.rows.keys[:stop] == job.rows.keys[:stop]:
                return True
        return False

    def _advance(self, job: Job, method: Callable[[T], None] | None = None, argument: Any = None) -> None:
        """Passes something to a job, and retires the job if that ends it."""
        sequence = self._running[job]
        try:
            if method:
                method(argument)
            if job.rewinds:
                self.cache.truncate(sequence, common_prefix(sequence.keys, job.rows.keys[:-1]))
                job.rewinds = False
            if job.done or job.cancelled() or len(sequence) == len(job.rows):
                job.conclude(sequence, self.cache, self.engine)
            else:
                return
        except BaseException as error:  # even SystemExit from a user's function must not end this thread
            self._retire(job, error)
        else:
            self._retire(job, None)

    def _retire(self, job: Job, error: BaseException | None) -> None:
        self.cache.close(self._running.pop(job))
        job.finish(error)

    def _step(self) -> None:
        try:
            batch = self._packer.pack(self._running, self._spare_pages)
            results = self.engine.step(list(batch.values())) if batch else []
        except Exception as error:
            self._note(error)
            for job, sequence in list(self._running.items()):
                self.cache.truncate(sequence, 0)  # a page may have been copied only in part
                self._retire(job, error)
            return
        if batch:
            self._failures.clear()
        for (job, chunk), result in zip(batch.items(), results, strict=True):
            self.cache.append(self._running[job], chunk.keys)
            self._advance(job, job.receive if chunk.want.rows else None, result)
