"""Turns PIL images and arrays into upright 8-bit RGB, shrunk if they are larger than any model looks at."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from nano.arrays import Array, is_tensor, to_numpy
from nano.errors import InputError, NanoError
from nano.media.blocks import UPRIGHT, Box, Orientation, assemble, boxes
from nano.media.colours import Conversion, is_near_srgb, profile_conversion
from nano.media.limits import check_size, kept_size

_EXIF_ORIENTATIONS: dict[object, Orientation] = {
    2: Orientation(mirror_x=True),
    3: Orientation(mirror_x=True, mirror_y=True),
    4: Orientation(mirror_y=True),
    5: Orientation(swap=True),
    6: Orientation(mirror_y=True, swap=True),
    7: Orientation(mirror_x=True, mirror_y=True, swap=True),
    8: Orientation(mirror_x=True, swap=True),
}
_LONGEST_REASON = 200
_STRIP_PIXELS = 200_000


@contextmanager
def refusing_damage(label: str) -> Iterator[None]:
    """Turns a decoder's error into an InputError. Each decoder fails in its own way."""
    try:
        yield
    except (NanoError, MemoryError):
        raise
    except Exception as cause:
        raise InputError(f"{label} is broken: {str(cause)[:_LONGEST_REASON].rstrip('.')}.") from None


def _white_level(blocks: Iterable[Array]) -> int:
    """Infers the value of white, and refuses values that cannot be plain pixels.

    Floats go up to 1, or to 255 as in CUDA images. Integers use 8 bits or 16.
    """
    extremes = []
    is_float = has_fractions = False
    for values in blocks:
        if values.dtype.kind not in "buif":
            raise InputError(f"A picture cannot be an array of {values.dtype}.")
        extremes += [float(values.min()), float(values.max())]
        is_float = values.dtype.kind in "bf"
        has_fractions = has_fractions or (values.dtype.kind == "f" and bool((values != np.floor(values)).any()))
    low, high = float(np.min(extremes)), float(np.max(extremes))
    white = 65535 if high > 255 else 255
    if is_float:
        white = 1 if high <= 1.25 else 255
    # Pixels that were normalized for some other model would look black.
    normalized = has_fractions and white == 255 and high < 16
    in_range = -0.25 * max(high, 0) <= low and high <= 1.25 * white  # resizing overshoots a little
    if normalized or not in_range:
        raise InputError(f"The picture's values run from {low:g} to {high:g}. Pass plain pixels, from 0 to 1 or 255.")
    return white


def _eight_bit(values: Array, white: int) -> Image.Image:
    if values.dtype != np.uint8:
        values = np.asarray(np.rint(np.clip(values.astype(np.float32) * (255 / white), 0, 255)), np.uint8)
    return Image.fromarray(np.ascontiguousarray(values))


def _on_white(image: Image.Image) -> Image.Image:
    """Returns an 8-bit image as RGB, with white behind whatever is transparent."""
    if image.has_transparency_data:
        image = image.convert("LA") if image.mode == "La" else image
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _channels_last(source: Any) -> Array:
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
    return values


def from_array(source: Any) -> Image.Image:
    """Copies an array or tensor that is grey, or has its channels first or last, or is a batch of one."""
    values = _channels_last(source)
    size = values.shape[1], values.shape[0]
    check_size(*size, "The picture")
    kept = kept_size(size)
    if values.dtype == np.uint8 and values.shape[2:] == (3,) and kept == size:  # as a camera's frame is
        return _eight_bit(values, 255)  # Pillow's RGB never shares an array's memory.
    parts = {box: values[box[1] : box[3], box[0] : box[2]] for box in boxes((0, 0, *size))}
    white = 255 if values.dtype == np.uint8 else _white_level(parts.values())
    return assemble(((box, _on_white(_eight_bit(part, white))) for box, part in parts.items()), size, kept, UPRIGHT)


def as_array(image: Image.Image, max_side: int | None = None) -> Array:
    """Returns an RGB image as uint8 [height, width, 3], scaled down if it is longer than `max_side`.

    It works in strips, as `resize` and `np.asarray` would each make two copies of the whole.
    """
    scale = min(max_side / max(image.size), 1) if max_side else 1
    width, height = (max(round(side * scale), 1) for side in image.size)
    values = np.empty((height, width, 3), np.uint8)
    rows = max(round(_STRIP_PIXELS * scale / image.width), 1)
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        if scale == 1:
            strip = image.crop((0, top, width, bottom))
        else:
            box = 0, top * image.height / height, image.width, bottom * image.height / height
            strip = image.resize((width, bottom - top), Image.Resampling.BICUBIC, box)
        values[top:bottom] = np.asarray(strip)
    return values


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


def orientation_of(image: Image.Image) -> Orientation:
    return _EXIF_ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation), UPRIGHT)


def _colour_conversion(image: Image.Image) -> Conversion | None:
    """Returns the conversion to sRGB, if the image would look plainly wrong without it.

    Profiles near sRGB are left alone, so that everyday photos have the pixels that transformers gives a model.
    """
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes):
        return None
    if image.mode == "CMYK":
        return profile_conversion(profile, "CMYK")
    convert = profile_conversion(profile, "RGB")
    return None if convert is None or is_near_srgb(convert) else convert


def is_plain_rgb(image: Image.Image) -> bool:
    """Returns whether the image needs neither a conversion nor a turn."""
    is_opaque_rgb = image.mode == "RGB" and not image.has_transparency_data
    return is_opaque_rgb and orientation_of(image) == UPRIGHT and not _colour_conversion(image)


def _rgb_blocks(image: Image.Image) -> Iterator[tuple[Box, Image.Image]]:
    parts = list(boxes((0, 0, *image.size)))
    convert = _colour_conversion(image)
    white = 65535 if ";16" in image.mode else None
    if image.mode in ("I", "F"):
        white = _white_level(np.asarray(image.crop(box)) for box in parts)
    for box in parts:
        block = image.crop(box)
        if white:  # Pillow would clip these to 8 bits, not scale them.
            block = _eight_bit(np.asarray(block), white)
        if convert:
            yield box, convert(block if block.mode == "CMYK" else _on_white(block))
        else:
            yield box, _on_white(block)


def upright_rgb(image: Image.Image, enough_side: int | None = None) -> Image.Image:
    """Returns upright RGB at the size that is kept, which is the same image if it is that already."""
    image.load()
    kept = kept_size(image.size, enough_side)
    if kept == image.size and is_plain_rgb(image):
        return image
    return assemble(_rgb_blocks(image), image.size, kept, orientation_of(image))


def copy_pixels(source: Any) -> Image.Image:
    """Returns an upright RGB copy of an image, an array or a tensor."""
    if type(source).__name__ == "cudaImage":
        source = from_cuda_image(source)
    if isinstance(source, Image.Image):
        check_size(*source.size, "The picture")
        with refusing_damage("The picture"):
            image = upright_rgb(source)
        image = image.copy() if image is source else image
        image.info.clear()
        return image
    if hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
        return from_array(source)
    raise InputError(f"Cannot read a picture from a {type(source).__name__}. Pass a path, image or array.")
