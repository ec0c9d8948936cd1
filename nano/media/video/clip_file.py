"""A clip in a video file. Its frames are decoded a few at a time, in borrowed memory, and only when they are needed."""

import hashlib
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import av
from PIL import Image

from nano.device.memory import return_freed_heap
from nano.device.shares import borrow_memory
from nano.errors import InputError
from nano.media.limits import Size, image_bytes
from nano.media.picture_files import LARGEST_FILE_IN_MEMORY, open_picture
from nano.media.video.decoding import DecodedFrame, decoder_bytes, open_video
from nano.media.video.display import conversion_bytes, displayed_rgb, displayed_size, fitted_size
from nano.media.video.file_reader import FileReader
from nano.media.video.frame_index import PRECISION, read_index
from nano.media.video.frame_source import OpenFile, View
from nano.media.video.refusals import refusing_unreadable

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FORMATS = "asf,avi,dhav,flv,gif,h264,hevc,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
"""FFmpeg's names of the formats that hold their own frames. Others, such as playlists, would open further files."""
_LONGEST_SIDE = 2048
"""A larger frame is scaled down as it becomes RGB. No model looks at more."""
_RGB_BYTES_PER_PIXEL = 7
"""Those of a frame as an array and as an image."""
_LONGEST_MISS = 0.5
"""The seconds by which a frame may be off without a warning, where the chosen one does not decode."""


class _NeedsMoreMemory(Exception):
    """The frames take more memory than was borrowed: the header did not tell all, or they grow on the way."""


class _KeyframeSkips:
    """Tells a reader to leave out every packet before the keyframe that the next wanted frame needs."""

    def __init__(self) -> None:
        self.needed = -math.inf
        self._reached = -math.inf

    def __call__(self, time: float, is_keyframe: bool) -> bool:
        if is_keyframe:
            self._reached = time
        return self._reached < self.needed - PRECISION


