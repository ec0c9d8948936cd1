"""Frames from live cameras. This module chooses how to connect, and connects again for ever."""

import errno
import logging
import shlex
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

import av

from nano.backoff import LONGEST_PAUSE, Backoff
from nano.errors import InputError, TooLarge
from nano.media.video.decoding import open_video
from nano_vision import jetson, nvdec, urls, v4l2
from nano_vision.address import Address
from nano_vision.camera_options import CameraOptions
from nano_vision.capture import Capture, Consumer, Reconnect
from nano_vision.frame import Frame
from nano_vision.live_decoding import SnapshotTaken, decode_connection
from nano_vision.outage import OutageListener
from nano_vision.pipelines import csi_pipeline, pipeline_frames
from nano_vision.ros.camera import ros_frames

SNAPSHOT_SECONDS = 1.0
"""The time between snapshots when there is no interval."""

# The frames that are read to learn the format arrive late, so few are read.
_LIVE_OPTIONS = {"analyzeduration": "200000", "fpsprobesize": "0"}
# A % in a picture's URL is no pattern, and a playlist starts at its newest part.
_HTTP_OPTIONS = {"pattern_type": "none", "live_start_index": "-1"}
_UDP_BUFFER = {"buffer_size": "2000000"}
_NOBODY_THERE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)


class _LoginRefused(InputError):
    """The camera did not accept the user and password."""


class _Unreachable(InputError):
    """Nothing answers at the camera's address, or it has no such stream."""


