"""Writes one clip on threads of its own, so that neither a camera nor its caller waits for the disk."""

import logging
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nano.errors import NanoError
from nano_vision.clips.clip_job import ClipJob
from nano_vision.clips.sample import Samples, Span
from nano_vision.clips.source_clock import SourceClock
from nano_vision.muxing import Store

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_REMOVAL_SECONDS = 0.5


class Clip(NamedTuple):
    """A finished clip, with the times of its source that it covers."""

    path: Path
    start: float
    end: float


def _start_thread(name: str, target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def _discard(job: ClipJob, threads: list[threading.Thread]) -> threading.Thread:
    job.abandon()
    return _start_thread("clip remover", job.remove_files, threads)


class Recording:
    """A clip that is being written. Dropping it without `finish` abandons it."""

    def __init__(
        self, path: Path, start: float, span: Span, samples: Samples, clock: SourceClock, store: Store
    ) -> None:
        """`start` is the span's start as a `Frame.time`."""
        self.path = path
        self._clock = clock
        self._offset = start - span.start
        self._job = ClipJob(path, span, store)
        self._threads = [_start_thread("clip writer", self._job.write, samples)]
        self._discard = weakref.finalize(self, _discard, self._job, self._threads)
        self._discard.atexit = False  # What a process leaves behind is for `recover_clip`.

    def finish(self, end: float, timeout: float) -> Clip:
        """Waits up to `timeout` for the footage to reach `end`, and then writes the clip or raises a NanoError.

        A timeout of 0 is for a stop: it returns within 2 s, with as much as could be written by then.
        """
        job = self._job
        if not self._discard.alive or len(self._threads) > 1:
            raise NanoError(f"The recording of {self.path} is already over.")
        job.set_end(self._clock.steady_time(end), timeout)
        self._threads.append(_start_thread("clip finisher", job.make_clip, self._threads[0]))
        if not self._wait_for(self._threads[-1]):
            self._discard()
            raise NanoError(f"Cannot write {self.path}: the disk is too slow, or does not answer.")
        if not job.covered:
            self.abandon()
            raise job.failure or NanoError(f"Cannot make {self.path}: there is no footage of that time.")
        self._discard.detach()
        if job.failure:
            logger.warning("%s ends early. %s", self.path, job.failure)
        start, end = (round(moment + self._offset, 6) for moment in job.covered)
        return Clip(self.path, start, end)

    def _wait_for(self, thread: threading.Thread) -> bool:
        """Waits for a thread for as long as it makes progress, and returns whether it has ended."""
        while thread.is_alive() and not self._job.is_overdue:
            thread.join(_POLL_SECONDS)
        return not thread.is_alive()

    def abandon(self) -> None:
        """Ends the recording, and leaves no file. It does not wait for a slow disk. After `finish` it does nothing."""
        if remover := self._discard():
            remover.join(_REMOVAL_SECONDS)
