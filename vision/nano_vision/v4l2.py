"""Asks a V4L2 device for its modes, and chooses one. FFmpeg would take the nearest size, or any format, without a word.

The requests and their layouts are those of linux/videodev2.h, on 64-bit machines.
"""

import errno
import fcntl
import itertools
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from nano.errors import InputError
from nano_vision.camera_options import FOURCCS, CameraOptions

_ENUM_FMT = 0xC0405602
_G_FMT = 0xC0D05604
_ENUM_FRAMESIZES = 0xC02C564A
_ENUM_FRAMEINTERVALS = 0xC034564B
_VIDEO_CAPTURE = 1
_DISCRETE = 1

_DRIVER_BUFFERS = 32
"""FFmpeg asks for 256 buffers, and gets the most that a driver gives. Each has room for an uncompressed picture."""
_HD_PIXELS = 1280 * 720
_MOST_SIZES_LISTED = 12
_FFMPEG_NAMES = {"yuyv": "yuyv422", "uyvy": "uyvy422", "yuv420": "yuv420p"}
_FORMAT_OF = {fourcc: name for name, fourccs in FOURCCS.items() for fourcc in fourccs}


@dataclass(frozen=True)
class _Mode:
    """A format at one size, or at a range of sizes."""

    format: str
    widths: range
    heights: range
    rates: tuple[tuple[Fraction, Fraction], ...]
    """The lowest and highest of each range of rates. A driver that does not tell has none."""

    @property
    def largest(self) -> tuple[int, int]:
        return self.widths[-1], self.heights[-1]

    def has_size(self, size: tuple[int, int]) -> bool:
        return size[0] in self.widths and size[1] in self.heights

    def has_rate(self, rate: float) -> bool:
        """Returns whether it offers about that rate, so that 30 finds 29.97."""
        return not self.rates or any(0.99 * low <= rate <= 1.01 * high for low, high in self.rates)

    def __str__(self) -> str:
        size = "{}x{}".format(*self.largest)
        if len(self.widths) > 1 or len(self.heights) > 1:
            size = f"{self.widths[0]}x{self.heights[0]} to {size}"
        rates = [f"{float(low):.4g}" + ("" if low == high else f"-{float(high):.4g}") for low, high in self.rates]
        return f"{size} at {'/'.join(rates)}" if rates else size


def _ask(device: int, request: int, *fields: int) -> tuple[int, ...] | None:
    """Makes a request whose structure starts with `fields`. Returns it as 32-bit words, or None if it is refused."""
    words = (request >> 16 & 0x3FFF) // 4
    structure = struct.pack(f"{words}I", *fields, *[0] * (words - len(fields)))
    try:
        return struct.unpack(f"{words}I", fcntl.ioctl(device, request, structure))
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTTY):
            return None
        raise


def _enumerate(device: int, request: int, *fields: int) -> Iterator[tuple[int, ...]]:
    """Yields the words of each answer that follow its index and `fields`."""
    for index in itertools.count():
        answer = _ask(device, request, index, *fields)
        if answer is None:
            return
        yield answer[1 + len(fields) :]


def _rates(device: int, code: int, width: int, height: int) -> Iterator[tuple[Fraction, Fraction]]:
    for kind, *intervals in _enumerate(device, _ENUM_FRAMEINTERVALS, code, width, height):
        shortest = intervals[0:2]
        longest = shortest if kind == _DISCRETE else intervals[2:4]
        if shortest[0] and longest[0]:
            yield Fraction(longest[1], longest[0]), Fraction(shortest[1], shortest[0])


def _sizes(device: int, code: int) -> Iterator[tuple[range, range]]:
    for kind, *size in _enumerate(device, _ENUM_FRAMESIZES, code):
        if kind == _DISCRETE:
            yield range(size[0], size[0] + 1), range(size[1], size[1] + 1)
        else:
            yield range(size[0], size[1] + 1, size[2] or 1), range(size[3], size[4] + 1, size[5] or 1)


def _modes(device: int) -> Iterator[_Mode]:
    any_size = (range(1, 16385), range(1, 16385))  # for a driver that does not tell
    for description in _enumerate(device, _ENUM_FMT, _VIDEO_CAPTURE):
        code = description[9]
        fourcc = code.to_bytes(4, "little").decode("ascii", "replace")
        for widths, heights in list(_sizes(device, code)) or [any_size]:
            rates = tuple(_rates(device, code, widths[-1], heights[-1]))
            yield _Mode(_FORMAT_OF.get(fourcc, fourcc.strip()), widths, heights, rates)


def _offer(modes: list[_Mode]) -> str:
    """Lists the largest sizes of each format, with their rates."""
    formats = []
    for name in dict.fromkeys(mode.format for mode in modes):
        sizes = sorted((mode for mode in modes if mode.format == name), key=lambda mode: mode.largest, reverse=True)
        more = ", and smaller ones" if len(sizes) > _MOST_SIZES_LISTED else ""
        formats.append(f"{name} {', '.join(map(str, sizes[:_MOST_SIZES_LISTED]))}{more}")
    return "; ".join(formats)


def _refusal(options: CameraOptions, modes: list[_Mode]) -> InputError:
    size = options.size and "{}x{}".format(*options.size)
    rate = f"at {options.rate:g} frames a second" if options.rate else None
    wanted = " ".join(filter(None, [options.format, size, rate]))
    return InputError(f"it has no mode {wanted}. It offers {_offer(modes)}")


def _choose(modes: list[_Mode], options: CameraOptions, current: tuple[int, int]) -> tuple[str, tuple[int, int]] | None:
    """Returns the best format and size that fit the options. The size is as near to the current one as they allow."""
    choices = []
    for mode in modes:
        size = options.size or (current if mode.has_size(current) else mode.largest)
        fits = mode.has_size(size) and (not options.rate or mode.has_rate(options.rate))
        if fits and mode.format in ([options.format] if options.format else FOURCCS):
            choices.append((mode.format, size))

    def rank(choice: tuple[str, tuple[int, int]]) -> tuple[int, bool, int]:
        format, (width, height) = choice
        # USB 2 carries uncompressed HD at only 5 to 10 frames a second, and then has no room for a second camera.
        is_mjpeg_for_hd = format == "mjpeg" and width * height >= _HD_PIXELS
        return abs(width * height - current[0] * current[1]), not is_mjpeg_for_hd, list(FOURCCS).index(format)

    return min(choices, key=rank, default=None)


def ffmpeg_options(path: str, options: CameraOptions) -> dict[str, str]:
    """Returns the options with which FFmpeg opens the device in the best mode. Raises InputError if it has none."""
    try:
        device = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        try:
            modes = list(_modes(device))
            current = _ask(device, _G_FMT, _VIDEO_CAPTURE)
        finally:
            os.close(device)
    except PermissionError:
        raise InputError("Permission denied. Add this user to the group video") from None
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    if not modes or not current:
        raise InputError("it does not capture video. A USB camera has two devices, so try the one before it")
    choice = _choose(modes, options, (current[2], current[3]))
    if not choice and (options.size or options.rate or options.format):
        raise _refusal(options, modes)
    if not choice:  # FFmpeg knows some rare formats too.
        return {}
    format, (width, height) = choice
    chosen = {"input_format": _FFMPEG_NAMES.get(format, format), "video_size": f"{width}x{height}"}
    return chosen | ({"framerate": f"{options.rate:g}"} if options.rate else {})


def driver_bytes(width: int, height: int) -> int:
    return _DRIVER_BUFFERS * width * height * 2
