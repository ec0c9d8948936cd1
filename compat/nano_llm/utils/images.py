"""NanoLLM's helpers for pictures, which work with or without jetson-utils."""

import textwrap
from typing import Any

import numpy as np
from PIL import Image

from nano import NanoError
from nano.arrays import Array, is_tensor
from nano.media.picture_files import SUFFIXES
from nano.media.pictures import apply_to, read_pixels
from nano_vision.jetson import find_jetson_utils


def is_cuda_image(value: object) -> bool:
    return type(value).__name__ == "cudaImage"


class _InstanceCheck(type):
    def __instancecheck__(cls, value: object) -> bool:
        return is_tensor(value) or is_cuda_image(value)


class _TensorOrCudaImage(metaclass=_InstanceCheck):
    """Lets `isinstance` recognize a torch tensor or a cudaImage, without importing torch or jetson-utils."""


ImageExtensions = SUFFIXES
ImageTypes = (Image.Image, np.ndarray, _TensorOrCudaImage)


class Pixels(np.ndarray[Any, Any]):
    """An RGB array with a cudaImage's size attributes. It stands for a frame where jetson-utils is not installed."""

    channels = 3
    format = "rgb8"

    @property
    def width(self) -> int:
        return int(self.shape[1])

    @property
    def height(self) -> int:
        return int(self.shape[0])


def to_pixels(image: Any) -> Array:
    """Returns any kind of picture as uint8 RGB [height, width, 3]."""
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        return np.asarray(image)
    return read_pixels(image)


def is_image(image: Any) -> bool:
    return isinstance(image, ImageTypes)


def load_image(path: Any) -> Image.Image:
    """Loads a picture from a path or a URL."""
    return apply_to(path, lambda image: image)


def image_size(image: Any) -> tuple[int, ...]:
    """Returns an array's shape, or a PIL image's (width, height)."""
    return tuple(image.size if isinstance(image, Image.Image) else image.shape)


def cuda_image(image: Any) -> Any:
    """Returns any kind of picture as a cudaImage of jetson-utils."""
    if is_cuda_image(image):
        return image
    utils = find_jetson_utils()
    if utils is None:
        raise NanoError("A cudaImage needs jetson-utils, built from its source. nano itself takes arrays as well.")
    return utils.cudaFromNumpy(np.ascontiguousarray(to_pixels(image)))


def wrap_lines(text: str, line_length: float) -> list[str]:
    """Splits text into lines of at most this many characters. A negative length leaves it on one line."""
    return [text] if line_length < 0 else textwrap.wrap(text, max(int(line_length), 1))


def wrap_text(font: Any, image: Any, text: str = "", x: int = 5, y: int = 5, stream: Any = 0, **kwargs: Any) -> int:
    """Draws wrapped text with a cudaFont, and returns the y of the next free line."""
    color = kwargs.get("color") or font.White
    background = kwargs.get("background") or font.Gray40
    line_length = kwargs.get("line_length") or 2 * image.width / font.GetSize()
    for line in wrap_lines(text, line_length):
        font.OverlayText(image, text=line, x=x, y=y, color=color, background=background, stream=stream)
        y += int(kwargs.get("line_spacing") or font.GetSize() + 4)
    return y
