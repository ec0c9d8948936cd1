"""Records to a series of video files within a quota, across restarts and full disks. docs/storage.md has the rules."""

import errno
import hashlib
import logging
import os
import re
import stat
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nano.arrays import Array
from nano.disk_room import RoomMaker, free_bytes, size_on_disk
from nano.errors import NanoError
from nano.files import DiskError, disk_errors, make_folder
from nano_vision.video_writer import LONGEST_GAP, VideoWriter, check_video_name

logger = logging.getLogger(__name__)

DEFAULT_QUOTA = 10_000_000_000
_SEGMENTS = 10
"""How many segments share the quota, or the disk if that has less room."""
_LARGEST_SEGMENT = 1_000_000_000
_SMALLEST_SEGMENT = 100_000
_HEADER_BYTES = 4096
_RETRY_SECONDS = 1.0
_SPARING_SECONDS = 60.0
"""How long a full disk may stop the recording before the last segment is deleted too."""


class _Segment(NamedTuple):
    number: int
    size: int


class _Series:
    """The finished segments of one recording, oldest first.

    They are numbered, because a board without a battery starts at the wrong date. Each has a mark in its header that
    depends on its name. So a file is deleted only if a recorder wrote it under that name, and a renamed one is safe.
    """

    def __init__(self, first: Path) -> None:
        self._first = first
        self._segments: deque[_Segment] = deque()
        self._highest = 0
        self.size = 0
        self.keeps_newest = False
        """Whether the newest segment must stay, because the one that is being written holds next to nothing."""

    def path(self, number: int) -> Path:
        return self._first if number == 1 else self._first.with_stem(f"{self._first.stem}-{number:06}")

    def mark(self, number: int) -> str:
        return f"nano segment {number} of {hashlib.sha256(os.fsencode(self._first.name)).hexdigest()[:16]}."

    def _own_size(self, number: int) -> int | None:
        """Returns the size of a segment's file, or None if there is none or it is somebody else's."""
        with suppress(OSError):
            status = self.path(number).lstat()
            if stat.S_ISREG(status.st_mode):
                with self.path(number).open("rb") as file:
                    if self.mark(number).encode() in file.read(_HEADER_BYTES):
                        return size_on_disk(status)
        return None

    def scan(self) -> None:
        """Finds the segments that are on the disk now."""
        pattern = re.compile(rf"{re.escape(self._first.stem)}-([0-9]{{6,}}){re.escape(self._first.suffix)}")
        matches = (pattern.fullmatch(path.name) for path in self._first.parent.iterdir())
        numbers = sorted({1, *(int(match[1]) for match in matches if match)})
        self._segments = deque(_Segment(number, size) for number in numbers if (size := self._own_size(number)))
        self.size = sum(segment.size for segment in self._segments)
        if self._segments:
            self._highest = max(self._highest, self._segments[-1].number)

    def next_number(self) -> int:
        number = self._highest + 1
        while os.path.lexists(self.path(number)):
            number += 1
        return number

    def deletable_bytes(self) -> int:
        return self.size - (self._segments[-1].size if self._segments and self.keeps_newest else 0)

    def delete_oldest(self) -> int | None:
        if not self.deletable_bytes():
            return None
        oldest = self._segments.popleft()
        self.size -= oldest.size
        if not self._own_size(oldest.number):  # It has been removed or replaced since the scan.
            return 0
        self.path(oldest.number).unlink(missing_ok=True)
        return oldest.size


