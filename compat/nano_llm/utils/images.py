"""Pictures, with or without jetson-utils."""

import textwrap
from typing import Any

import numpy as np
from PIL import Image

from nano import NanoError
from nano.arrays import Array, is_tensor
from nano.media.picture_files import SUFFIXES
from nano.media.pictures import Picture
from nano_vision.jetson import find_jetson_utils


def is_cuda_image(value: object) -> bool:
    return type(value).__name__ == "cudaImage"


class _ByInspection(type):
    def __instancecheck__(cls, value: object) -> bool:
        return is_tensor(value) or is_cuda_image(value)


class _TensorOrCudaImage(metaclass=_ByInspection):
    """For `isinstance`, without importing either library."""


ImageExtensions = SUFFIXES
ImageTypes = (Image.Image, np.ndarray, _TensorOrCudaImage)


class Pixels(np.ndarray[Any, Any]):
    """A frame where there is no jetson-utils: an RGB array that can say its size as a cudaImage does."""

    channels, format = 3, "rgb8"

    @property
    def width(self) -> int:
        return int(self.shape[1])

    @property
    def height(self) -> int:
        return int(self.shape[0])


def to_pixels(image: Any) -> Array:
    """uint8 RGB [height, width, 3], from any kind of picture."""
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        return np.asarray(image)
    return np.asarray(Picture(image).image())


def is_image(image: Any) -> bool:
    return isinstance(image, ImageTypes)


def load_image(path: Any) -> Image.Image:
    """From a path or a URL."""
    return Picture(path).image()


def image_size(image: Any) -> tuple[int, ...]:
    """An array's shape, or a PIL image's (width, height)."""
    return tuple(image.size if isinstance(image, Image.Image) else image.shape)


def cuda_image(image: Any) -> Any:
    if is_cuda_image(image):
        return image
    if (utils := find_jetson_utils()) is None:
        raise NanoError("A cudaImage needs jetson-utils, built from its source. nano itself takes arrays as well.")
    return utils.cudaFromNumpy(np.ascontiguousarray(to_pixels(image)))


def wrap_lines(text: str, line_length: float) -> list[str]:
    """A negative length leaves the text on one line."""
    return [text] if line_length < 0 else textwrap.wrap(text, max(int(line_length), 1))


def wrap_text(font: Any, image: Any, text: str = "", x: int = 5, y: int = 5, stream: Any = 0, **kwargs: Any) -> int:
    """Draws wrapped text with a cudaFont, and returns the y of the next free line."""
    color, background = kwargs.get("color") or font.White, kwargs.get("background") or font.Gray40
    for line in wrap_lines(text, kwargs.get("line_length") or 2 * image.width / font.GetSize()):
        font.OverlayText(image, text=line, x=x, y=y, color=color, background=background, stream=stream)
        y += int(kwargs.get("line_spacing") or font.GetSize() + 4)
    return y
