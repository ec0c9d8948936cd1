"""Reads a camera's packets from FFmpeg, and works out when each was captured."""

import errno
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any

import av

from nano.errors import InputError
from nano_vision.backlog import Backlog, Received
from nano_vision.capture import MAX_WAIT_SECONDS, Capture, Reconnect
from nano_vision.decoding import is_end

_FORMATS_WITH_A_CLOCK = ("rtsp", "mpegts", "flv")
"""FFmpeg makes up the timestamps of MJPEG, and a playlist's pictures come in bursts."""
_DRIFT = 0.02
"""How much slower than ours a camera's clock may run."""
_CATCH_UP_SECONDS = 2.0


class StreamClock:
    """Turns a stream's timestamps into times of capture, by taking its fastest packet to have had no delay."""

    def __init__(self) -> None:
        self._offset = 0.0
        self._last: tuple[float, float] | None = None

    def captured(self, stamp: float | None, arrival: float) -> float:
        if stamp is None:
            return arrival
        offset = arrival - stamp
        if self._last:
            last_stamp, last_arrival = self._last
            if stamp != last_stamp and stamp > last_stamp - 1:  # Otherwise the clock has stopped or started again.
                offset = min(offset, self._offset + _DRIFT * (arrival - last_arrival))
        self._offset = offset
        self._last = (stamp, arrival)
        return stamp + offset


def _stamp(packet: Any) -> float | None:
    ticks = packet.pts if packet.dts is None else packet.dts
    return None if ticks is None else float(ticks * packet.time_base)


def _copy(packet: Any) -> Any:
    """Copies a device's packet, which lies in a buffer of the driver that goes away when the device is closed."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.stream = packet.stream
    return copy


def is_device(video: Any) -> bool:
    return "v4l2" in video.format.name


def is_picture_file(video: Any) -> bool:
    return video.format.name in ("image2", "gif") or video.format.name.endswith("_pipe")


def is_intra_only(stream: Any) -> bool:
    """Returns whether each picture is coded by itself, as in MJPEG, so that any may be left out."""
    return bool(stream.codec_context.codec.intra_only)


def _packets(video: Any) -> Iterator[Any]:
    """Yields the packets of all streams, and None for each line of MJPEG that lies outside its parts."""
    while True:
        try:
            yield from video.demux()
            return
        except av.InvalidDataError:
            if video.format.name != "mpjpeg":
                raise
        yield None  # A part was not as long as its header said. FFmpeg finds the next if it is asked again.


def _demux(capture: Capture, video: Any, stream: Any, done: threading.Event) -> Generator[Any, None, None]:
    """Yields the stream's packets. Errors give only the reason, since FFmpeg's own quote the URL and password."""
    heard = time.monotonic()
    try:
        with av.logging.Capture() as ffmpeg_log:  # It quotes URLs too, if the program has turned it on.
            # All streams are read, so that the timeout is checked while sound goes on and pictures do not.
            for packet in _packets(video):
                ffmpeg_log.clear()
                if done.is_set() or (packet is not None and is_end(packet)):
                    return
                if packet is not None and packet.stream is stream and packet.size:
                    yield packet
                    heard = time.monotonic()
                elif time.monotonic() - heard >= capture.timeout:
                    raise InputError(f"it sent no picture for {capture.timeout:g} s")
        return
    except av.FFmpegError as cause:
        if cause.errno == errno.EIO and is_picture_file(video):  # That is how a body of unstated length ends.
            return
        timed_out = time.monotonic() - heard >= capture.timeout  # RTSP reports it as invalid data.
        failure = capture.silence() if timed_out else InputError(cause.strerror)
    finally:
        packet = None  # An error's traceback would keep it beyond the close of its device.
    raise failure


def read_packets(
    capture: Capture, video: Any, stream: Any, backlog: Backlog, done: threading.Event
) -> Generator[Received, None, None]:
    """Yields the packets that are needed for the frames that are due, as soon as each arrives."""
    clock = StreamClock() if video.format.name in _FORMATS_WITH_A_CLOCK else None
    from_device = is_device(video)
    intra_only = is_intra_only(stream)
    is_recording = bool(video.duration) and video.format.name != "rtsp"
    origin = None
    late_since = None
    for packet in _demux(capture, video, stream, done):
        if is_recording and (stamp := _stamp(packet)) is not None:  # A web server sends it as fast as it can.
            origin = time.monotonic() - stamp if origin is None else origin
            done.wait(min(origin + stamp - time.monotonic(), capture.timeout))
        arrival = time.monotonic()
        captured = clock.captured(_stamp(packet), arrival) if clock else arrival
        if arrival - captured <= MAX_WAIT_SECONDS:
            late_since = None
        elif late_since is None:
            late_since = arrival
        elif (
            arrival - late_since > _CATCH_UP_SECONDS
        ):  # They queue in the camera, and only a new connection skips them.
            capture.report_behind()
            raise Reconnect
        if intra_only and not clock:
            backlog.note_arrival()
        number = next(capture.numbers)
        if not intra_only or captured >= capture.due:
            packet = _copy(packet) if from_device else packet
            yield Received(packet, packet.size, number, captured, intra_only or packet.is_keyframe)
        del packet