class Recorder:
    """Writes frames to `path`, and then to files with a number added to that name. It overwrites nothing.

    What may never end, such as a camera, is cut into segments, whose oldest are deleted for the quota or a full disk.
    What has an end is a clip, which is one file that is never deleted, unless a quota or a length of segment is given.
    """

    def __init__(self, path: Path, quota: int | None = None, segment_seconds: float | None = None) -> None:
        check_video_name(path)
        self._path = path.absolute()
        self._quota = quota or DEFAULT_QUOTA
        self._segment_seconds = segment_seconds
        self._is_told_to_cut = bool(quota or segment_seconds)
        self._series = _Series(self._path)
        self._room = RoomMaker(self._path.parent, "recordings", self._series)
        self._writer: VideoWriter | None = None
        self._is_segment = False
        self._limit = 0
        """The size at which the segment ends."""
        self._first_time = 0.0
        self._last_time = 0.0
        self._next_check = 0.0
        self._failure: NanoError | None = None
        self._failing_since = 0.0
        self._has_begun = False

    @property
    def size(self) -> tuple[int, int] | None:
        """The width and height of the file that is being written."""
        return self._writer.size if self._writer else None

    def write(self, pixels: Array, time: float, endless: bool = True, size: tuple[int, int] | None = None) -> None:
        """Adds a frame. `size` is the width and height for a new file, if not the frame's own.

        It raises a NanoError for a frame that is not recorded. It tries again, in a new file, once a second.
        """
        is_due = self._is_check_due()
        if self._failure and not is_due:
            raise NanoError(str(self._failure))
        try:
            if self._writer and is_due and not self._writer.is_in_place:
                logger.warning(
                    "%s has been removed or moved, so the recording goes on in a new file.", self._writer.path
                )
                self.close()
            if self._is_segment_over(time):
                self.close()
            writer = self._writer or self._begin(time, endless, size)
            writer.write(pixels, time)
        except NanoError as error:
            self._fail(error)
            raise
        self._failure = None
        self._last_time = time
        self._series.keeps_newest = writer.nbytes < _SMALLEST_SEGMENT // 2
        self._keep_quota(writer.nbytes)

    def close(self) -> None:
        """Finishes the file that is being written. A later frame begins another."""
        writer = self._writer
        self._writer = None
        if writer:
            writer.close()

    def _fail(self, error: NanoError) -> None:
        if not self._failure:
            self._failing_since = time.monotonic()
        self._writer = None
        self._failure = error

    def _is_check_due(self) -> bool:
        if time.monotonic() < self._next_check:
            return False
        self._next_check = time.monotonic() + _RETRY_SECONDS
        return True

    def _is_segment_over(self, now: float) -> bool:
        if not (self._writer and self._is_segment):
            return False
        is_long = self._segment_seconds is not None and abs(now - self._first_time) >= self._segment_seconds
        return is_long or self._writer.nbytes >= self._limit or now - self._last_time > LONGEST_GAP

    def _segment_limit(self, number: int) -> int:
        """Returns the size of a segment, which leaves older ones to delete even on a disk that is under the quota."""
        free = free_bytes(self._path.parent)
        room = self._quota if free is None else free + self._series.size
        # A short recording of a camera should be found whole under the name that was asked for.
        shares = 2 if number == 1 and not self._is_told_to_cut else _SEGMENTS
        return max(min(self._quota // _SEGMENTS, room // shares, _LARGEST_SEGMENT), _SMALLEST_SEGMENT)

    def _begin(self, now: float, endless: bool, size: tuple[int, int] | None) -> VideoWriter:
        with disk_errors(f"record in {self._path.parent}"):
            make_folder(self._path.parent)
            self._series.scan()
        self._series.keeps_newest = not self._failure or time.monotonic() - self._failing_since < _SPARING_SECONDS
        self._is_segment = endless or self._is_told_to_cut
        while not self._writer:
            number = self._series.next_number()
            path = self._series.path(number)
            try:
                if self._is_segment:
                    self._writer = VideoWriter(path, size, self._series.mark(number), self._room.write)
                else:
                    self._writer = VideoWriter(path, size)
            except DiskError as error:
                if error.code != errno.EEXIST:  # Another process may have just taken the name.
                    raise
        self._limit = self._segment_limit(number)
        self._first_time = now
        if number > 1 and not self._has_begun:
            logger.warning("%s was used before, so this recording begins in %s.", self._path, path.name)
        self._has_begun = True
        return self._writer

    def _keep_quota(self, current: int) -> None:
        while self._is_segment and self._series.deletable_bytes() and self._series.size + current > self._quota:
            try:
                self._series.delete_oldest()
            except OSError as cause:
                logger.warning("Cannot delete %s, which is over the quota: %s.", cause.filename, cause.strerror)
