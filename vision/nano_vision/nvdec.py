"""Decodes H.264 and H.265 on a Jetson's video decoder, through gst-launch.

FFmpeg still talks to the camera, so the pipeline never sees its URL. Packets go in and pictures come out in the
GStreamer Data Protocol (GDP), whose timestamps say which packet a picture came from.
"""

import functools
import logging
import math
import struct
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from nano.errors import InputError, TooLarge
from nano.media.video.decoding import DecodedFrame
from nano.media.video.display import fitted_size
from nano_vision import gstreamer
from nano_vision.backlog import POLL_SECONDS, Backlog, Received, backlog_bytes, filling
from nano_vision.capture import MAX_WAIT_SECONDS, Capture, Reconnect
from nano_vision.frame import Frame
from nano_vision.pipelines import i420_frame, unpadded_size

DECODER = "nvv4l2decoder"
_OTHER_ELEMENTS = ("nvvidconv", "h264parse", "h265parse", "gdpdepay")
CODECS = {"h264": ("h264", "avc"), "hevc": ("h265", "hvc1")}
"""Maps FFmpeg's name of a codec to GStreamer's, and to GStreamer's name for its length-prefixed stream format."""
_PIXEL_FORMATS = ("yuv420p", "yuvj420p")

# Version, flags, payload type, payload length, timestamp, duration, two offsets, buffer flags, DTS, checksums.
_HEADER = struct.Struct(">BBBxHIQQQQHQ6x4x")
_BUFFER = 1
_CAPS = 2
_EVENT = 64
_STREAM_START = (_EVENT + (40 << 8 | 14), "GstEventStreamStart, stream-id=(string)camera, flags=(GstStreamFlags)0;")
_SEGMENT = (
    _EVENT + (70 << 8 | 14),
    'GstEventSegment, segment=(GstSegment)"segment, flags=(GstSegmentFlags)0, rate=(double)1, applied-rate=(double)1, '
    "format=(GstFormat)time, base=(guint64)0, offset=(guint64)0, start=(guint64)0, stop=(guint64)18446744073709551615, "
    'time=(guint64)0, position=(guint64)0, duration=(guint64)18446744073709551615;";',
)
_NONE = 2**64 - 1
_NANOSECONDS_A_PACKET = 40_000_000
_LONGEST_EVENT = 65536
_MOST_REORDERED = 16
_MOST_IN_DECODER = 2 * _MOST_REORDERED
_SURFACES = 12
"""An estimate of the pictures that the decoder allocates, at the stream's full size."""


class DecoderFailed(Exception):
    """The hardware cannot decode the stream, which software may still do."""


@functools.cache
def has_decoder() -> bool:
    return gstreamer.has_element(DECODER)


@functools.cache
def missing_elements() -> tuple[str, ...]:
    return tuple(name for name in _OTHER_ELEMENTS if not gstreamer.has_element(name))


def is_usable() -> bool:
    return has_decoder() and not missing_elements()


def _message(kind: int, payload: bytes, timestamp: int = _NONE) -> bytes:
    return _HEADER.pack(1, 0, 0, kind, len(payload), timestamp, _NONE, _NONE, _NONE, 0, _NONE) + payload


def _opening(stream: Any) -> tuple[bytes, bytes]:
    """Returns the messages that start the stream, and the parameter sets that go before its first packet."""
    codec, length_form = CODECS[stream.codec_context.name]
    parameters = bytes(stream.codec_context.extradata or b"")
    caps = f"video/x-{codec},alignment=au,stream-format=byte-stream"
    if parameters.startswith(b"\1"):  # as in MP4 and FLV
        caps = f"video/x-{codec},alignment=au,stream-format={length_form},codec_data=(buffer){parameters.hex()}"
        parameters = b""
    messages = [_STREAM_START, (_CAPS, caps), _SEGMENT]
    return b"".join(_message(kind, text.encode() + b"\0") for kind, text in messages), parameters


def _check_stream(first: DecodedFrame) -> None:
    if missing_elements():
        raise DecoderFailed(f"GStreamer lacks {', '.join(missing_elements())}. Install gstreamer1.0-plugins-bad")
    if first.frame.format.name not in _PIXEL_FORMATS:
        raise DecoderFailed("it is used only for 8-bit 4:2:0 video")


