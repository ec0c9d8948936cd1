"""Makes the JPEG copies of frames that the event log and the image index keep."""

from dataclasses import replace

import numpy as np
from PIL import Image

from nano_vision.frame import Frame

SNAPSHOT_SIDE = 1920


def snapshot_of(frame: Frame, side: int | None) -> bytes:
    """Returns a frame as a JPEG whose longer side is at most `side`."""
    if side is None or max(frame.pixels.shape[:2]) <= side:
        return frame.jpeg()
    image = Image.fromarray(frame.pixels)
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return replace(frame, pixels=np.asarray(image)).jpeg()