class ClipFile:
    """A span of a video file. A small file is copied, and a large one is held open and must not change."""

    is_file = True

    def __init__(self, source: str | bytes, start: float, end: float, most_pixels: float) -> None:
        """`most_pixels` bounds the work of decoding: it is the most that all the span's frames may have together."""
        self._most_pixels = most_pixels
        self._has_warned = False
        self._open_source(source)
        # FFmpeg decodes a few frames when it opens a file. So the size is first checked without that.
        with self._reading(codec_whitelist="none") as reader:
            decoder = reader.stream.codec_context
            self._working_bytes = decoder_bytes(reader.stream) + self._rgb_bytes((decoder.width, decoder.height))
        with borrow_memory(self.name, self._working_bytes), self._reading() as reader:
            self._index = read_index(reader, start, end)
            if early_end := reader.early_end():
                logger.warning("%s is damaged: %s.", self.name, early_end)
        self.times = self._index.times
        self.duration = self._index.duration
        (self.size,) = self._decode([0], displayed_size, 0)

    def _open_source(self, source: str | bytes) -> None:
        self.name = "the clip"
        if isinstance(source, str):
            with open_picture(source, "video") as (file, self.name):
                if file.seek(0, 2) > LARGEST_FILE_IN_MEMORY:
                    self._file = OpenFile(file)
                    self._digest = self._stamp()
                    self.is_copy = False
                    return
                file.seek(0)
                source = file.read()
        self._file = OpenFile()
        self._file.append(source)
        self._digest = hashlib.sha256(source).digest()
        self.is_copy = True

    def _stamp(self) -> bytes:
        """Returns what stands for the content of a file that is too large to hash."""
        status = self._file.status()
        return repr((status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)).encode()

    def data(self) -> bytes:
        """Returns the whole file."""
        return self._file.read(0, self._file.status().st_size)

    def identity(self, index: int) -> bytes:
        return self._digest + repr(self._index.file_times[index]).encode()

    def views(self, indices: Sequence[int], view: View, view_size: Size) -> list[Image.Image]:
        def convert(decoded: DecodedFrame) -> Image.Image:
            return view(Image.fromarray(displayed_rgb(decoded, _LONGEST_SIDE)))

        return self._decode(indices, convert, len(indices) * image_bytes(view_size))

    @contextmanager
    def _reading(self, **options: str) -> Iterator[FileReader]:
        path = self._file.path
        with refusing_unreadable(path, self.name):
            if not self.is_copy and self._stamp() != self._digest:
                raise InputError("it has changed since it was given. Give it again")
            try:
                with open_video(path, options={"format_whitelist": _FORMATS, **options}) as (_, stream):
                    yield FileReader(path, stream, threading.Event())
            except av.ArgumentError:  # That is how FFmpeg refuses a format that is not on the list.
                raise InputError("it is not a video file of a kind that nano takes, such as MP4 or WebM") from None

    @staticmethod
    def _rgb_bytes(size: Size) -> int:
        return _RGB_BYTES_PER_PIXEL * math.prod(fitted_size(*size, _LONGEST_SIDE))

    def _decode(self, indices: Sequence[int], convert: Callable[[DecodedFrame], T], kept_bytes: int) -> list[T]:
        """Returns what `convert` makes of each of these frames, which takes `kept_bytes` in all."""
        wanted = deque(self._index.file_times[index] for index in indices)
        results: list[T] = []
        while wanted:
            borrowed = self._working_bytes
            with borrow_memory(f"Decoding {self.name}", borrowed + kept_bytes):
                with suppress(_NeedsMoreMemory), self._reading() as reader:
                    for decoded in self._frames(reader, wanted, borrowed):
                        results.append(convert(decoded))
                return_freed_heap()  # The next borrower may be on a thread that cannot reuse this heap.
        return results

    def _check(self, borrowed: int, reader: FileReader, decoded: DecodedFrame) -> None:
        """Stops the decoding if a frame shows that the clip takes too much work, or more memory than is borrowed."""
        width, height = decoded.frame.width, decoded.frame.height
        if len(self.times) * width * height > self._most_pixels:
            most = int(self._most_pixels / (width * height))
            raise InputError(
                f"it has {len(self.times):,} frames of {width} x {height}, and the limit at that size is {most:,}. "
                "Send a shorter or smaller clip"
            )
        needed = decoder_bytes(reader.stream, decoded) + conversion_bytes(decoded, _LONGEST_SIDE)
        needed += self._rgb_bytes(displayed_size(decoded, _LONGEST_SIDE))
        if needed > borrowed:
            self._working_bytes = max(needed, borrowed * 9 // 8)  # So the attempts are few, however the frames grow.
            raise _NeedsMoreMemory

    def _frames(self, reader: FileReader, wanted: deque[float], borrowed: int) -> Iterator[DecodedFrame]:
        """Yields the frame at each wanted time, and takes that off the queue. A lost frame's neighbour stands in."""
        skips = _KeyframeSkips()
        skips.needed = self._index.keyframe_before(wanted[0])
        timed = None
        for timed in reader.frames(skips):
            self._check(borrowed, reader, timed.decoded)
            while timed.time > wanted[0] - PRECISION:
                self._warn_of_damage(wanted.popleft(), timed.time, timed.decoded)
                yield timed.decoded
                if not wanted:
                    return
            skips.needed = self._index.keyframe_before(wanted[0])
        if timed is None:
            raise InputError(f"none of its frames from {wanted[0]:g} s on can be decoded")
        while wanted:
            self._warn_of_damage(wanted.popleft(), timed.time, timed.decoded)
            yield timed.decoded

    def _warn_of_damage(self, wanted: float, found: float, decoded: DecodedFrame) -> None:
        if not self._has_warned and (decoded.frame.is_corrupt or abs(found - wanted) > _LONGEST_MISS):
            self._has_warned = True
            logger.warning("%s is damaged at %.1f s, so the model sees another or a broken frame.", self.name, wanted)
