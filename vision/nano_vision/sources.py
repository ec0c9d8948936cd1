"""Frames from cameras, video files and photos."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import av
import numpy as np

from nano.arrays import Array
from nano.backoff import Backoff
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.media.pixels import check_size
from nano_vision import gstreamer, jetson
from nano_vision.address import Address
from nano_vision.frame import Frame
from nano_vision.outage import Outage, OutageListener
from nano_vision.ros.camera import ros_frames

_RAW_STREAM_RATE = 25
"""The frames a second that are assumed for a file without timestamps."""


def _decode(address: Address, timeout: float | None) -> Generator[Any, None, None]:
    """Yields PyAV's frames. Its errors give only the reason, because FFmpeg's own quote the URL with its password."""
    options = {"rtsp_transport": "tcp"} if address.location.startswith("rtsp") else {}
    if address.is_live:  # The frames that are read to learn the format arrive late, so read few.
        options |= {"analyzeduration": "200000", "fpsprobesize": "0"}
    last_picture = time.monotonic()
    container_format = "v4l2" if address.kind == "device" else None
    try:
        with av.open(address.location, format=container_format, options=options, timeout=timeout) as video:
            if not video.streams.video:
                raise InputError("it holds no video")
            # All streams are read, so that the timeout is checked while sound goes on and pictures do not.
            for packet in video.demux():
                if packet.stream is video.streams.video[0]:
                    for frame in packet.decode():
                        yield frame
                        last_picture = time.monotonic()
                if timeout and time.monotonic() - last_picture >= timeout:
                    raise InputError(f"it sent no picture for {timeout:g} s")
    except av.FFmpegError as cause:
        timed_out = timeout and time.monotonic() - last_picture >= timeout  # RTSP reports it as invalid data.
        raise InputError(f"it was silent for {timeout:g} s" if timed_out else cause.strerror) from None


def _connect(address: Address, timeout: float, hardware: bool, stopping: threading.Event) -> Generator[Any, None, None]:
    utils = jetson.find_jetson_utils() if hardware else None
    if utils and address.kind == "csi":
        return jetson.capture(utils, address.name, timeout)
    if utils and address.kind == "stream" and jetson.decodes(utils, address.location):
        return jetson.capture(utils, address.location, timeout)
    if address.kind in ("csi", "gstreamer"):
        return gstreamer.decode(address.location, timeout, stopping)
    return _decode(address, timeout)


def _upright_rgb(frame: Any) -> Array:
    if isinstance(frame, np.ndarray):
        return frame
    check_size(frame.width, frame.height, "its picture")
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def live_frames(
    address: Address,
    stopping: threading.Event,
    timeout: float,
    interval: float,
    hardware: bool = True,
    lost: OutageListener | None = None,
) -> Iterator[Frame]:
    """Yields a camera's frames, and reconnects for ever. While it is away, `lost` is told why."""
    numbers = itertools.count()
    backoff = Backoff()
    outage = Outage(address.name, lost)
    due = 0.0
    if address.kind == "ros":
        yield from ros_frames(address, stopping, timeout, interval, outage)
    while not stopping.is_set():
        try:
            with closing(_connect(address, timeout, hardware, stopping)) as frames:
                for frame in frames:
                    number = next(numbers)
                    now = time.monotonic()
                    outage.end()
                    backoff.reset()
                    if stopping.is_set():
                        return
                    if now >= due:
                        due = now + interval
                        yield Frame(_upright_rgb(frame), address.name, number, time.time(), now, live=True)
            reason = "the stream ended"
        except InputError as error:
            reason = str(error)
        if stopping.is_set():
            return
        outage.begin(reason)
        stopping.wait(backoff.next_pause())


def video_frames(address: Address, stopping: threading.Event, interval: float | None) -> Iterator[Frame]:
    """Yields one frame for each `interval` of the file's own clock, or with an interval of 0, every frame.

    Without an interval the file plays in real time, and its frames are live.
    """
    plays_live = interval is None
    started = time.monotonic()
    first_stamp = None
    due = 0.0
    try:
        for number, frame in enumerate(_decode(address, None)):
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
            yield Frame(_upright_rgb(frame), address.name, number, position, live=plays_live)
    except InputError as error:
        raise InputError(f"Cannot read {address.name}: {str(error).rstrip('.')}.") from None


def photo_frames(address: Address, stopping: threading.Event, skip: Callable[[InputError], None]) -> Iterator[Frame]:
    """Yields each photo as its own source, dated by its file. The error of one that cannot be read goes to `skip`."""
    for number, path in enumerate(address.photos):
        if stopping.is_set():
            return
        try:
            pixels = np.asarray(Picture(path).image())
            yield Frame(pixels, str(path), number, path.stat().st_mtime, folder=address.name)
        except InputError as error:
            skip(error)
