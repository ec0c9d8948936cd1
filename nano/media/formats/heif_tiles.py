"""Decodes one coded picture of a HEIF file with FFmpeg, and converts its planes to RGB."""

import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.media.blocks import Box
from nano.media.colours import to_srgb
from nano.media.formats.heif_boxes import Fields, Item
from nano.media.limits import Size

HEVC = b"hvc1"
AV1 = b"av01"
CODECS = {HEVC: ("hevc", b"hvcC"), AV1: ("libdav1d", b"av1C")}
"""Maps a type of item to FFmpeg's decoder for it, and to the HEIF property that configures that decoder."""
_PADDING = 128
"""The most by which a codec rounds a side up."""
_DECODER_BYTES = 3_000_000
_NO_MATRIX = 0
_BT601_WEIGHTS = (0.299, 0.114)
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
"""The shares of red and blue in luma, for the matrices of ITU-T H.273 that differ from BT.601."""
_FULL_RANGE = 2
"""FFmpeg's AVCOL_RANGE_JPEG."""


class Colours(NamedTuple):
    """What a picture's samples mean, in the code points of ITU-T H.273."""

    primaries: int
    transfer: int
    matrix: int
    full_range: bool

    @staticmethod
    def of(item: Item) -> "Colours | None":
        content = item.find(b"colr", (b"nclx",))
        if content is None:
            return None
        box = Fields(content[4:])
        return Colours(box.number(2), box.number(2), box.number(2), box.number(1) >= 128)


def size_of(item: Item) -> Size:
    box = Fields(item.find(b"ispe") or b"")
    box.version_and_flags()
    return box.number(4), box.number(4)


def _configuration(item: Item) -> bytes:
    content = item.find(CODECS[item.kind][1])
    if not content:
        raise ValueError("a tile lacks its decoder's configuration")
    return content


def _padded_pixels(item: Item) -> int:
    return math.prod(side + _PADDING for side in size_of(item))


def decoder_bytes(item: Item) -> int:
    """Returns the memory that decoding the item takes: its planes, and the codec's tables and filters."""
    configuration = _configuration(item)
    if item.kind == HEVC:
        samples = (1, 1.5, 2, 3)[configuration[16] & 3]
        is_deep = configuration[17] & 7
    else:
        samples = 1.5 if configuration[2] & 4 else 3
        is_deep = configuration[2] & 64
    planes = samples * (2 if is_deep else 1)
    copies = 1.5 if item.kind == HEVC else 2.5  # AV1 adds film grain to a copy.
    return _DECODER_BYTES + math.ceil(_padded_pixels(item) * (copies * planes + 1))


class Tile:
    """A decoded item, which gives its pixels one block at a time."""

    def __init__(self, item: Item, data: bytes, colours: Colours | None) -> None:
        """`colours` are those that the file gives, which overrule the bitstream's."""
        import av  # FFmpeg takes time and memory to load, and few programs meet a HEIF file.

        decoder: Any = av.CodecContext.create(CODECS[item.kind][0], "r")
        decoder.extradata = _configuration(item)
        decoder.thread_count = 1
        # The bitstream has a size of its own, which must not exceed the one that memory was borrowed for.
        decoder.options = {"max_pixels": str(_padded_pixels(item)), "err_detect": "explode"}
        try:
            frames = decoder.decode(av.Packet(data)) or decoder.decode(None)
        except av.FFmpegError:
            frames = []
        width, height = size_of(item)
        if not frames or frames[0].width < width or frames[0].height < height:
            raise ValueError("a tile cannot be decoded")
        frame = frames[0]
        self._bits: int = frame.format.components[0].bits
        self._planes = [self._samples(plane) for plane in frame.planes]
        full_range = frame.color_range == _FULL_RANGE
        self.colours = colours or Colours(decoder.color_primaries, decoder.color_trc, frame.colorspace, full_range)
        if frame.format.is_rgb:
            self.colours = self.colours._replace(matrix=_NO_MATRIX)

    def _samples(self, plane: Any) -> Array:
        values = np.frombuffer(plane, np.uint8 if self._bits == 8 else np.uint16)
        return values.reshape(plane.height, -1)[:, : plane.width]

    def _signal(self, number: int, box: Box, is_chroma: bool) -> Array:
        """Returns a block of one plane at full resolution. Luma runs from 0 to 1, and chroma from -0.5 to 0.5."""
        left, top, right, bottom = box
        plane = self._planes[number]
        down, across = (1 if own == full else 2 for own, full in zip(plane.shape, self._planes[0].shape, strict=True))
        step = 2 ** (self._bits - 8)
        zero = 128 * step if is_chroma else 0 if self.colours.full_range else 16 * step
        span = 2**self._bits - 1 if self.colours.full_range else (224 if is_chroma else 219) * step
        part = plane[top // down : -(-bottom // down), left // across : -(-right // across)]
        values = (part.astype(np.float32) - zero) / span
        if part.shape != (bottom - top, right - left):
            values = values.repeat(across, 1).repeat(down, 0)[top % down :, left % across :]
        return np.asarray(values[: bottom - top, : right - left])

    def grey(self, box: Box) -> Image.Image:
        return Image.fromarray(np.rint(255 * self._signal(0, box, False).clip(0, 1)).astype(np.uint8))

    def _rgb_signal(self, box: Box) -> list[Array]:
        luma = self._signal(0, box, False)
        if len(self._planes) < 3:
            return [luma] * 3
        if self.colours.matrix == _NO_MATRIX:  # The planes are green, blue and red.
            return [self._signal(2, box, False), luma, self._signal(1, box, False)]
        red_share, blue_share = _LUMA_WEIGHTS.get(self.colours.matrix, _BT601_WEIGHTS)
        red = luma + 2 * (1 - red_share) * self._signal(2, box, True)
        blue = luma + 2 * (1 - blue_share) * self._signal(1, box, True)
        return [red, (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share), blue]

    def rgb(self, box: Box, has_profile: bool) -> Image.Image:
        """Returns a block as sRGB. With `has_profile`, its primaries are left for an ICC profile to convert."""
        primaries = 0 if has_profile else self.colours.primaries
        channels = to_srgb(np.stack(self._rgb_signal(box)), primaries, self.colours.transfer)
        return Image.merge("RGB", [Image.fromarray(channel) for channel in channels])
