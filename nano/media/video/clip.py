"""A clip as chats and models hold it."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from nano.arguments import check_integer, check_number
from nano.errors import InputError
from nano.media.limits import image_bytes
from nano.media.resizing import shrunk
from nano.media.video.frame_source import BATCH_BYTES, MOST_FRAMES
from nano.media.video.given_frames import GivenFrames
from nano.media.video.refusals import check_span

if TYPE_CHECKING:
    from nano.media.video.clip_file import ClipFile


def spread(total: int, count: int) -> list[int]:
    """Returns the indices of up to `count` frames that lie evenly from the first of `total` to the last."""
    indices: list[int] = np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
    return indices


class Video:
    """A clip as one input for a model. It is a file, or frames with their times."""

    _MOST_PIXELS = math.inf

    def __init__(
        self,
        source: Any,
        times: Any = None,
        *,
        start: float | None = None,
        end: float | None = None,
        fps: float | None = None,
        max_frames: int | None = None,
    ) -> None:
        """Takes a file's path, URL or bytes, a camera's frames, or any pictures with their `times` in seconds.

        `start` and `end` cut a file. `fps` and `max_frames` take the place of the model's own rate and limit.
        """
        check_span(start, end)
        if fps is not None:
            check_number("fps", fps, "number of frames a second, above 0 and up to 1000", lambda rate: 0 < rate <= 1000)
        if max_frames is not None and check_integer("max_frames", max_frames, 1) > MOST_FRAMES:
            raise InputError(f"max_frames can be at most {MOST_FRAMES}, not {max_frames}.")
        self.start = None if start is None else float(start)
        self.end = None if end is None else float(end)
        self.fps = None if fps is None else float(fps)
        self.max_frames = None if max_frames is None else int(max_frames)
        self.frames: ClipFile | GivenFrames
        if isinstance(source, str | os.PathLike | bytes):
            if times is not None:
                raise InputError("A video file has its own times. Leave out times.")
            self.frames = self._read_file(source if isinstance(source, bytes) else os.fspath(source))
        elif not isinstance(source, Iterable) or len(getattr(source, "shape", range(4))) != 4:
            raise InputError("A clip is a video file, a list of frames, or an array of [frames, height, width, 3].")
        elif start is not None or end is not None:
            raise InputError("start and end are for a video file. Give only the frames that you want.")
        else:
            self.frames = GivenFrames(source, times)

    def _read_file(self, source: str | bytes) -> "ClipFile":
        from nano.media.video.clip_file import ClipFile  # FFmpeg takes time and memory to load.

        return ClipFile(source, self.start or 0, self.end or math.inf, self._MOST_PIXELS)

    def __repr__(self) -> str:
        return f"<Video of {self.duration:.1f} s>"

    @property
    def duration(self) -> float:
        """Its length in seconds."""
        return self.frames.duration

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of its first frame."""
        return self.frames.size

    @property
    def has_given_frames(self) -> bool:
        return isinstance(self.frames, GivenFrames)

    @property
    def is_sampled(self) -> bool:
        """Whether its frames are the caller's own choice, so that a model's rate does not apply to them."""
        return self.has_given_frames and self.fps is None

    def thumbnails(self, indices: Sequence[int], side: int) -> Iterator[Image.Image]:
        """Yields these frames, scaled down if they are longer than `side`. Only a few are decoded at a time."""
        shrink = partial(shrunk, side=side)
        batch = max(BATCH_BYTES // image_bytes((side, side)), 1)
        for first in range(0, len(indices), batch):
            yield from self.frames.views(indices[first : first + batch], shrink, (side, side))

    def shelve(self) -> None:
        """Moves any frames that it has in memory to a temporary file."""
        if isinstance(self.frames, GivenFrames):
            self.frames.shelve()


class UploadedVideo(Video):
    """A clip from the network. A small file can hold hours of decoding, so there is a limit on that."""

    _MOST_PIXELS = 20e9
