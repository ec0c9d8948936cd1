"""What a clip's frames come from, and the temporary file in which they may wait."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, Any, Protocol

from PIL import Image

from nano.files import disk_errors
from nano.media.limits import Size

MOST_FRAMES = 768
"""The most frames of one clip that any model is shown."""
BATCH_BYTES = 12_000_000
"""The most bytes of views that one pass over a file makes."""

View = Callable[[Image.Image], Image.Image]
"""Makes a small image of a frame. It must not borrow memory."""


class FrameSource(Protocol):
    """All the frames of a clip, which are numbered from 0 in the order of their times."""

    @property
    def times(self) -> Sequence[float]:
        """Each frame's seconds from the start of the clip."""

    @property
    def duration(self) -> float: ...

    @property
    def size(self) -> Size:
        """The size at which its first frame is shown."""

    @property
    def is_file(self) -> bool:
        """Whether `views` must read and decode, which can wait for memory and take seconds."""

    def identity(self, index: int) -> bytes:
        """Returns bytes that differ for any frame with other pixels. Nothing is decoded for that."""

    def views(self, indices: Sequence[int], view: View, view_size: Size) -> list[Image.Image]:
        """Returns the view of each of these frames, which are in order. `view_size` is the size of one view."""


class OpenFile:
    """A file that stays open, and so readable, for as long as this object lives."""

    def __init__(self, file: IO[Any] | None = None) -> None:
        """Takes another handle on `file`, or else makes a temporary file."""
        with disk_errors("keep a clip in a temporary file"), ExitStack() as stack:
            self._descriptor = os.dup((file or stack.enter_context(tempfile.TemporaryFile())).fileno())
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def path(self) -> str:
        """A path by which this process can open it, even if it has no name or has lost it."""
        return f"/proc/self/fd/{self._descriptor}"

    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def append(self, data: bytes) -> int:
        """Adds bytes to a temporary file, and returns their offset."""
        with disk_errors("keep a clip in a temporary file"), open(self._descriptor, "ab", closefd=False) as file:
            offset = file.tell()
            file.write(data)
        return offset

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, offset)
