"""A clip that a caller gives as separate frames, with their times."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nano.arguments import as_list, check_number
from nano.arrays import Array
from nano.errors import InputError
from nano.files import DiskError
from nano.media.limits import Size
from nano.media.pictures import read_pixels
from nano.media.video.frame_source import MOST_FRAMES, OpenFile, View

_COPIES_IN_MEMORY = 32_000_000
"""The bytes of copied frames beyond which a clip moves to a temporary file."""
_LATEST_TIME = 1_000_000


class _Shelved(NamedTuple):
    """The place of a frame's pixels in a temporary file."""

    file: OpenFile
    offset: int
    shape: tuple[int, ...]

    def read(self) -> Array:
        return np.frombuffer(self.file.read(self.offset, int(np.prod(self.shape))), np.uint8).reshape(self.shape)


def _is_camera_frame(frame: Any) -> bool:
    """Returns whether this is a `nano_vision.Frame`, which is read-only and so needs no copy."""
    return isinstance(getattr(frame, "pixels", None), np.ndarray) and hasattr(frame, "time")


def _checked_times(times: Any, count: int) -> list[float]:
    listed = as_list(list(times) if isinstance(times, range) else times)
    if len(listed) != count:
        raise InputError(f"The clip has {count} frames, so times must have {count} numbers, not {len(listed)}.")
    for time in listed:
        check_number("Each of times", time, "number of seconds from the clip's start", lambda t: 0 <= t < _LATEST_TIME)
    if any(later < earlier for earlier, later in itertools.pairwise(listed)):
        raise InputError("A clip's frames must be in the order of their times.")
    return [float(time) for time in listed]


class GivenFrames:
    """Holds a clip's frames as pixels, in memory or in one temporary file."""

    def __init__(self, frames: Iterable[Any], times: Any) -> None:
        """Without `times`, the frames must be a camera's, whose own times then count from the first."""
        self._frames: list[Array | _Shelved] = []
        self._shelf: OpenFile | None = None
        self._digests: dict[int, bytes] = {}
        own_times = []
        copied_bytes = 0
        for frame in frames:
            if len(self._frames) == MOST_FRAMES:
                raise InputError(f"A clip may have {MOST_FRAMES} frames. Give fewer, or give a video file.")
            if _is_camera_frame(frame):
                own_times.append(frame.time)
                self._frames.append(frame.pixels)
                continue
            if times is None:
                raise InputError("A clip of pictures needs their seconds from its start: Video(frames, times=[...]).")
            pixels = read_pixels(frame)
            self._frames.append(pixels)
            copied_bytes += pixels.nbytes
            if copied_bytes > _COPIES_IN_MEMORY:
                self.shelve()
        if not self._frames:
            raise InputError("The clip has no frames.")
        if times is None:
            times = [time - own_times[0] for time in own_times]
        self.times = _checked_times(times, len(self._frames))
        self.duration = self.times[-1]
        self.size = self._frames[0].shape[1], self._frames[0].shape[0]

    @property
    def is_file(self) -> bool:
        return self._shelf is not None

    def _pixels(self, index: int) -> Array:
        frame = self._frames[index]
        return frame.read() if isinstance(frame, _Shelved) else frame

    def identity(self, index: int) -> bytes:
        if index not in self._digests:
            pixels = np.ascontiguousarray(self._pixels(index))
            self._digests[index] = hashlib.sha256(pixels.data).digest() + repr(pixels.shape).encode()
        return self._digests[index]

    def views(self, indices: Sequence[int], view: View, view_size: Size) -> list[Image.Image]:
        return [view(Image.fromarray(self._pixels(index))) for index in indices]

    def shelve(self) -> None:
        """Moves the frames to a temporary file. With no room on disk, they stay in memory."""
        with suppress(DiskError):
            for index, frame in enumerate(self._frames):
                if not isinstance(frame, _Shelved):
                    self._shelf = self._shelf or OpenFile()
                    self._frames[index] = _Shelved(self._shelf, self._shelf.append(frame.tobytes()), frame.shape)
