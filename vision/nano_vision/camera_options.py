"""The choices of how to read a camera."""

import re
from dataclasses import dataclass

from nano.arguments import check_number
from nano.errors import InputError, choose

TRANSPORTS = ("auto", "tcp", "udp")
FOURCCS = {
    "yuyv": ("YUYV",),
    "uyvy": ("UYVY",),
    "nv12": ("NV12",),
    "yuv420": ("YU12",),
    "rgb24": ("RGB3",),
    "bgr24": ("BGR3",),
    "mjpeg": ("MJPG", "JPEG"),
    "h264": ("H264",),
    "gray": ("GREY",),
}
"""V4L2's codes for each format that can be chosen, in the order of preference below HD."""


@dataclass(frozen=True)
class CameraOptions:
    transport: str = "auto"
    size: tuple[int, int] | None = None
    rate: float | None = None
    format: str | None = None
    hardware_decoding: bool = True


def _parse_size(text: str) -> tuple[int, int]:
    size = re.fullmatch(r"\s*([1-9][0-9]{0,4})\s*[xX]\s*([1-9][0-9]{0,4})\s*", str(text))
    if not size:
        raise InputError(f"size is written as 1280x720, not {str(text)[:40]!r}.")
    return int(size[1]), int(size[2])


def parse_options(
    transport: str, size: str | None, rate: float | None, format: str | None, hardware_decoding: bool
) -> CameraOptions:
    """Checks the options as a user writes them."""
    if rate is not None:
        check_number("rate", rate, "number of frames a second, from 0.01 to 1000", lambda value: 0.01 <= value <= 1000)
    return CameraOptions(
        choose("transport", transport, TRANSPORTS),
        None if size is None else _parse_size(size),
        rate,
        None if format is None else choose("format", format, FOURCCS),
        hardware_decoding,
    )
