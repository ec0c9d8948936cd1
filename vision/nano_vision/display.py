"""Turns a decoded frame into the picture that a player would show."""

from typing import Any

import av
import numpy as np

from nano.arrays import Array
from nano.media.pixels import check_size
from nano_vision.decoding import DecodedFrame


def displayed_size(picture: Any, max_side: int | None = None) -> tuple[int, int]:
    """Returns the width and height that `displayed_rgb` gives, without converting anything."""
    height, width = displayed_rgb(picture, max_side).shape[:2]
    return width, height


def displayed_rgb(picture: Any, max_side: int | None = None) -> Array:
    """Returns a DecodedFrame, one of PyAV's frames or an RGB array as upright RGB, with no side over `max_side`."""
    if isinstance(picture, np.ndarray):
        if not max_side or max(picture.shape[:2]) <= max_side:
            return picture
        picture = av.VideoFrame.from_ndarray(picture, "rgb24")
    decoded = picture if isinstance(picture, DecodedFrame) else DecodedFrame(picture)
    frame = decoded.frame
    check_size(frame.width, frame.height, "its picture")
    width, height = float(frame.width * decoded.pixel_aspect), frame.height
    scale = min(1, max_side / max(width, height)) if max_side else 1
    pixels = frame.to_ndarray(width=round(width * scale), height=round(height * scale), format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
