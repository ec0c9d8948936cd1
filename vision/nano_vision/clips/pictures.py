"""Thins out, shrinks and compresses the pictures of footage that has to be encoded."""

import io
import math

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.errors import InputError
from nano.media.limits import check_size

PICTURE_SIDE = 1280
PICTURE_RATE = 10
"""The longest side and the most frames a second of a clip that is encoded."""
_QUALITY = 75


class Pace:
    """Thins pictures out to at most PICTURE_RATE a second."""

    def __init__(self) -> None:
        self._due = -math.inf

    def is_due(self, time: float) -> bool:
        return time >= self._due

    def take(self, time: float, pause: float) -> None:
        """Notes that a picture was kept. The next follows after `pause`, if that is longer than the rate asks for."""
        period = max(1 / PICTURE_RATE, pause)
        # Half a period of slack keeps every picture of a camera that has just that rate, with jitter.
        self._due = max(self._due, time - period / 2) + period


def _shrink_factor(image: Image.Image) -> int:
    """Returns a whole number, since averaging blocks of pixels is several times as fast as resampling."""
    return math.ceil(max(image.size) / PICTURE_SIDE)


def _shrunk(image: Image.Image) -> Image.Image:
    factor = _shrink_factor(image)
    return image.reduce(factor) if factor > 1 else image


def compress(pixels: Array) -> bytes:
    file = io.BytesIO()
    _shrunk(Image.fromarray(pixels)).save(file, "JPEG", quality=_QUALITY)
    return file.getvalue()


def decompress(jpeg: bytes) -> Array | None:
    """Returns a JPEG's pixels at a clip's size, or None if it is damaged."""
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            check_size(*image.size, "its picture")
            scale = 1 << (_shrink_factor(image) - 1).bit_length()  # The decoder halves a picture for free.
            image.draft("RGB", (max(image.width // scale, 1), max(image.height // scale, 1)))
            return np.asarray(_shrunk(image).convert("RGB"))
    except (OSError, InputError, Image.DecompressionBombError):
        return None
