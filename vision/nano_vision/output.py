"""Draws captions on frames."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nano.arrays import Array
from nano_vision.video_writer import VideoWriter, check_new_video

__all__ = ["VideoWriter", "caption", "check_new_video"]

_MOST_CHARACTERS = 2000
_LINE_SPACING = 4
_ELLIPSIS = "..."
_SHADE = (0, 0, 0, 160)


def _wrap(text: str, font: Any, width: float) -> list[str]:
    """Returns the text's lines. A word that is wider than a line, as JSON may be, is broken."""
    lines: list[str] = []
    for paragraph in text[:_MOST_CHARACTERS].splitlines():
        line = ""
        for word in paragraph.split():
            if line and font.getlength(f"{line} {word}") > width:
                lines.append(line)
                line = ""
            line = f"{line} {word}".lstrip()
            while len(line) > 1 and font.getlength(line) > width:
                fitting = _fitting_length(line, font, width)
                lines.append(line[:fitting])
                line = line[fitting:]
        lines.append(line)
    return lines


def _fitting_length(text: str, font: Any, width: float) -> int:
    """Returns how many of the first characters fit in the width, and at least one."""
    return max(bisect_right(range(1, len(text) + 1), width, key=lambda count: font.getlength(text[:count])), 1)


def _share_rows(lengths: list[int], rows: int) -> list[int]:
    """Deals out the rows one at a time, so that a long text cannot push the others off the picture."""
    shares = [0] * len(lengths)
    for depth in range(rows):
        for number, length in enumerate(lengths):
            if length > depth and sum(shares) < rows:
                shares[number] += 1
    return shares


@lru_cache(maxsize=8)  # Many frames in a row have the same captions.
def _lay_out(texts: tuple[str, ...], size: int, width: int, rows: int) -> str:
    font = ImageFont.load_default(size)
    wrapped = [_wrap(text, font, width) for text in texts]
    shown: list[str] = []
    for lines, share in zip(wrapped, _share_rows([len(lines) for lines in wrapped], rows), strict=True):
        shown += lines[:share]
        if share < len(lines) and shown and not shown[-1].endswith(_ELLIPSIS):
            room = width - font.getlength(_ELLIPSIS)
            shown[-1] = shown[-1][: _fitting_length(shown[-1], font, room)] + _ELLIPSIS
    return "\n".join(shown)


def caption(pixels: Array, texts: str | Sequence[str]) -> Array:
    """Returns a copy of a picture with texts along its top. They share the upper half, and "..." marks a cut."""
    image = Image.fromarray(pixels)
    size = max(image.height // 22, 10)
    margin = size // 2
    rows = max(image.height // 2 // (size + _LINE_SPACING), 1)
    shown = _lay_out((texts,) if isinstance(texts, str) else tuple(texts), size, image.width - 2 * margin, rows)
    if shown:
        font = ImageFont.load_default(size)
        draw = ImageDraw.Draw(image, "RGBA")
        bottom = draw.textbbox((margin, margin), shown, font)[3] + margin
        draw.rectangle((0, 0, image.width, bottom), _SHADE)
        draw.text((margin, margin), shown, "white", font)
    return np.asarray(image)