class _Decoder:
    """A running pipeline, with the packets that are in it."""

    def __init__(self, pipeline: gstreamer.Pipeline, picture_bytes: int) -> None:
        self._pipeline = pipeline
        self._picture_bytes = picture_bytes
        self._changed = threading.Condition()
        self._pending: dict[int, Received] = {}
        """The packets that have given no picture yet, by timestamp, in the order in which they went in."""

    def _send(self, item: Received, prefix: bytes, done: threading.Event) -> None:
        timestamp = item.number * _NANOSECONDS_A_PACKET
        with self._changed:
            # The wait is short, since the decoder may have dropped those packets without a word.
            self._changed.wait_for(lambda: len(self._pending) < _MOST_IN_DECODER, POLL_SECONDS)
            self._pending[timestamp] = replace(item, payload=None)
        self._pipeline.write(_message(_BUFFER, prefix + bytes(item.payload), timestamp), done)

    def _packet_of(self, timestamp: int) -> Received | None:
        """Returns the packet that a picture came from, and forgets those that can no longer give one."""
        with self._changed:
            packet = self._pending.pop(timestamp, None)
            earlier = [each for each in self._pending if each < timestamp]
            for each in earlier[:-_MOST_REORDERED]:
                del self._pending[each]
            self._changed.notify()
        return packet

    def feed(self, stream: Any, first_packets: list[Received], packets: Backlog, done: threading.Event) -> tuple[()]:
        """Writes packets to the pipeline until it is done, or raises what ended the camera's stream."""
        opening, parameters = _opening(stream)
        with suppress(EOFError):
            self._pipeline.write(opening, done)
            while first_packets:
                self._send(first_packets.pop(0), parameters, done)
                parameters = b""
            while not done.is_set():
                if item := packets.take():
                    self._send(item, b"", done)
        done.wait()  # If the pipeline has ended, its reader says why.
        return ()

    def pictures(self, done: threading.Event) -> Iterator[Received]:
        try:
            while True:
                _, _, _, kind, length, timestamp, *_ = _HEADER.unpack(self._pipeline.read(_HEADER.size, done, math.inf))
                if length > self._picture_bytes + _LONGEST_EVENT or (kind == _BUFFER and length != self._picture_bytes):
                    raise DecoderFailed("its pictures have an unexpected size")
                payload = self._pipeline.read(length, done, math.inf)
                if kind == _BUFFER and (packet := self._packet_of(timestamp)):
                    delay = packet.allowance + min(packet.waited(), MAX_WAIT_SECONDS)
                    yield Received(payload, length, packet.number, packet.captured, allowance=delay)
        except EOFError:
            return
        except InputError as error:
            raise DecoderFailed(str(error)) from None


def _scaled_like(first: DecodedFrame, planes: bytearray, width: int) -> DecodedFrame:
    """Returns a picture from the pipeline with the shape, turn and colours that FFmpeg found in the first one."""
    frame = i420_frame(planes, width)
    frame.colorspace = first.frame.colorspace
    frame.color_range = first.frame.color_range
    stretch = Fraction(first.frame.width * frame.height, first.frame.height * frame.width)
    return replace(first, frame=frame, pixel_aspect=first.pixel_aspect * stretch)


def hardware_frames(
    capture: Capture, stream: Any, packets: Backlog, first: DecodedFrame, first_packets: list[Received]
) -> Generator[Frame, None, None]:
    """Yields frames until the connection ends, or raises DecoderFailed.

    `first` is a picture that FFmpeg decoded from `first_packets`, since a camera need not announce its size.
    """
    _check_stream(first)
    max_side = capture.consumer.max_side()
    width, height = unpadded_size(*fitted_size(first.frame.width, first.frame.height, max_side))
    size = width * height * 3 // 2
    surfaces = _SURFACES * first.frame.width * first.frame.height * 3 // 2
    queues = backlog_bytes(0) + backlog_bytes(size)
    try:
        capture.claim(first.frame.width, first.frame.height, gstreamer.PROCESS_BYTES + surfaces + queues)
    except TooLarge:
        raise DecoderFailed("the memory plan has no room for its buffers") from None
    parser = f"{CODECS[stream.codec_context.name][0]}parse"
    caps = f"video/x-raw,format=I420,width={width},height={height}"
    words = f"fdsrc fd=0 ! gdpdepay ! {parser} ! {DECODER} ! nvvidconv ! {caps} ! gdppay".split()
    pictures = Backlog(capture.count_skip)
    with gstreamer.launch(words, in_real_time=False) as pipeline:
        decoder = _Decoder(pipeline, size)
        feed = functools.partial(decoder.feed, stream, first_packets, packets)
        with filling(pictures, feed), filling(pictures, decoder.pictures):
            last_picture = time.monotonic()
            while not capture.stopping.is_set():
                item = pictures.take()
                if item and capture.wants(item):
                    capture.say_once(logging.INFO, f"Decoding in hardware, with {DECODER}.")
                    yield capture.frame(_scaled_like(first, item.payload, width), item.number, item.captured)
                    last_picture = time.monotonic()
                    if capture.consumer.max_side() != max_side:
                        raise Reconnect
                # If it is the camera that has stopped, its own timeout comes first.
                elif time.monotonic() - max(last_picture, capture.due) > capture.timeout + MAX_WAIT_SECONDS:
                    raise DecoderFailed(f"it gave no fresh picture for {capture.timeout:g} s")
