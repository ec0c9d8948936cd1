"""Writes frames to one video file, which is whole up to its last seconds at any moment."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from nano.arrays import Array
from nano.errors import InputError, NanoError
from nano.files import DiskError, disk_errors, flush_folder
from nano_vision.muxing import FRAGMENTED_MP4, Pieces, Store, open_muxer, store_directly, write_at

SUFFIXES = (".mp4", ".mkv")
LONGEST_GAP = 3600
"""The most seconds between two frames of a file. A longer step of the clock counts as a jump."""

_TICK = Fraction(1, 1000)
_FLUSH_SECONDS = 1
_FRAGMENT_TICKS = 500
_ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "g": "30"}  # With that tuning, it holds no frame back.
_FORMATS = {".mp4": "mp4", ".mkv": "matroska"}
_MUXER = {
    "mp4": {"movflags": FRAGMENTED_MP4, "frag_duration": str(1000 * _FRAGMENT_TICKS)},
    "matroska": {"cluster_time_limit": str(_FRAGMENT_TICKS)},
}
_TAIL_MUXER = {
    "mp4": {"movflags": f"{FRAGMENTED_MP4}+frag_discont+skip_trailer", "use_editlist": "0"},
    "matroska": {"live": "1"},
}
_ENCODER_BYTES = 4_000_000
_ENCODER_BYTES_PER_PIXEL = 32


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in {' or '.join(SUFFIXES)}.")


def check_new_video(path: Path) -> None:
    check_video_name(path)
    if path.exists():
        raise InputError(f"{path} exists. Choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")


def encoder_bytes(width: int, height: int) -> int:
    """Returns the memory that a writer takes for frames of this size. docs/storage.md has the measurements."""
    return _ENCODER_BYTES + _ENCODER_BYTES_PER_PIXEL * width * height


def _add_stream(muxer: Any, size: tuple[int, int]) -> Any:
    stream = muxer.add_stream("libx264", options=_ENCODER)
    stream.width, stream.height = size
    stream.codec_context.time_base = _TICK
    return stream


def _copy_of(packet: Any) -> Any:
    copy = av.Packet(packet.size)
    copy.update(bytes(packet))
    copy.time_base = packet.time_base
    copy.pts = packet.pts
    copy.dts = packet.dts
    copy.duration = packet.duration
    copy.is_keyframe = packet.is_keyframe
    return copy


def _fitted(pixels: Array, width: int, height: int) -> Array:
    """Puts black bars beside a picture of another shape than the video's. The encoder does any scaling."""
    if abs(pixels.shape[1] * height / pixels.shape[0] - width) <= 2 + width / height:
        return pixels
    return np.asarray(ImageOps.pad(Image.fromarray(pixels), (width, height), Image.Resampling.BILINEAR))


