"""Frames from cameras, video files and photos."""

import itertools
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
from nano_vision.outage import Outage
from nano_vision.ros.camera import ros_frames


def _decode(address: Address, timeout: float | None) -> Generator[Any, None, None]:
    """Errors are InputErrors that hold the reason only, because FFmpeg's own quote the URL with its password."""
    options = {"rtsp_transport": "tcp"} if address.location.startswith("rtsp") else {}
    if address.is_live:  # what is read to learn the format arrives late, so read little
        options |= {"analyzeduration": "200000", "fpsprobesize": "0"}
    heard = time.monotonic()
    try:
        with av.open(
            address.location, format="v4l2" if address.kind == "device" else None, options=options, timeout=timeout
        ) as video:
            if not video.streams.video:
                raise InputError("it holds no video")
            for packet in video.demux():  # of all streams, since sound that goes on would hide that pictures do not
                for frame in packet.decode() if packet.stream is video.streams.video[0] else ():
                    yield frame
                    heard = time.monotonic()
                if timeout and time.monotonic() - heard >= timeout:
                    raise InputError(f"it sent no picture for {timeout:g} s")
    except av.FFmpegError as cause:
        timed_out = timeout and time.monotonic() - heard >= timeout  # which RTSP reports as invalid data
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


def _upright_rgb(frame: Any, label: str) -> Array:
    if isinstance(frame, np.ndarray):
        return frame
    check_size(frame.width, frame.height, label)
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def live_frames(
    address: Address,
    stopping: threading.Event,
    timeout: float,
    interval: float,
    hardware: bool = True,
    lost: Callable[[str], None] = lambda reason: None,
) -> Iterator[Frame]:
    """Goes on for ever. While there is no connection there are no frames, and `lost` is told why."""
    numbers, backoff, due, outage = itertools.count(), Backoff(), 0.0, Outage(address.name, lost)
    if address.kind == "ros":
        yield from ros_frames(address, stopping, timeout, interval, outage)
    while not stopping.is_set():
        try:
            with closing(_connect(address, timeout, hardware, stopping)) as frames:
                for frame in frames:
                    number, now = next(numbers), time.monotonic()
                    outage.end()
                    backoff.reset()
                    if stopping.is_set():
                        return
                    if now >= due:
                        due = now + interval
                        yield Frame(
                            _upright_rgb(frame, "its picture"), address.name, number, time.time(), now, live=True
                        )
            reason = "the stream ended"
        except InputError as error:
            reason = str(error)
        if stopping.is_set():
            return
        outage.begin(reason)
        stopping.wait(backoff.next_pause())


def video_frames(address: Address, stopping: threading.Event, interval: float | None) -> Iterator[Frame]:
    """One frame for each `interval` of the file's own clock, or without one, all of them at the speed of life."""
    started, due, origin = time.monotonic(), 0.0, None
    try:
        for number, frame in enumerate(_decode(address, None)):
            stamp = number / 25 if frame.time is None else frame.time  # a raw stream has no clock
            origin = stamp if origin is None else origin
            position = round(stamp - origin, 6)
            if stopping.wait(started + position - time.monotonic() if interval is None else 0):
                return
            if not interval or position >= due:
                due = round((position / interval + 1e-6) // 1 * interval + interval, 6) if interval else 0
                yield Frame(
                    _upright_rgb(frame, "its picture"),
                    address.name,
                    number,
                    position,
                    time.monotonic(),
                    interval is None,
                )
    except InputError as error:
        raise InputError(f"Cannot read {address.name}: {str(error).rstrip('.')}.") from None


def photo_frames(address: Address, stopping: threading.Event, skip: Callable[[InputError], None]) -> Iterator[Frame]:
    """Each is its own source, dated by its file. One that cannot be read goes to `skip`."""
    for number, path in enumerate(address.photos):
        if stopping.is_set():
            return
        try:
            yield Frame(
                np.asarray(Picture(path).image()),
                str(path),
                number,
                path.stat().st_mtime,
                time.monotonic(),
                folder=address.name,
            )
        except InputError as error:
            skip(error)
