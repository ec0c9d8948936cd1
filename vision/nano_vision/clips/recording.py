"""Writes one clip on threads of its own, so that neither a camera nor its caller waits for the disk."""

import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av

from nano.errors import NanoError
from nano.files import disk_errors, make_folder
from nano_vision.clips import partial_file
from nano_vision.clips.sample import Sample, Samples, Span
from nano_vision.clips.source_clock import SourceClock
from nano_vision.clips.timeline import Timeline
from nano_vision.clips.writers import open_writer
from nano_vision.muxing import Store

logger = logging.getLogger(__name__)

LONGEST_CLIP_SECONDS = 300.0
LARGEST_CLIP_BYTES = 200_000_000
_LONGEST_LEAD_SECONDS = 10.0
"""A clip opens at its keyframe, unless that is this long before its start."""
_POLL_SECONDS = 0.1
_STALL_SECONDS = 15.0
"""A clip is given up when its writing makes no progress for this long."""
# At a stop, these are the seconds by which writing ends, copying ends, and the clip is given up.
_STOP_WRITING = 0.7
_STOP_COPYING = 1.1
_STOP_WAITING = 1.8


class Clip(NamedTuple):
    """A finished clip, with the times of its source that it covers."""

    path: Path
    start: float
    end: float


class _Job:
    """The state that a recording shares with its threads."""

    def __init__(self, path: Path, span: Span, store: Store) -> None:
        self.path = path
        self.span = span
        self.timeline = Timeline()
        self.covered: tuple[float, float] | None = None
        """The start and the end of the clip, once it is in place."""
        self.failure: NanoError | None = None
        self.last_progress = time.monotonic()
        self.waits_until = math.inf
        """When it stops waiting for more footage, by `time.monotonic`."""
        self.stopped_at = math.inf
        """When it was told to hurry."""
        self.is_abandoned = False
        self.wake = threading.Event()
        self._store = store

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except NanoError as error:
            self.failure = self.failure or NanoError(str(error))
        except (av.FFmpegError, OSError) as cause:
            self.failure = self.failure or NanoError(f"Cannot make {self.path}: {cause.strerror}.")
        except Exception as error:  # A fault in nano costs the clip, and its caller must still hear of it.
            logger.exception("Cannot make %s.", self.path)
            self.failure = self.failure or NanoError(f"Cannot make {self.path}: {error!r}.")

    def _wanted(self, samples: Samples) -> Iterator[Sample]:
        """Yields samples as they come, until the clip is complete or there is no more time."""
        last_sample = time.monotonic()
        is_last_look = False
        for sample in samples:
            now = self.last_progress = time.monotonic()
            if self.is_abandoned:
                return
            if sample is None:
                if is_last_look or now > last_sample + LONGEST_CLIP_SECONDS:
                    return
                self.wake.wait(min(_POLL_SECONDS, self.waits_until - now))
                self.wake.clear()
                is_last_look = time.monotonic() >= self.waits_until
                continue
            last_sample = now
            if self.timeline.start is None:
                if sample.time > self.span.end:
                    return
            elif now > self.stopped_at + _STOP_WRITING or self.timeline.is_complete(self._end(), sample):
                return
            yield sample

    def _end(self) -> float:
        start = max(self.span.start, self.timeline.start or -math.inf)
        return min(self.span.end, start + LONGEST_CLIP_SECONDS)

    def write(self, samples: Samples) -> None:
        """Writes the partial file. After a failure, that keeps its beginning."""
        with self._noting_failure(), closing(samples), ExitStack() as stack:
            writer = None
            for sample in self._wanted(samples):
                if writer is None:
                    with disk_errors(f"write {self.path}"):
                        make_folder(self.path.parent)
                    partial_file.remove_leftovers(self.path)
                    writer = open_writer(partial_file.partial_path(self.path), sample, self._store)
                    stack.callback(writer.close)
                if writer.write(sample):
                    self.timeline.add(sample)
                if writer.nbytes >= LARGEST_CLIP_BYTES:
                    return

    def _note_step(self) -> None:
        self.last_progress = time.monotonic()
        if self.is_abandoned or self.last_progress > self.stopped_at + _STOP_COPYING:
            raise partial_file.OutOfTime

    def make_clip(self, writing: threading.Thread) -> None:
        writing.join()
        with self._noting_failure():
            if self.timeline.start is not None and partial_file.cut_to_whole_fragments(self.path):
                count = self.timeline.count_until(self._end())
                lead_in = self._lead_in(self.timeline.start)
                duration = partial_file.make_clip(self.path, count, lead_in, self._store, self._note_step)
                if duration is None:
                    lead_in = 0
                    duration = self.timeline.duration()
                start = self.timeline.start + lead_in
                self.covered = start, start + duration

    def _lead_in(self, first: float) -> float:
        """Returns the seconds at the beginning that are needed for decoding, but that a player is to skip."""
        start = max(first if first > self.span.start - _LONGEST_LEAD_SECONDS else self.span.start, self.span.earliest)
        return self.timeline.seconds_until(start)

    def remove_files(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join()
        partial_file.remove_leftovers(self.path)
        if self.covered:
            with suppress(OSError):
                self.path.unlink()


def _start_thread(name: str, target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def _discard(job: _Job, threads: list[threading.Thread]) -> threading.Thread:
    job.is_abandoned = True
    job.wake.set()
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
        self._job = _Job(path, span, store)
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
        now = job.last_progress = time.monotonic()
        job.span.end = max(self._clock.steady_time(end), job.span.start)
        job.waits_until = now + timeout
        job.stopped_at = now if timeout <= 0 else math.inf
        job.wake.set()
        self._threads.append(_start_thread("clip finisher", job.make_clip, self._threads[0]))
        if not self._wait_for(self._threads[-1]):
            self._discard()
            raise NanoError(f"Cannot write {self.path}: the disk does not answer in time.")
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
        job = self._job
        while thread.is_alive():
            if time.monotonic() > min(job.last_progress + _STALL_SECONDS, job.stopped_at + _STOP_WAITING):
                return False
            thread.join(_POLL_SECONDS)
        return True

    def abandon(self) -> None:
        """Ends the recording, and leaves no file. It does not wait for a slow disk. After `finish` it does nothing."""
        if remover := self._discard():
            remover.join(_STOP_WRITING)
