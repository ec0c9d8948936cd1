"""The queues through which other threads hand work to the scheduler's thread."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from nano.errors import Busy, NanoError
from nano.scheduler.job import Job


class PendingCall(NamedTuple):
    """A function for the scheduler's thread to run, and the future on which its caller waits."""

    function: Callable[[], Any]
    outcome: Future[Any]


class WorkQueue:
    """Holds the jobs that wait for admission, and the calls that wait for the engine. Any thread may use it."""

    def __init__(self) -> None:
        self.max_waiting = 64
        """The most requests of one priority that may wait, and the most calls."""
        self.closed = False
        self.changed = threading.Condition()
        self.jobs: list[Job] = []
        self.calls: deque[PendingCall] = deque()
        self._has_news = False
        self._arrivals = itertools.count()
        self._process = os.getpid()

    @property
    def is_in_forked_child(self) -> bool:
        return os.getpid() != self._process

    def check_open(self) -> None:
        if self.is_in_forked_child:
            raise NanoError("A model cannot be used after a fork. Load it in the process that uses it.")
        if self.closed:
            raise NanoError("The model has been closed.")

    def add_request(self, job: Job) -> None:
        """Adds the first job of a new request, at the end of the queue."""
        with self.changed:
            requests = {other.arrival for other in self.jobs if other.priority is job.priority}
            self._check_room(len(requests))
            job.arrival = next(self._arrivals)
            self.add_job(job)

    def add_job(self, job: Job) -> None:
        """Adds a job that already has its place in the queue."""
        with self.changed:
            self.jobs.append(job)
            self.wake()

    def add_call(self, call: PendingCall) -> None:
        with self.changed:
            self._check_room(len(self.calls))
            self.calls.append(call)
            self.wake()

    def remove_job(self, job: Job) -> None:
        with self.changed:
            self.jobs.remove(job)

    def waiting_jobs(self) -> list[Job]:
        with self.changed:
            return list(self.jobs)

    def take_jobs(self) -> list[Job]:
        """Removes all the waiting jobs, and returns them."""
        with self.changed:
            jobs, self.jobs = self.jobs, []
            return jobs

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.wake()

    def wake(self) -> None:
        """Ends the current or the next `sleep`."""
        with self.changed:
            self._has_news = True
            self.changed.notify()

    def sleep(self, timeout: float | None) -> None:
        """Waits until there may be something new to do."""
        with self.changed:
            self.changed.wait_for(lambda: self._has_news, timeout)
            self._has_news = False

    def _check_room(self, waiting: int) -> None:
        self.check_open()
        if waiting >= self.max_waiting:
            raise Busy(f"{waiting} requests are already waiting. Try again when some have finished.")
