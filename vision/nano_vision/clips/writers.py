"""Writes the partial file of a recording, which is a fragmented MP4. Packets are copied, and pictures encoded."""

import heapq
import io
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

import av

from nano.device.shares import MemoryClaim, borrow_memory
from nano_vision.clips.mp4_file import DEFAULT_DURATION, TICK, Mp4File
from nano_vision.clips.pictures import decompress
from nano_vision.clips.sample import JPEG, RGB, Sample
from nano_vision.muxing import FRAGMENTED_MP4, Store
from nano_vision.video_writer import VideoWriter, encoder_bytes

_MUXER = {"movflags": FRAGMENTED_MP4, "frag_duration": "500000", "frag_size": "1000000"}
_FLUSH_SECONDS = 2.0
_MOST_REORDERED = 5
"""How many pictures may be decoded before one that is shown earlier."""
_PROBE_BYTES = 15_000_000
"""FFmpeg decodes a keyframe to learn its size."""


class Writer(Protocol):
    @property
    def nbytes(self) -> int:
        """The size of the file so far."""

    def write(self, sample: Sample) -> bool:
        """Adds a sample, and returns False if it had to be left out."""

    def close(self) -> None:
        """Writes what is left, and lets go of the file even if that fails."""


def open_writer(path: Path, first: Sample, store: Store) -> Writer:
    return _PictureWriter(path, store) if first.coding in (JPEG, RGB) else _PacketWriter(path, first, store)


class _PacketWriter:
    """Copies H.264 or H.265. It makes up the times of decoding, which RTSP and Matroska do not have."""

    def __init__(self, path: Path, first: Sample, store: Store) -> None:
        with ExitStack() as stack:
            template = first.coding.template
            if template is None:
                with borrow_memory("A clip's first picture", _PROBE_BYTES):
                    video = stack.enter_context(av.open(io.BytesIO(first.payload), "r", first.coding.codec))
                template = video.streams.video[0]
            self._file = Mp4File(path, template, _MUXER, store)
        self._origin = first.pts
        self._delay = _MOST_REORDERED if first.coding.has_b_frames else 0
        self._unused_times = list(range(self._delay))
        """A heap of times of presentation. Each packet is decoded at the earliest that no other has taken."""
        self._last_dts = -1
        self._next_flush = time.monotonic() + _FLUSH_SECONDS

    @property
    def nbytes(self) -> int:
        return self._file.nbytes

    def write(self, sample: Sample) -> bool:
        if sample.pts < self._origin:  # In an open GOP, it refers to pictures from before the first keyframe.
            return False
        pts = max(round((sample.pts - self._origin) / TICK) + self._delay, self._last_dts + 1)
        dts = max(heapq.heappushpop(self._unused_times, pts), self._last_dts + 1)
        duration = dts - self._last_dts if dts > self._delay else DEFAULT_DURATION
        self._last_dts = dts
        self._file.write(sample.payload, pts, dts, duration, sample.is_keyframe)
        if time.monotonic() >= self._next_flush:
            self._file.flush()
            self._next_flush = time.monotonic() + _FLUSH_SECONDS
        return True

    def close(self) -> None:
        try:
            self._file.finish()
        finally:
            self._file.close()


class _PictureWriter:
    """Encodes pictures as H.264, on the CPU."""

    def __init__(self, path: Path, store: Store) -> None:
        self._memory = MemoryClaim("The encoder of a clip")
        self._video = VideoWriter(path, store=store)

    @property
    def nbytes(self) -> int:
        return self._video.nbytes

    def write(self, sample: Sample) -> bool:
        pixels = decompress(sample.payload) if sample.coding == JPEG else sample.payload
        if pixels is None:
            return False
        if not self._memory.size:
            self._memory.resize(encoder_bytes(pixels.shape[1], pixels.shape[0]))
        self._video.write(pixels, sample.pts)
        return True

    def close(self) -> None:
        try:
            self._video.close()
        finally:
            self._memory.release()
