"""Turns a decoded frame into the picture that a player would show."""

from typing import Any

import numpy as np

from nano.arrays import Array
from nano.media.pixels import check_size


def displayed_rgb(frame: Any) -> Array:
    if isinstance(frame, np.ndarray):
        return frame
    check_size(frame.width, frame.height, "its picture")
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
