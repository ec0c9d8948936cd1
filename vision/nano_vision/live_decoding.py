"""Decodes the packets of one connection to a camera, in hardware where that works."""

import functools
import logging
import time
from collections.abc import Generator
from typing import Any

from nano.errors import InputError
from nano.media.video.decoding import Damage, DecodedFrame, decode_packet, decoder_bytes
from nano.media.video.display import conversion_bytes
from nano_vision import nvdec, v4l2
from nano_vision.backlog import Backlog, Received, StreamEnded, backlog_bytes, filling
from nano_vision.capture import DAMAGED, Capture, Reconnect
from nano_vision.frame import Frame
from nano_vision.packets import is_device, is_intra_only, is_picture_file, read_packets

_MOST_HELD_BACK = 64
_MOST_HALVINGS = 3
_GRACE_SECONDS = 1
"""The reader knows better why no picture comes, so its timeout goes first."""


class SnapshotTaken(Exception):
    """The URL gave one still picture, and is to be asked again for the next."""


def _halvings(side: int, max_side: int | None) -> int:
    """Returns how often a JPEG's size can be halved, which its decoder does for free, and still be large enough."""
    return max((count for count in range(_MOST_HALVINGS + 1) if max_side and side >> count >= max_side), default=0)


class _SoftwareDecoder:
    """FFmpeg's decoder, which takes packets from a backlog."""

    def __init__(self, capture: Capture, video: Any, stream: Any, packets: Backlog) -> None:
        self._capture = capture
        self._stream = stream
        self._packets = packets
        self._is_device = is_device(video)
        self._intra_only = is_intra_only(stream)
        self._held_back: dict[int, float] = {}
        """The time of capture of each packet whose picture has not come out yet, by number."""
        self._next_number: int | None = None
        self._last_picture = time.monotonic()
        self.pictures = 0
        decoder = stream.codec_context
        self._is_raw = decoder.name == "rawvideo"
        self._halvings = 0
        if decoder.name == "mjpeg":
            self._halvings = _halvings(max(decoder.width, decoder.height), capture.consumer.max_side())
            decoder.options = {**decoder.options, "lowres": str(self._halvings)}
        if decoder.width and decoder.height:
            self._claim(decoder.width, decoder.height, decoder_bytes(stream) >> 2 * self._halvings)

    def _claim(self, width: int, height: int, decoding_bytes: int) -> None:
        queue = backlog_bytes(width * height * 3 if self._is_raw else width * height // 4)
        driver = v4l2.driver_bytes(width, height) if self._is_device else 0
        self._capture.claim(width, height, decoding_bytes + queue + driver)

    def _claim_for(self, picture: DecodedFrame) -> None:
        width = picture.frame.width << self._halvings
        height = picture.frame.height << self._halvings
        max_side = self._capture.consumer.max_side()
        if _halvings(max(width, height), max_side) < self._halvings:  # It can be set only before the first picture.
            raise Reconnect
        self._claim(width, height, decoder_bytes(self._stream, picture) + conversion_bytes(picture, max_side))

    def _take(self) -> Received | None:
        """Returns the next packet, or None after a short wait."""
        waiting_since = max(self._last_picture, self._capture.due if self._intra_only else 0)
        item = self._packets.take()
        if time.monotonic() - waiting_since > self._capture.timeout + _GRACE_SECONDS:
            raise InputError(f"it sent no picture for {self._capture.timeout:g} s that could be decoded")
        return item

    def _decode(self, item: Received) -> list[tuple[DecodedFrame, int, float]]:
        """Returns the pictures that a packet completes, each with its own packet's number and time of capture."""
        if not self._intra_only and self._next_number not in (None, item.number):
            self._stream.codec_context.flush_buffers()  # What it holds back is from before a skip.
        self._next_number = item.number + 1
        self._held_back[item.number] = item.captured
        if len(self._held_back) > _MOST_HELD_BACK:
            del self._held_back[min(self._held_back)]
        item.payload.pts = item.number  # The decoder passes it on to the picture.
        damage = Damage()
        pictures = decode_packet(item.payload, damage)
        if damage.packets:
            self._capture.consumer.count_drop(DAMAGED)
        if pictures:
            self._last_picture = time.monotonic()
            self.pictures += len(pictures)
        numbers = [each.frame.pts if each.frame.pts in self._held_back else item.number for each in pictures]
        times = [self._held_back.pop(number, item.captured) for number in numbers]
        return list(zip(pictures, numbers, times, strict=True))

    def first_picture(self) -> tuple[DecodedFrame, list[Received]] | None:
        """Decodes one picture, and returns it with the packets since the last keyframe. A stop gives None."""
        taken: list[Received] = []
        while not self._capture.stopping.is_set():
            if item := self._take():
                taken = [item] if item.is_keyframe else [*taken[-_MOST_HELD_BACK:], item]
                for picture, _, _ in self._decode(item):
                    self._stream.codec_context.flush_buffers()
                    return picture, taken
        return None

    def frames(self) -> Generator[Frame, None, None]:
        self._last_picture = time.monotonic()
        while not self._capture.stopping.is_set():
            item = self._take()
            if not item:
                continue
            is_wanted = self._capture.wants(item)
            if self._intra_only and not is_wanted:
                continue
            for picture, number, captured in self._decode(item):
                self._claim_for(picture)
                if is_wanted and captured >= self._capture.due:
                    yield self._capture.frame(picture, number, captured)
                    self._last_picture = time.monotonic()


def decode_connection(capture: Capture, video: Any, stream: Any, hardware: bool) -> Generator[Frame, None, None]:
    """Yields the frames of an open camera until a stop, or raises what ended it."""
    packets = Backlog(capture.count_skip)
    software = _SoftwareDecoder(capture, video, stream, packets)
    # This may run a program, so it comes before the reader starts to queue packets.
    tries_hardware = hardware and stream.codec_context.name in nvdec.CODECS and nvdec.has_decoder()
    try:
        with filling(packets, functools.partial(read_packets, capture, video, stream, packets)):
            try:
                if tries_hardware and (first := software.first_picture()):
                    yield from nvdec.hardware_frames(capture, stream, packets, *first)
            except nvdec.DecoderFailed as reason:
                capture.say_once(logging.WARNING, f"Decoding in software, since {nvdec.DECODER} cannot: {reason}.")
                packets.resume_at_keyframe()
            yield from software.frames()
    except StreamEnded:
        if not is_picture_file(video):
            raise
        if not software.pictures:
            raise InputError("its picture cannot be decoded") from None
        raise SnapshotTaken from None
