"""Frames from video files."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import av

from nano.arguments import check_number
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


def check_span(start: float | None, end: float | None) -> None:
    """Raises InputError unless `start` and `end` are seconds of a file, in order."""
    if start is not None:
        check_number("start", start, "number of seconds, 0 or more", lambda seconds: seconds >= 0)
    if end is not None:
        check_number("end", end, f"number of seconds above {start or 0:g}", lambda seconds: seconds > (start or 0))


def video_frames(
    address: Address,
    stopping: threading.Event,
    interval: float | None,
    *,
    start: float | None = None,
    end: float | None = None,
    max_side: Callable[[], int | None] = lambda: None,
    on_problem: Callable[[str], None] | None = None,
    claim: Callable[[int, tuple[int, int]], None] | None = None,
) -> Iterator[Frame]:
    """Yields one frame for each `interval` of the file's own clock, or with an interval of 0, every frame.

    Without an interval the file plays in real time, and its frames are live.
    """
    plays_live = interval is None
    started = time.monotonic()
    first_stamp = None
    due = 0.0
    try:
        for number, frame in enumerate(_decode(address)):
            stamp = number / _RAW_STREAM_RATE if frame.frame.time is None else frame.frame.time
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
            yield Frame(displayed_rgb(frame, max_side()), address.name, number, position, live=plays_live)
    except InputError as error:
        raise InputError(f"Cannot read {address.name}: {str(error).rstrip('.')}.") from None
