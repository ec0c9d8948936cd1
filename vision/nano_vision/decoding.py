"""Opens a video with FFmpeg and decodes its packets, for files and cameras alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from nano.errors import InputError


@dataclass(frozen=True)
class DecodedFrame:
    """PyAV's frame, with what its stream says about showing it. It stays valid after the video is closed."""

    frame: Any
    pixel_aspect: Fraction = Fraction(1)
    """The width of a pixel, divided by its height."""


@dataclass
class Damage:
    """Counts the packets that were skipped because they did not decode."""

    packets: int = 0

    def __str__(self) -> str:
        return "1 damaged packet was skipped" if self.packets == 1 else f"{self.packets} damaged packets were skipped"


@contextmanager
def open_video(
    location: str, format: str | None = None, options: dict[str, str] | None = None, timeout: float | None = None
) -> Iterator[tuple[Any, Any]]:
    """Yields PyAV's container and the stream of it to show."""
    with av.open(location, format=format, options=options or {}, timeout=timeout, metadata_errors="replace") as video:
        if not video.streams.video:
            raise InputError("it holds no video")
        yield video, video.streams.video[0]


def decode_packet(packet: Any, damage: Damage | None = None) -> list[DecodedFrame]:
    """Returns the frames that a packet completes. One that does not decode is counted in `damage`, and gives none."""
    try:
        frames = packet.decode()
    except av.InvalidDataError:
        if damage:
            damage.packets += 1
        return []
    return [DecodedFrame(frame, packet.stream.sample_aspect_ratio or Fraction(1)) for frame in frames]


def decoder_bytes(stream: Any, decoded: DecodedFrame | None = None) -> int:
    """Estimates the memory that a stream's decoder holds, for the size that it announces or for that of a frame."""
    picture = decoded.frame if decoded else stream.codec_context
    return int(picture.width * picture.height * 1.5 * 6)
