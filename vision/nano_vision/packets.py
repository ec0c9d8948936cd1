"""Reads a camera's packets from FFmpeg, each with the time at which it was captured."""

import errno
import logging
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import av

from nano.errors import InputError
from nano.media.video.decoding import is_end
from nano_vision.backlog import Backlog, Received
from nano_vision.capture import MAX_WAIT_SECONDS, Capture, Reconnect
from nano_vision.stream_clock import LONGEST_BURST_SECONDS, StreamClock

_FORMATS_WITH_A_CLOCK = ("rtsp", "mpegts", "flv", "matroska", "mp4")
"""FFmpeg makes up the timestamps of MJPEG and of raw streams. A playlist is late by however it is polled."""
_CATCH_UP_SECONDS = 2.0
_SLOW_CLOCK = (
    "Its timestamps fall behind although the network is not full, so its clock is taken to be slow. "
    "If it is an encoder that cannot keep up, its frames are older than they say."
)


def _stamp(packet: Any) -> float | None:
    ticks = packet.pts if packet.dts is None else packet.dts
    return None if ticks is None else float(ticks * packet.time_base)


def _copy(packet: Any) -> Any:
    """Copies a device's packet, which lies in a buffer of the driver that goes away when the device is closed."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.stream = packet.stream
    return copy


def _has_format(video: Any, *names: str) -> bool:
    return not set(names).isdisjoint(video.format.name.split(","))


def _is_recording(video: Any) -> bool:
    """Returns whether it is a whole file. A live MP4 states a duration too, which is that of its first fragment."""
    if _has_format(video, "mp4"):
        return bool(video.duration) and (video.size or 0) > 0
    return bool(video.duration) and not _has_format(video, "rtsp")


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
        is_late = time.monotonic() - heard >= capture.timeout  # RTSP reports a timeout as invalid data.
        timed_out = is_late or isinstance(cause, av.error.ExitError)
        failure = capture.silence() if timed_out else InputError(cause.strerror)
    finally:
        packet = None  # An error's traceback would keep it beyond the close of its device.
    raise failure


def _played(packets: Iterator[Any], longest_wait: float, done: threading.Event) -> Iterator[Any]:
    """Yields a file's packets by its own clock, since a web server sends them as fast as it can."""
    origin = None
    for packet in packets:
        if (stamp := _stamp(packet)) is not None:
            origin = time.monotonic() - stamp if origin is None else origin
            done.wait(min(origin + stamp - time.monotonic(), longest_wait))
        yield packet


class _Timer:
    """Times the packets of one connection."""

    def __init__(self, capture: Capture, video: Any, backlog: Backlog) -> None:
        self._capture = capture
        self._backlog = backlog
        has_clock = _has_format(video, *_FORMATS_WITH_A_CLOCK) and not _is_recording(video)
        self._clock = StreamClock() if has_clock else None
        self._is_playlist = _has_format(video, "hls", "dash")
        self._late_since: float | None = None

    @property
    def has_slow_clock(self) -> bool:
        return bool(self._clock and self._clock.is_slow)

    def time(self, packet: Any) -> tuple[float, float]:
        """Returns when a packet that has just come was captured, and its allowance. It may raise Reconnect."""
        arrival = time.monotonic()
        if self._is_playlist:
            return arrival, LONGEST_BURST_SECONDS
        if not self._clock:
            self._backlog.note_arrival()
            return arrival, 0
        captured = self._clock.captured(_stamp(packet), arrival, packet.size)
        if self._clock.is_slow:
            self._capture.say_once(logging.WARNING, _SLOW_CLOCK)
        if arrival - captured <= MAX_WAIT_SECONDS + self._clock.allowance:
            self._late_since = None
        elif self._late_since is None:
            self._late_since = arrival
        elif arrival - self._late_since > _CATCH_UP_SECONDS:
            self._capture.report_behind()
            raise Reconnect  # Packets queue in the camera, and only a new connection skips them.
        return captured, self._clock.allowance


def read_packets(
    capture: Capture, video: Any, stream: Any, backlog: Backlog, done: threading.Event
) -> Generator[Received, None, None]:
    """Yields the packets that are needed for the frames that are due, as soon as each arrives."""
    timer = _Timer(capture, video, backlog)
    from_device = is_device(video)
    intra_only = is_intra_only(stream)
    listener = capture.consumer.tap(stream)
    packets = _demux(capture, video, stream, done)
    with closing(packets):
        for packet in _played(packets, capture.timeout, done) if _is_recording(video) else packets:
            captured, allowance = timer.time(packet)
            if listener:
                listener(packet, captured, timer.has_slow_clock)
            number = next(capture.numbers)
            if not intra_only or captured >= capture.due:
                packet = _copy(packet) if from_device else packet
                yield Received(packet, packet.size, number, captured, intra_only or packet.is_keyframe, allowance)
            del packet