class VideoWriter:
    """Encodes H.264 on the CPU into a new file, in fragments of half a second. Any thread may use it.

    A muxer finishes a fragment only when the next frame comes, which behind a gate may take minutes. So a second muxer
    writes the waiting frames to the end of the file as a *tail*, which the real fragment later overwrites.

    After a DiskError the file is cut back to its last whole fragment, or removed if it has none, and takes no more.
    """

    def __init__(
        self,
        path: Path,
        size: tuple[int, int] | None = None,
        comment: str | None = None,
        store: Store = store_directly,
    ) -> None:
        """`size` is the video's width and height, by default the first frame's. `comment` goes into the header."""
        check_video_name(path)
        self.path = path
        self.size = size
        self._format = _FORMATS[path.suffix.lower()]
        self._comment = comment
        self._store = store
        self._lock = threading.Lock()
        self._pieces = Pieces()
        self._muxer: Any = None
        self._stream: Any = None
        self._waiting: list[Any] = []
        """The packets that the muxer has not yet written."""
        self._end = 0
        """Where the muxer's last whole fragment, or else its header, ends."""
        self._tail_bytes = 0
        self._has_tail = False
        """Whether the tail holds all the waiting packets."""
        self._has_fragment = False
        self._start = 0.0
        self._ticks = -1
        self._step = 1
        self._timer: threading.Timer | None = None
        self._flushed_end = 0
        self._failure: NanoError | None = None
        self._descriptor = -1
        store(0, self._create)

    def _create(self) -> None:
        with disk_errors(f"write {self.path}"):
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            self._identity = os.fstat(self._descriptor)

    @property
    def nbytes(self) -> int:
        """The size of the file, with the frames that are on their way to it."""
        return self._end + sum(packet.size for packet in self._waiting)

    @property
    def is_in_place(self) -> bool:
        """Whether its path still leads to it, and it has not been deleted, moved or mounted over."""
        try:
            return os.path.samestat(self.path.stat(), self._identity)
        except OSError:
            return False

    def write(self, pixels: Array, time: float) -> None:
        """Adds a frame. If `time` goes back or jumps, the frame follows the last at the same pace as before."""
        with self._lock:
            if self._descriptor < 0:
                raise self._failure or NanoError(f"{self.path} has been closed.")
            self._attempt(partial(self._add_frame, pixels, time))
            self._flush_soon()

    def close(self) -> None:
        """Finishes the file. It raises a failure that has not been raised yet."""
        with self._lock:
            if self._descriptor < 0:
                failure = self._failure
                self._failure = None
                if failure:
                    raise failure
                return
            if self._muxer:
                self._attempt(self._finish)
            self._release()

    def _attempt(self, action: Callable[[], None]) -> None:
        """Runs a step of the writing. If that fails, the file is given up."""
        try:
            try:
                action()
            except av.FFmpegError as cause:
                raise NanoError(f"Cannot encode {self.path}: {cause.strerror}.") from None
        except NanoError:
            self._save_waiting()
            self._release()
            raise

    def _save_waiting(self) -> None:
        """Writes the tail again after a failed write has run over it. It may well fit in the room that it had."""
        with suppress(NanoError, av.FFmpegError):
            if self._waiting:
                self._write_tail()

    def _begin(self, pixels: Array, time: float) -> None:
        self._start = time
        width, height = self.size or (pixels.shape[1], pixels.shape[0])
        self.size = (width + width % 2, height + height % 2)
        self._muxer = open_muxer(self._pieces, self._format, _MUXER[self._format])
        if self._comment:
            self._muxer.metadata["comment"] = self._comment
        self._stream = _add_stream(self._muxer, self.size)
        self._muxer.start_encoding()
        self._drain()

    def _advance_clock(self, time: float) -> None:
        ticks = round((time - self._start) / _TICK)
        if self._ticks >= 0:
            if not -_FRAGMENT_TICKS // 10 <= ticks - self._ticks <= LONGEST_GAP / _TICK:
                ticks = self._ticks + self._step
                self._start = time - ticks * _TICK
            self._step = max(ticks - self._ticks, 1)
        self._ticks += self._step

    def _add_frame(self, pixels: Array, time: float) -> None:
        is_first = self._muxer is None
        if is_first:
            self._begin(pixels, time)
        self._advance_clock(time)
        frame = av.VideoFrame.from_ndarray(_fitted(pixels, self._stream.width, self._stream.height), format="rgb24")
        frame.pts = self._ticks
        frame.time_base = _TICK
        self._mux(self._stream.encode(frame))
        if is_first or self._step > _FRAGMENT_TICKS:
            self._write_tail()

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            self._muxer.mux(packet)
            if self._drain():  # That was a fragment of all the packets before this one.
                self._has_fragment = True
                self._waiting = []
            self._waiting.append(packet)
            self._has_tail = False

    def _drain(self) -> bool:
        """Stores what the muxer has written, and returns whether there was anything."""
        pieces = self._pieces.take()
        for offset, data in pieces:
            self._put(offset, data)
        if pieces:
            self._end = max(self._end, *(offset + len(data) for offset, data in pieces))
        return bool(pieces)

    def _put(self, offset: int, data: bytes) -> None:
        self._tail_bytes = 0
        self._store(len(data), partial(write_at, self.path, self._descriptor, offset, data))

    def _write_tail(self) -> None:
        pieces = Pieces()
        with open_muxer(pieces, self._format, _TAIL_MUXER[self._format] | {"avoid_negative_ts": "disabled"}) as muxer:
            stream = _add_stream(muxer, (16, 16))  # Only the header has the size, and this encoder gets no frame.
            muxer.start_encoding()
            pieces.take()  # The file has its header.
            for packet in map(_copy_of, self._waiting):
                packet.stream = stream
                muxer.mux(packet)
        tail = b"".join(data for _, data in pieces.take())
        self._put(self._end, tail)
        self._tail_bytes = len(tail)
        self._has_tail = True
        self._trim()

    def _trim(self) -> None:
        """Cuts off what is left of an earlier tail, or of a write that failed."""
        with disk_errors(f"write {self.path}"):
            os.ftruncate(self._descriptor, self._end + self._tail_bytes)

    def _flush_soon(self) -> None:
        if not self._timer:
            self._timer = threading.Timer(_FLUSH_SECONDS, self._flush)
            self._timer.daemon = True
            self._timer.start()

    def _flush(self) -> None:
        """Makes the frames so far survive a power cut. It waits for the disk without the lock, so no frame waits."""
        try:
            with self._lock, disk_errors(f"write {self.path}"):
                if self._descriptor < 0:
                    return
                is_new = not self._flushed_end
                is_flowing = not is_new and self._end > self._flushed_end  # A tail would then only wear the disk.
                if not self._has_tail and not is_flowing:
                    self._attempt(self._write_tail)
                flushed = (self._ticks, self._has_tail)
                self._flushed_end = self._end
                descriptor = os.dup(self._descriptor)
            with os.fdopen(descriptor, "wb") as file, disk_errors(f"write {self.path}"):
                os.fdatasync(file.fileno())
            if is_new:
                flush_folder(self.path.parent)
        except NanoError as error:
            with self._lock:
                self._failure = error
                self._release()
            return
        with self._lock:
            self._timer = None
            if self._descriptor >= 0 and flushed != (self._ticks, True):
                self._flush_soon()

    def _finish(self) -> None:
        self._mux(self._stream.encode())
        self._muxer.close()
        self._drain()
        self._has_fragment = True
        self._trim()
        with disk_errors(f"write {self.path}"):
            os.fdatasync(self._descriptor)
        flush_folder(self.path.parent)

    def _release(self) -> None:
        if self._descriptor < 0:
            return
        if self._timer:
            self._timer.cancel()
        with suppress(OSError, DiskError):
            if self._has_fragment or self._tail_bytes:
                self._trim()
            elif self.is_in_place:
                self.path.unlink()
        with suppress(OSError):
            os.close(self._descriptor)
        self._descriptor = -1
        if self._muxer:
            with suppress(av.FFmpegError):
                self._muxer.close()
        self._muxer = self._stream = None
        self._waiting = []