def _reason(cause: av.FFmpegError, transport: str) -> InputError:
    """Returns an error that gives only the reason, because FFmpeg's own quote the URL with its password."""
    if isinstance(cause, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return _LoginRefused(f"{cause.strerror}. Check the user and password")
    if cause.errno == errno.EPROTONOSUPPORT:
        offered = "neither TCP nor UDP" if transport == "auto" else f"no {transport.upper()}. Set the transport to auto"
        return InputError(f"it offers {offered}")
    if isinstance(cause, av.HTTPNotFoundError) or cause.errno in _NOBODY_THERE:
        return _Unreachable(cause.strerror)
    return InputError(cause.strerror)


class _Connector:
    """Opens a camera. Until that has worked, it tries each meaning of the password, and UDP as well as TCP."""

    def __init__(self, address: Address, capture: Capture, options: CameraOptions, use_jetson_utils: bool) -> None:
        self._address = address
        self._capture = capture
        self._options = options
        self._utils = jetson.find_jetson_utils() if use_jetson_utils else None
        self._locations = [address.location, *address.other_locations]
        self._logins_tried = 0
        self._is_rtsp = address.location.startswith("rtsp")
        self._may_try_udp = address.location.startswith("rtsp:") and options.transport == "auto"
        self._transport = options.transport
        self._udp_has_worked = False
        self._uses_utils = False

    def frames(self) -> Generator[Frame, None, None]:
        """Yields the frames of one connection."""
        address = self._address
        max_side = self._capture.consumer.max_side()
        self._uses_utils = self._suits_jetson_utils()
        if self._uses_utils:
            uri = address.name if address.kind == "csi" else urls.for_gstreamer(self._locations[0])
            return jetson.jetson_frames(self._capture, self._utils, uri, self._options)
        if address.kind == "csi":
            return pipeline_frames(self._capture, csi_pipeline(address.location, self._options, max_side), max_side)
        if address.kind == "gstreamer":
            return pipeline_frames(self._capture, shlex.split(address.location), max_side)
        return self._ffmpeg_frames()

    def _suits_jetson_utils(self) -> bool:
        """It reads a stream only where nvv4l2decoder cannot be used, since it cannot shrink or choose a transport."""
        if not self._utils or self._address.kind == "csi":
            return bool(self._utils)
        is_wanted = self._options.hardware_decoding and self._options.transport == "auto"
        return is_wanted and jetson.decodes(self._utils, self._address.location) and not nvdec.is_usable()

    def _ffmpeg_options(self) -> dict[str, str]:
        if self._address.kind == "device":
            return _LIVE_OPTIONS | v4l2.ffmpeg_options(self._address.location, self._options)
        if not self._is_rtsp:
            return _LIVE_OPTIONS | _HTTP_OPTIONS
        transport = {"rtsp_flags": "prefer_tcp"} if self._transport == "auto" else {"rtsp_transport": self._transport}
        return _LIVE_OPTIONS | _UDP_BUFFER | transport

    def _ffmpeg_frames(self) -> Generator[Frame, None, None]:
        capture = self._capture
        format = "v4l2" if self._address.kind == "device" else None
        options = self._ffmpeg_options()
        with ExitStack() as stack:
            started = time.monotonic()
            try:
                with av.logging.Capture():  # FFmpeg's log quotes the URL, if the program has turned it on.
                    video, stream = stack.enter_context(
                        open_video(self._locations[0], format, options, capture.timeout)
                    )
            except av.FFmpegError as cause:
                is_late = time.monotonic() - started >= capture.timeout  # RTSP reports a timeout as invalid data.
                timed_out = is_late or isinstance(cause, av.error.ExitError)
                raise capture.silence() if timed_out else _reason(cause, self._options.transport) from None
            yield from decode_connection(capture, video, stream, self._options.hardware_decoding)

    def worked(self) -> None:
        """Keeps to the way of connecting that has given a frame. It may raise Reconnect."""
        if self._transport != self._options.transport:
            if not self._udp_has_worked:  # TCP may have failed only because the camera was still starting.
                self._udp_has_worked = True
                self._transport = "auto"
                raise Reconnect
            self._capture.say_once(logging.INFO, "Reading over UDP, since TCP gave no picture.")
        self._may_try_udp = False
        self._logins_tried = 0

    def failed(self, error: InputError) -> bool:
        """Moves on to the next way of connecting, after one that gave no frame. Returns whether to report the error."""
        if isinstance(error, _LoginRefused) or self._uses_utils:  # jetson-utils does not say why it fails.
            self._locations.append(self._locations.pop(0))
            self._logins_tried += 1
            return self._logins_tried >= len(self._locations)
        if not self._may_try_udp:
            return True
        # FFmpeg goes on to UDP only if the camera refuses TCP with the status 461. Some fail in other ways.
        was_udp = self._transport == "udp"
        self._transport = "auto" if was_udp or isinstance(error, _Unreachable) else "udp"
        if self._udp_has_worked:  # The second try of TCP is expected to fail.
            return self._transport != "udp"
        return not was_udp


def live_frames(
    address: Address,
    stopping: threading.Event,
    timeout: float,
    interval: float,
    hardware: bool = True,
    lost: OutageListener | None = None,
    options: CameraOptions | None = None,
    consumer: Consumer | None = None,
) -> Iterator[Frame]:
    """Yields a camera's frames, and reconnects for ever. While it is away or cannot keep up, `lost` is told why.

    `hardware` says whether jetson-utils may be used.
    """
    capture = Capture(address.name, stopping, timeout, interval, lost, consumer or Consumer())
    if address.kind == "ros":
        yield from ros_frames(capture, address.location)
        return
    connector = _Connector(address, capture, options or CameraOptions(), hardware)
    backoff = Backoff()
    while not stopping.is_set():
        started = time.monotonic()
        gave_frames = False
        try:
            with closing(connector.frames()) as frames:
                for frame in frames:
                    gave_frames = True
                    backoff.reset()
                    yield frame
                    connector.worked()
            return
        except SnapshotTaken:
            capture.due = 0.0
            pause = started + (interval or SNAPSHOT_SECONDS) - time.monotonic()
        except Reconnect:
            pause = backoff.next_pause()
        except TooLarge as error:
            capture.outage.begin(str(error))
            pause = LONGEST_PAUSE
        except InputError as error:
            if not stopping.is_set() and (gave_frames or connector.failed(error)):
                capture.outage.begin(str(error))
            pause = backoff.next_pause()
        stopping.wait(pause)
