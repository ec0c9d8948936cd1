"""Reads the formats that Pillow decodes, and estimates the memory that each of its decoders takes."""

import math
import warnings
from typing import IO, Any

from PIL import ExifTags, GifImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from nano.errors import InputError
from nano.media.blocks import WORK_BYTES
from nano.media.formats.reader import file_size
from nano.media.limits import check_size, image_bytes, kept_size, max_pixels
from nano.media.pixels import is_plain_rgb, upright_rgb

# Pillow knows more, but some of those (EPS) run other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "TGA")
_WIDEST_PIXEL_BYTES = 8
_TIFF_YCBCR = 6
_ORIENTATION_TEXTS = {"exif", "Raw profile type exif", "XML:com.adobe.xmp"}
_NEVER_DISPOSE: Any = property(lambda image: 0, lambda image, method: None)
"""Keeps Pillow from filling a whole canvas for an animation's second frame, which it does as it reads the header."""


class _StillGif(GifImagePlugin.GifImageFile):
    disposal_method = _NEVER_DISPOSE


class _PngChunks(PngImagePlugin.PngStream):
    """Keeps only the texts that may give an orientation. A file of 70 kB can hold texts that take 250 MB."""

    def check_text_memory(self, chunklen: int) -> None:
        """Drops the other texts. Pillow calls this after each one that it reads."""
        super().check_text_memory(chunklen)
        for key in self.im_text.keys() - _ORIENTATION_TEXTS:
            del self.im_text[key]
            self.im_info.pop(key, None)


class _StillPng(PngImagePlugin.PngImageFile):
    dispose_op = _NEVER_DISPOSE

    def __setattr__(self, name: str, value: Any) -> None:
        """Puts our reader of chunks in the place of Pillow's, before that has read any."""
        is_reader = type(value) is PngImagePlugin.PngStream
        super().__setattr__(name, _PngChunks(value.fp) if is_reader else value)


def pillow_formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature == b"GIF8":
        return _StillGif(file)
    if signature == b"\x89PNG":
        return _StillPng(file)
    return Image.open(file, formats=pillow_formats())


def open_header(file: IO[bytes], label: str) -> ImageFile.ImageFile:
    """Reads a picture's header and checks its format and size. No pixels are decoded yet."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # the limit is ours to apply
            image = _open(file)
    except Image.DecompressionBombError:
        limit = min(max_pixels(), 2 * (Image.MAX_IMAGE_PIXELS or 0))
        raise InputError(f"{label} is too large: it is over {limit / 1e6:.0f} megapixels. Shrink it.") from None
    except Exception:  # each of Pillow's readers fails in its own way
        raise InputError(
            f"{label} is broken, or is not a picture in one of these formats: {', '.join(FORMATS)}, HEIC."
        ) from None
    check_size(*image.size, label)
    return image


def _tiff_bytes(image: TiffImagePlugin.TiffImageFile, file_bytes: int) -> int:
    """Returns the memory of a strip or tile, which can be the whole picture, and of the copy that Pillow turns."""
    tags = image.tag_v2
    width = tags.get(TiffImagePlugin.TILEWIDTH, tags[TiffImagePlugin.IMAGEWIDTH])
    height = tags[TiffImagePlugin.IMAGELENGTH]
    rows = tags.get(TiffImagePlugin.TILELENGTH, min(tags.get(TiffImagePlugin.ROWSPERSTRIP, height), height))
    bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) * tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _TIFF_YCBCR:
        bits += 32  # libtiff converts it to RGBA.
    size = 0
    if image.info.get("compression") != "raw":  # libtiff maps the whole file.
        size += file_bytes + int(rows) * math.ceil(width * bits / 8)
    if tags.get(ExifTags.Base.Orientation, 1) != 1:
        size += image_bytes(image.size, image.mode) + 8 * max(image.size)
    return size


class PillowReader:
    """Reads a picture's first frame with Pillow."""

    def __init__(self, file: IO[bytes], label: str, enough_side: int | None) -> None:
        self._file = file
        self._label = label
        self._enough_side = enough_side
        self._image = open_header(file, label)
        self.stored_size = self._image.size
        self._draft()
        self.kept_size = kept_size(self._image.size, enough_side)

    def _draft(self) -> None:
        """Has the decoder make a smaller picture, if it can."""

    def _decoder_bytes(self) -> int:
        """Returns the memory that the decoder takes beside the image that it fills."""
        image = self._image
        pixels = math.prod(image.size)
        rows = 3 * _WIDEST_PIXEL_BYTES * image.width
        if image.format == "WEBP":  # It has two canvases, the bytes that it hands over, and a plane of alpha.
            return 13 * pixels + 2 * file_size(self._file)
        if image.format == "AVIF":  # It has planes of up to 16 bits, RGBA, and the bytes that it hands over.
            return 18 * pixels + 2 * file_size(self._file) + WORK_BYTES
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            return rows + _tiff_bytes(image, file_size(self._file))
        # The decoders that are written in Python collect all the pixels, and then copy them.
        if any(tile[0] in Image.DECODERS for tile in image.tile):
            return rows + 3 * image_bytes(image.size, image.mode)
        return rows

    def peak_bytes(self) -> int:
        image = self._image
        peak = WORK_BYTES + image_bytes(image.size, image.mode) + self._decoder_bytes()
        # A PNG may give its orientation after its pixels, so asking for that would decode it.
        if image.format == "PNG" or self.kept_size != image.size or not is_plain_rgb(image):
            peak += image_bytes(self.kept_size)
        return peak

    def _load(self) -> None:
        self._image.load()

    def decode(self) -> Image.Image:
        try:
            self._load()
            # The result shares the pixels, but none of the decoder's buffers.
            result = upright_rgb(self._image, self._enough_side)
            result = result._new(result.im)
        finally:
            del self._image
        result.info.clear()  # A saved copy must not be turned or made transparent a second time.
        return result
