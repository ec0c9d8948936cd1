"""Draws a detector's boxes on frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nano.arrays import Array

_COLOURS = ("#ffd400", "#00e5ff", "#76ff03", "#ff80ab", "#ff9100", "#b388ff")


def draw_boxes(pixels: Array, detections: Sequence[Mapping[str, Any]]) -> Array:
    """Returns a picture with each detection's box, label, track and score. A track keeps its colour."""
    if not detections:
        return pixels
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    size = max(image.height // 30, 10)
    font = ImageFont.load_default(size)
    for detection in detections:
        left, top, right, bottom = np.multiply(detection["box"], (image.width - 1, image.height - 1) * 2).round()
        track = detection.get("track")
        colour = _COLOURS[(track or 0) % len(_COLOURS)]
        draw.rectangle((left, top, right, bottom), outline=colour, width=max(size // 6, 2))
        name = " ".join(detection["label"].split()) + ("" if track is None else f" #{track}")
        text = f"{name} {detection['score']:.2f}"
        corner = (max(min(left, image.width - font.getlength(text)), 0), bottom)  # Captions cover the top.
        draw.rectangle(draw.textbbox(corner, text, font, anchor="ld"), colour)
        draw.text(corner, text, "black", font, anchor="ld")
    return np.asarray(image)
