"""What footage is made of, on its way from a source to a clip."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

_PLAYABLE_FORMATS = {"h264": ("yuv420p", "yuvj420p"), "hevc": ("yuv420p", "yuvj420p", "yuv420p10le")}


def can_remux(stream: Any) -> bool:
    """Returns whether browsers play a stream's own packets. One whose pixel format is not known yet is trusted."""
    decoder = stream.codec_context
    formats = _PLAYABLE_FORMATS.get(decoder.name)
    return formats is not None and (decoder.format is None or decoder.format.name in formats)


class Coding(NamedTuple):
    """How samples are coded."""

    codec: str
    """"h264" or "hevc" for packets, or else "jpeg" or "rgb"."""
    has_b_frames: bool = False
    template: Any = None
    """The file's stream that describes the packets. Without one they are Annex B, and keyframes describe themselves."""


JPEG = Coding("jpeg")
RGB = Coding("rgb")


class Sample(NamedTuple):
    """One picture of footage. Samples come in the order in which they are decoded."""

    payload: Any
    coding: Coding
    time: float
    """When it was taken, in seconds on the footage's clock, which never steps."""
    pts: float
    """When a player shows it, in seconds from any origin."""
    is_keyframe: bool = True


@dataclass
class Span:
    """The part of the footage that a recording wants, on the footage's clock. Its end is set later."""

    start: float
    end: float = math.inf
    has_end: bool = False
    earliest: float = -math.inf
    """Nothing before this may be shown, even if the keyframe is earlier."""


Samples = Generator[Sample | None, None, None]
"""Gives samples from a keyframe on, and None whenever the next has yet to come. It ends when its source does."""
