"""Opens a video with FFmpeg and decodes its packets, for files and cameras alike."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.container.core import Flags as ContainerFlags
from av.format import Flags as FormatFlags
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition

from nano.errors import InputError
from nano.media.limits import check_size, max_pixels
from nano.media.video.containers import NO_CROP, Crop
from nano.media.video.decoder_memory import estimate_bytes

_MAX_THREADS = 4
_GENERATE_PTS: Any = ContainerFlags.gen_pts.value
_NO_HEADER = FormatFlags.ts_discont.value | FormatFlags.no_timestamps.value | FormatFlags.no_file.value
"""The flags of formats in which only the codec describes the picture: MPEG-TS, raw streams and RTSP."""
_CODECS_WITH_NAMED_SIDE_DATA = ("png", "apng")
"""PyAV frees the name of their colour profile twice if their side data is read, which ends the process."""

Matrix = tuple[float, float, float, float]
"""The numbers a, b, c and d of a display matrix, which shows the point (x, y) at (ax + cy, bx + dy)."""


@dataclass(frozen=True)
class DecodedFrame:
    """PyAV's frame, with what its stream says about showing it. It stays valid after the video is closed."""

    frame: Any
    pixel_aspect: Fraction = Fraction(1)
    """The width of a pixel, divided by its height."""
    matrix: Matrix = (1, 0, 0, 1)
    transfer: int = 2
    """The transfer function, as ITU-T H.273 numbers them. 2 means unspecified."""
    primaries: int = 2
    """The colour primaries, as ITU-T H.273 numbers them."""
    crop: Crop = NO_CROP


@dataclass
class Damage:
    """Counts the packets that were skipped because they did not decode."""

    packets: int = 0

    def __str__(self) -> str:
        return "1 damaged packet was skipped" if self.packets == 1 else f"{self.packets} damaged packets were skipped"


def _rank(stream: Any) -> tuple[bool, bool, bool, int]:
    """Ranks a video stream as the ffmpeg program does: by its area, with a bonus for the default one."""
    decoder = stream.codec_context
    if decoder is None:
        return False, False, False, 0
    is_cover = bool(stream.disposition & Disposition.attached_pic)
    has_pictures = decoder.format is not None
    bonus = 5_000_000 if stream.disposition & Disposition.default else 0
    return True, not is_cover, has_pictures, decoder.width * decoder.height + bonus


def _configure(decoder: Any) -> None:
    """Lets threads share one frame at a time. A thread for each of several frames would add their memory and delay."""
    decoder.thread_type = "SLICE"
    # With slice threads, H.264 leaves damage unconcealed. Cameras mostly send one slice a frame, so little is lost.
    decoder.thread_count = 1 if decoder.name == "h264" else min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    decoder.options = {"max_frame_delay": "1", "max_pixels": _decoder_pixel_limit()}


def _decoder_pixel_limit() -> str:
    """Returns the size over which FFmpeg decodes nothing. It is above nano's limit, since FFmpeg counts padding."""
    return str(min(max_pixels() * 5 // 4 + 65536, 2**31 - 1))


@contextmanager
def open_video(
    location: str, format: str | None = None, options: dict[str, str] | None = None, timeout: float | None = None
) -> Iterator[tuple[Any, Any]]:
    """Yields PyAV's container and the stream of it to show. The options are those of the format and the protocol."""
    # Given as `options`, they would crash PyAV 14 in formats whose streams appear late, such as FLV.
    with av.open(
        location, format=format, container_options=options, timeout=timeout, metadata_errors="replace"
    ) as video:
        if not video.streams.video:
            raise InputError("it holds no video")
        stream = max(video.streams.video, key=_rank)
        decoder = stream.codec_context
        if decoder is None:
            raise InputError("FFmpeg has no decoder for its video. Convert it to H.264")
        if decoder.width and decoder.height:
            check_size(decoder.width, decoder.height, "its picture")
        _configure(decoder)
        video.flags &= ~_GENERATE_PTS  # PyAV's default holds packets back, and misorders B-frames.
        yield video, stream


def rotation_matrix(frame: Any) -> Matrix:
    """Returns the display matrix for a frame's rotation, which knows nothing of mirrors."""
    angle = math.radians(frame.rotation)
    return math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)


def _display_matrix(frame: Any, codec: str) -> Matrix:
    if codec not in _CODECS_WITH_NAMED_SIDE_DATA:
        with suppress(ValueError):  # PyAV 14 raises it for kinds of side data that it does not know.
            # There, `frame.side_data` also makes a cycle that keeps the pixels until the garbage collector runs.
            data = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
            a, b, _, c, d = struct.unpack_from("5i", bytes(data)) if data else (1, 0, 0, 0, 1)
            return a, b, c, d
    return rotation_matrix(frame)


def _pixel_aspect(stream: Any) -> Fraction:
    """Returns the container's pixel aspect if it has one, and otherwise the codec's, which may change on the way."""
    of_codec = stream.codec_context.sample_aspect_ratio
    if of_codec and stream.container.format.flags & _NO_HEADER:
        return Fraction(of_codec)
    return Fraction(stream.sample_aspect_ratio or of_codec or 1)


def is_end(packet: Any) -> bool:
    """Returns whether this is one of the empty packets that PyAV adds at the end, to drain the decoders."""
    return not packet.size and packet.pts is None and packet.dts is None


def decode_packet(packet: Any, damage: Damage | None = None) -> list[DecodedFrame]:
    """Returns the frames that a packet completes. One that does not decode is counted in `damage`, and gives none."""
    if not packet.size and not is_end(packet):  # It stands for a repeated frame, but would drain the decoder.
        return []
    stream = packet.stream
    decoder = stream.codec_context
    try:
        frames = packet.decode()
    except MemoryError:
        raise InputError("there is no memory left to decode it") from None
    except av.FFmpegError:  # Decoders report damage under many codes, such as "Operation not permitted".
        frames = []
        if damage and packet.size:
            damage.packets += 1
    if decoder.width and decoder.height:
        check_size(decoder.width, decoder.height, "its picture")
    aspect = _pixel_aspect(stream)
    return [
        DecodedFrame(frame, aspect, _display_matrix(frame, decoder.name), decoder.color_trc, decoder.color_primaries)
        for frame in frames
    ]


def decoder_bytes(stream: Any, decoded: DecodedFrame | None = None) -> int:
    """Estimates the memory that a stream's decoder holds, for the size that it announces or for that of a frame."""
    decoder = stream.codec_context
    return estimate_bytes(decoder, decoded.frame if decoded else decoder)
