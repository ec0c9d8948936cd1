"""Converts sensor_msgs/Image and CompressedImage to RGB pixels."""

from typing import Any

import av
import numpy as np

from nano.arrays import Array
from nano.errors import InputError
from nano.media.limits import check_size
from nano.media.pictures import read_pixels

# For each encoding, the bytes in a pixel, and which of them hold red, green and blue.
_PLAIN = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
}
# For each YUV encoding, the bytes in a pixel, and which of them hold its brightness and its share of the colour.
_YUV = {"yuv422": (2, [1, 0]), "uyvy": (2, [1, 0]), "yuv422_yuy2": (2, [0, 1]), "yuyv": (2, [0, 1])}
_ENCODINGS = _PLAIN | _YUV


def _raw(image: Any) -> Array:
    encoding = image.encoding.lower()
    width, height = image.width, image.height
    step = image.step
    if encoding not in _ENCODINGS:
        raise InputError(f"its encoding is {encoding[:40]!r}. Convert it to one of {', '.join(_ENCODINGS)}")
    check_size(width, height, "its picture")
    depth, order = _ENCODINGS[encoding]
    data = np.frombuffer(image.data, np.uint8)
    if step < width * depth or len(data) < step * height or (encoding in _YUV and width % 2):
        raise InputError(f"{len(data)} bytes with a step of {step} are not {width} x {height} pixels of {encoding}")
    rows = data[: step * height].reshape(height, step)[:, : width * depth]
    pixels = np.ascontiguousarray(rows.reshape(height, width, depth)[..., order])
    if encoding in _YUV:
        return av.VideoFrame.from_ndarray(pixels, format="yuyv422").to_ndarray(format="rgb24")
    return pixels


def rgb(message: Any) -> Array:
    if hasattr(message, "encoding"):
        return _raw(message)
    if "compresseddepth" in message.format.lower():
        raise InputError("it holds depths. Choose a topic with colour or grey pictures")
    return read_pixels(bytes(message.data))
