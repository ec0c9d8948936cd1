"""Frames from live cameras."""

import itertools
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import av

from nano.backoff import Backoff
from nano.errors import InputError
from nano_vision import gstreamer, jetson
from nano_vision.address import Address
from nano_vision.decoding import decode_packet, open_video
from nano_vision.display import displayed_rgb
from nano_vision.frame import Frame
from nano_vision.outage import Outage, OutageListener
from nano_vision.ros.camera import ros_frames


def _decode(address: Address, timeout: float | None) -> Generator[Any, None, None]:
    """Yields PyAV's frames. Its errors give only the reason, because FFmpeg's own quote the URL with its password."""
    options = {"rtsp_transport": "tcp"} if address.location.startswith("rtsp") else {}
    if address.is_live:  # The frames that are read to learn the format arrive late, so read few.
        options |= {"analyzeduration": "200000", "fpsprobesize": "0"}
    last_picture = time.monotonic()
    container_format = "v4l2" if address.kind == "device" else None
    try:
        with open_video(address.location, container_format, options, timeout) as (video, stream):
            # All streams are read, so that the timeout is checked while sound goes on and pictures do not.
            for packet in video.demux():
                if packet.stream is stream:
                    for frame in decode_packet(packet):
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
                        yield Frame(displayed_rgb(frame), address.name, number, time.time(), now, live=True)
            reason = "the stream ended"
        except InputError as error:
            reason = str(error)
        if stopping.is_set():
            return
        outage.begin(reason)
        stopping.wait(backoff.next_pause())
