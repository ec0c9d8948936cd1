"""Frames from video files."""

import math
import threading
import time
from collections.abc import Iterator
from typing import Any

import av

from nano.errors import InputError
from nano_vision.address import Address
from nano_vision.decoding import decode_packet, open_video
from nano_vision.display import displayed_rgb
from nano_vision.frame import Frame

_RAW_STREAM_RATE = 25
"""The frames a second that are assumed for a file without timestamps."""


def _decode(address: Address) -> Iterator[Any]:
    try:
        with open_video(address.location) as (video, stream):
            for packet in video.demux(stream):
                yield from decode_packet(packet)
    except av.FFmpegError as cause:
        raise InputError(cause.strerror) from None


def video_frames(address: Address, stopping: threading.Event, interval: float | None) -> Iterator[Frame]:
    """Yields one frame for each `interval` of the file's own clock, or with an interval of 0, every frame.

    Without an interval the file plays in real time, and its frames are live.
    """
    plays_live = interval is None
    started = time.monotonic()
    first_stamp = None
    due = 0.0
    try:
        for number, frame in enumerate(_decode(address)):
            stamp = number / _RAW_STREAM_RATE if frame.time is None else frame.time
            if first_stamp is None:
                first_stamp = stamp
            position = round(stamp - first_stamp, 6)
            pause = started + position - time.monotonic() if plays_live else 0
            if stopping.wait(pause):
                return
            if interval:
                if position < due:
                    continue
                intervals_passed = math.floor(position / interval + 1e-6)
                due = round((intervals_passed + 1) * interval, 6)
            yield Frame(displayed_rgb(frame), address.name, number, position, live=plays_live)
    except InputError as error:
        raise InputError(f"Cannot read {address.name}: {str(error).rstrip('.')}.") from None
