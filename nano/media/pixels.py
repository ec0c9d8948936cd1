"""Turns picture files, PIL images and arrays into upright 8-bit RGB."""

import io
import os
import re
import sys
import warnings
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from nano.arrays import Array, is_tensor, to_numpy
from nano.errors import InputError

# Pillow knows more, but some of those (EPS) run other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "TGA")
_MAX_USEFUL_SIDE = 2048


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


def open_picture(file: Any, label: str) -> Image.Image:
    """Reads a picture's header and checks its format and size. No pixels are decoded yet."""
    Image.init()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # the limit is ours to apply
            image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError:
        limit = min(max_pixels(), 2 * (Image.MAX_IMAGE_PIXELS or 0))
        raise InputError(f"{label} is too large: it is over {limit / 1e6:.0f} megapixels. Shrink it.") from None
    except Exception:  # each of Pillow's readers fails in its own way
        raise InputError(
            f"{label} is broken, or is not a picture in one of these formats: {', '.join(_FORMATS)}."
        ) from None
    check_size(*image.size, label)
    return image


def _white_level(highest: float, fractional: bool) -> int:
    """Infers the value of white. Floats go up to 1, or to 255 as in CUDA images. Integers use 8 bits or 16."""
    if fractional:
        return 1 if highest <= 1.25 else 255
    return 65535 if highest > 255 else 255


def _eight_bit(values: Array, white: int | None = None) -> Array:
    """Scales pixel values to uint8, and refuses those that cannot be plain pixels."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "buif":
        raise InputError(f"A picture cannot be an array of {values.dtype}.")
    low, high = float(values.min()), float(values.max())
    fractional = values.dtype.kind in "bf"
    white = white or _white_level(high, fractional)
    # Pixels that were normalized for some other model would look black.
    normalized = fractional and white == 255 and high < 16 and bool((values % 1).any())
    in_range = -0.25 * max(high, 0) <= low and high <= 1.25 * white  # resizing overshoots a little
    if normalized or not in_range:
        raise InputError(f"The picture's values run from {low:g} to {high:g}. Pass plain pixels, from 0 to 1 or 255.")
    return np.asarray(np.rint(np.clip(values.astype(np.float32) * (255 / white), 0, 255)), np.uint8)


def from_array(source: Any) -> Image.Image:
    """Converts an array or tensor that is grey, or has its channels first or last, or is a batch of one."""
    values = to_numpy(source)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    channels = (1, 2, 3, 4)
    if values.ndim == 3 and values.shape[0] in channels and (values.shape[2] not in channels or is_tensor(source)):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if values.ndim != 2 and not (values.ndim == 3 and values.shape[2] in channels):
        raise InputError(f"An array of shape {values.shape} is not a picture. Pass [height, width, channels].")
    check_size(values.shape[1], values.shape[0], "The picture")
    return Image.fromarray(np.ascontiguousarray(_eight_bit(values)))


def from_cuda_image(image: Any) -> Array:
    """Copies a cudaImage of jetson-utils. The GPU may still be writing it, in memory that the CPU cannot see."""
    utils = sys.modules["jetson_utils"]
    order = re.match("rgba?|bgra?|gray", image.format)
    if not order:
        raise InputError(f"A cudaImage must be RGB, BGR or grey, not {image.format}. Use cudaConvertColor.")
    if not image.mapped:
        mapped = utils.cudaAllocMapped(like=image)
        utils.cudaMemcpy(dst=mapped, src=image)
        image = mapped
    utils.cudaDeviceSynchronize()
    values = np.array(utils.cudaToNumpy(image)[..., :3])  # the alpha of a camera's frame means nothing
    return values[..., ::-1] if order[0].startswith("bgr") else values


def _upright(image: Image.Image) -> Image.Image:
    """Returns the image turned as its EXIF orientation says, or the same image if it needs no turn."""
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation not in range(2, 9):
        return image
    # exif_transpose writes the other tags again, and fails if one is damaged. So it gets an image that shares the
    # pixels, and has only the orientation.
    bare = image._new(image.im)
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(bare, in_place=True)
    return bare


def _decode(image: Image.Image) -> Image.Image:
    image.load()
    image = _upright(image)
    if image.mode.startswith(("I", "F")):  # which Pillow would clip to 8 bits, not scale
        image = Image.fromarray(_eight_bit(np.asarray(image), white=65535 if ";16" in image.mode else None))
    if image.has_transparency_data:
        image = image.convert("LA") if image.mode == "La" else image
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def upright_rgb(image: Image.Image, label: str) -> Image.Image:
    """Returns upright RGB: the same image if it is that already, since a copy of a large photo is 100 MB."""
    check_size(*image.size, label)
    try:
        return _decode(image)
    except (InputError, MemoryError):
        raise
    except Exception as cause:  # each of Pillow's decoders fails in its own way
        raise InputError(f"{label} is broken: {cause}.") from None


def from_file(data: bytes, label: str) -> Image.Image:
    image = open_picture(io.BytesIO(data), label)
    # A JPEG decodes at a half or a quarter of its size for free. No model looks at a larger picture.
    width, height = (max(side * _MAX_USEFUL_SIDE // max(image.size), 1) for side in image.size)
    image.draft(None, (width, height))
    return upright_rgb(image, label)
