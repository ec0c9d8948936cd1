"""Writes packets to an MP4 as they are."""

import os
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av

from nano.files import disk_errors
from nano_vision.muxing import Pieces, Store, open_muxer, write_at

TICK = Fraction(1, 90_000)
DEFAULT_DURATION = round(0.1 / TICK)
"""How long a picture is shown if there is no other to go by."""


class Mp4File:
    """A new file with one video stream, which is described like `template`. Times are in ticks."""

    def __init__(self, path: Path, template: Any, options: dict[str, str], store: Store, tag: str = "") -> None:
        self.nbytes = 0
        self._path = path
        self._store = store
        self._pieces = Pieces()
        self._muxer = open_muxer(self._pieces, "mp4", options | {"video_track_timescale": str(TICK.denominator)})
        self._stream = self._muxer.add_stream_from_template(template, opaque=True)
        if template.sample_aspect_ratio:  # The container's value overrides the codec's.
            self._stream.codec_context.sample_aspect_ratio = template.sample_aspect_ratio
        if tag:
            self._stream.codec_context.codec_tag = tag
        self._muxer.start_encoding()
        self._descriptor = -1
        store(0, self._create)

    def _create(self) -> None:
        with disk_errors(f"write {self._path}"):
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)

    def write(self, data: bytes, pts: int, dts: int, duration: int, is_keyframe: bool) -> None:
        packet = av.Packet(len(data))
        packet.update(data)
        packet.stream = self._stream
        packet.time_base = TICK
        packet.pts = pts
        packet.dts = dts
        packet.duration = duration
        packet.is_keyframe = is_keyframe
        self._muxer.mux(packet)
        self._drain()

    def _drain(self) -> None:
        for offset, data in self._pieces.take():
            self._store(len(data), partial(write_at, self._path, self._descriptor, offset, data))
            self.nbytes = max(self.nbytes, offset + len(data))

    def flush(self) -> None:
        """Makes what has been written survive a power cut."""
        with disk_errors(f"write {self._path}"):
            os.fdatasync(self._descriptor)

    def finish(self) -> None:
        """Writes the rest of the file."""
        self._muxer.close()
        self._drain()
        self.flush()

    def close(self) -> None:
        """Lets go of the file, whether or not it is finished."""
        with suppress(av.FFmpegError):
            self._muxer.close()
        with suppress(OSError):
            os.close(self._descriptor)
