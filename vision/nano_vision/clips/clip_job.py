"""Writes the samples of one clip to the disk, within the limits of its length, size and time."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import av

from nano.device.memory import megabytes
from nano.errors import NanoError
from nano.files import disk_errors, make_folder
from nano_vision.clips import partial_file
from nano_vision.clips.sample import Sample, Samples, Span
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
_SEEK_SECONDS = 120.0
"""A file without an index has to be read up to a clip's start."""
# At a stop, these are the seconds by which writing ends, copying ends, and the clip is given up.
_STOP_WRITING = 0.7
_STOP_COPYING = 1.1
_STOP_WAITING = 1.8
_STOP_COPY_BYTES = 20_000_000
"""At a stop, a larger partial file is not copied at all, which leaves the time to other recordings."""


class ClipJob:
    """The writing of one clip. `write` runs on one thread from the start, and `make_clip` on another at the end."""

    def __init__(self, path: Path, span: Span, store: Store) -> None:
        self.path = path
        self._span = span
        self._timeline = Timeline()
        self.covered: tuple[float, float] | None = None
        """The start and the end of the clip, once it is in place."""
        self.failure: NanoError | None = None
        self._last_progress = time.monotonic()
        self._patience = _SEEK_SECONDS
        """The seconds without progress after which the clip is given up."""
        self._waits_until = math.inf
        """When it stops waiting for more footage, by `time.monotonic`."""
        self._stopped_at = math.inf
        """When it was told to hurry."""
        self._is_abandoned = False
        self._wake = threading.Event()
        self._store = store
        self._nbytes = 0

    def set_end(self, end: float, timeout: float) -> None:
        now = self._last_progress = time.monotonic()
        self._span.end = max(end, self._span.start)
        self._span.has_end = True
        self._waits_until = now + timeout
        self._stopped_at = now if timeout <= 0 else math.inf
        self._wake.set()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._wake.set()

    @property
    def is_overdue(self) -> bool:
        """Whether it has made no progress for long, or has used up the time of a stop."""
        return time.monotonic() > min(self._last_progress + self._patience, self._stopped_at + _STOP_WAITING)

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
            now = self._last_progress = time.monotonic()
            self._patience = _STALL_SECONDS
            if self._is_abandoned or self._timeline.is_complete(self._end(), sample):
                return
            if sample is None:
                if is_last_look or now > last_sample + LONGEST_CLIP_SECONDS:
                    return
                self._wake.wait(min(_POLL_SECONDS, self._waits_until - now))
                self._wake.clear()
                is_last_look = time.monotonic() >= self._waits_until
                continue
            last_sample = now
            if self._timeline.start is None:
                if sample.time > self._span.end:
                    return
            elif now > self._stopped_at + _STOP_WRITING:
                return
            yield sample

    def _end(self) -> float:
        start = max(self._span.start, self._timeline.start or -math.inf)
        return min(self._span.end, start + LONGEST_CLIP_SECONDS)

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
                    self._timeline.add(sample)
                self._nbytes = writer.nbytes
                if self._nbytes >= LARGEST_CLIP_BYTES:
                    logger.info("%s ends at %s, the most for a clip.", self.path, megabytes(LARGEST_CLIP_BYTES))
                    return

    def _note_step(self) -> None:
        self._last_progress = time.monotonic()
        allowed = _STOP_COPYING if self._nbytes <= _STOP_COPY_BYTES else 0
        if self._is_abandoned or self._last_progress >= self._stopped_at + allowed:
            raise partial_file.OutOfTime

    def make_clip(self, writing: threading.Thread) -> None:
        writing.join()
        with self._noting_failure():
            if self._timeline.start is not None and partial_file.cut_to_whole_fragments(self.path):
                count = self._timeline.count_until(self._end())
                lead_in = self._lead_in(self._timeline.start)
                extent = partial_file.make_clip(self.path, count, lead_in, self._store, self._note_step)
                start = self._timeline.start + extent.start
                self.covered = start, start + extent.duration
                if self._span.end > self._end():
                    logger.info("%s lasts at most %g s, as any clip does.", self.path, LONGEST_CLIP_SECONDS)

    def _lead_in(self, first: float) -> float:
        """Returns the seconds at the beginning that are needed for decoding, but that a player is to skip."""
        start = first if first > self._span.start - _LONGEST_LEAD_SECONDS else self._span.start
        return self._timeline.seconds_until(max(start, self._span.earliest))

    def remove_files(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join()
        partial_file.remove_leftovers(self.path)
        if self.covered:
            with suppress(OSError):
                self.path.unlink()
