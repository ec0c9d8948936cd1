"""How large a picture may be, and to what size a large one is shrunk."""

import math
import os

from nano.errors import InputError

Size = tuple[int, int]
"""A width and a height."""

_LARGEST_UNSHRUNK_AREA = 4096 * 4096
_LONGEST_SIDE = 16384
_LARGEST_SHRUNK_AREA = 6_000_000


def max_pixels() -> int:
    setting = os.environ.get("NANO_MAX_MEGAPIXELS") or "100"
    try:
        return int(float(setting) * 1e6)
    except (ValueError, OverflowError):
        raise InputError(f"NANO_MAX_MEGAPIXELS must be a number, not {setting!r}.") from None


def check_size(width: int, height: int, label: str) -> None:
    if width * height > max_pixels():
        raise InputError(
            f"{label} is too large: {width} x {height} is over {max_pixels() / 1e6:g} megapixels. "
            "Shrink it, or raise NANO_MAX_MEGAPIXELS."
        )
    if not width or not height:
        raise InputError(f"{label} has no pixels.")


def kept_size(size: Size, enough_side: int | None = None) -> Size:
    """Returns the size at which a picture is kept, which is its own divided by a whole number.

    That number is 1 unless the picture is larger than any model looks at, or is twice as long as `enough_side`.
    """
    area = math.prod(size)
    divisor = math.ceil(max(size) / _LONGEST_SIDE)
    if area > _LARGEST_UNSHRUNK_AREA:
        divisor = max(divisor, math.ceil(math.sqrt(area / _LARGEST_SHRUNK_AREA)))
    if enough_side:
        divisor = max(divisor, max(size) // enough_side)
    return max(size[0] // divisor, 1), max(size[1] // divisor, 1)


def image_bytes(size: Size, mode: str = "RGB") -> int:
    """Returns the memory of a PIL image. It has a pointer for each row, and pads an RGB pixel to four bytes."""
    pixel_bytes = 1 if mode in ("1", "L", "P") else 2 if ";16" in mode else 4
    return (size[0] * pixel_bytes + 8) * size[1]
