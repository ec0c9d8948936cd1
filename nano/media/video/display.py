"""Turns a decoded frame into the picture that a player would show."""

import math
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from nano.arrays import Array
from nano.errors import InputError
from nano.media import tone_mapping
from nano.media.limits import check_size
from nano.media.video.containers import NO_CROP, Crop
from nano.media.video.decoding import DecodedFrame, Matrix, rotation_matrix

# Colour matrices, as ITU-T H.273 numbers them. FFmpeg's scaler uses the same numbers.
_BT709 = 1
_BT601 = 5
_BT2020 = 9
_SCALER_MATRICES = {1: _BT709, 4: 4, 5: _BT601, 6: _BT601, 7: 7, 9: _BT2020, 10: _BT2020}
_UNSUPPORTED_MATRICES = {8: "YCgCo", 11: "YDzDx", 14: "ICtCp", 15: "IPT", 16: "YCgCo", 17: "YCgCo"}
_FULL_RANGE_FORMATS = ("yuvj", "gray", "ya", "mono")
"""The beginnings of the names of pixel formats that FFmpeg always takes to have the full range."""


def _as_decoded(picture: Any) -> DecodedFrame:
    return picture if isinstance(picture, DecodedFrame) else DecodedFrame(picture, matrix=rotation_matrix(picture))


def _is_hdr(decoded: DecodedFrame) -> bool:
    return decoded.transfer in (tone_mapping.PQ, tone_mapping.HLG)


def _has_alpha(frame: Any) -> bool:
    return bool(frame.format.has_palette) or any(component.is_alpha for component in frame.format.components)


def _tilt(matrix: Matrix) -> float:
    """Returns the degrees of an anticlockwise rotation that is no quarter turn, and otherwise 0."""
    a, b, _, _ = matrix
    degrees = -math.degrees(math.atan2(b, a))
    return degrees if abs(math.remainder(degrees, 90)) > 1 else 0


def _swaps_sides(matrix: Matrix) -> bool:
    a, b, _, _ = matrix
    return abs(b) > abs(a) and not _tilt(matrix)


def _oriented(pixels: Array, matrix: Matrix) -> Array:
    if tilt := _tilt(matrix):
        return np.asarray(Image.fromarray(pixels).rotate(tilt, Image.Resampling.BILINEAR))
    a, b, c, d = matrix
    across, down = a, d
    if _swaps_sides(matrix):
        pixels = pixels.transpose(1, 0, 2)
        across, down = c, b
    return np.ascontiguousarray(pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])


def _valid_crop(crop: Crop, width: int, height: int) -> Crop:
    """Returns the crop, or none if it does not fit the frame. The ffmpeg program ignores such a crop too."""
    fits = min(crop) >= 0 and crop.left + crop.right < width and crop.top + crop.bottom < height
    return crop if fits else NO_CROP


def fitted_size(width: float, height: float, max_side: int | None) -> tuple[int, int]:
    """Returns a size in whole pixels, shrunk if need be so that no side is over `max_side`."""
    scale = min(1, max_side / max(width, height, 1)) if max_side else 1
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _scaled_size(decoded: DecodedFrame, max_side: int | None) -> tuple[int, int]:
    """Returns the size of the picture before it is turned. Pixels are made square by changing the width."""
    frame = decoded.frame
    check_size(frame.width, frame.height, "its picture")
    crop = _valid_crop(decoded.crop, frame.width, frame.height)
    width = (frame.width - crop.left - crop.right) * decoded.pixel_aspect
    height = frame.height - crop.top - crop.bottom
    size = fitted_size(float(width), height, max_side)
    check_size(*size, "its picture")
    return size


def displayed_size(picture: Any, max_side: int | None = None) -> tuple[int, int]:
    """Returns the width and height that `displayed_rgb` gives, without converting anything."""
    if isinstance(picture, np.ndarray):
        return fitted_size(picture.shape[1], picture.shape[0], max_side)
    decoded = _as_decoded(picture)
    width, height = _scaled_size(decoded, max_side)
    return (height, width) if _swaps_sides(decoded.matrix) else (width, height)


def conversion_bytes(picture: Any, max_side: int | None = None) -> int:
    """Estimates the memory that `displayed_rgb` uses for a moment, beside the picture that it returns."""
    if isinstance(picture, np.ndarray):
        return 0
    decoded = _as_decoded(picture)
    frame = decoded.frame
    bytes_per_pixel = 6 if _is_hdr(decoded) else 12 if _has_alpha(frame) else 0
    if decoded.matrix[0] <= 0 or decoded.matrix[3] <= 0:
        bytes_per_pixel += 3
    deinterlaced = sum(plane.buffer_size for plane in frame.planes) if frame.interlaced_frame else 0
    return int(math.prod(_scaled_size(decoded, max_side)) * bytes_per_pixel + deinterlaced)


def _filtered(frame: Any, crop: Crop) -> Any:
    """Returns the frame deinterlaced and cropped, or the same frame if it needs neither."""
    filters = []
    if frame.interlaced_frame and min(frame.width, frame.height) >= 8:
        filters.append(("yadif", ""))  # Given one frame, it mends the combed parts and keeps the others sharp.
    if any(crop):
        size = f"iw-{crop.left + crop.right}:ih-{crop.top + crop.bottom}"
        filters.append(("crop", f"{size}:{crop.left}:{crop.top}:exact=1"))
    if not filters:
        return frame
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    graph.push(frame)
    graph.push(None)
    return graph.pull()


def _converted(decoded: DecodedFrame, size: tuple[int, int], format: str) -> Any:
    """Scales a frame and converts it to a kind of RGB, in one pass."""
    frame = _filtered(decoded.frame, _valid_crop(decoded.crop, decoded.frame.width, decoded.frame.height))
    if name := _UNSUPPORTED_MATRICES.get(frame.colorspace):
        raise InputError(f"its colours are coded as {name}, which nano cannot show. Convert it to BT.709")
    matrix = _SCALER_MATRICES.get(frame.colorspace, _BT2020 if _is_hdr(decoded) else _BT601)
    colours: dict[str, Any] = {}
    if not frame.format.is_rgb and not frame.format.has_palette:
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith(_FULL_RANGE_FORMATS)
        colours = {
            "src_colorspace": matrix,
            "src_color_range": ColorRange.JPEG if is_full else ColorRange.MPEG,
            # RGB has no matrix, but PyAV 14 applies the source's only if this one differs from it.
            "dst_colorspace": _BT709 if matrix == _BT601 else _BT601,
            "dst_color_range": ColorRange.JPEG,
        }
    return VideoReformatter().reformat(frame, *size, format, interpolation="BICUBIC", **colours)


def _rgb(decoded: DecodedFrame, size: tuple[int, int]) -> Array:
    if _is_hdr(decoded):
        width, height = size
        planes = _converted(decoded, size, f"gbrp{tone_mapping.BITS}le").planes
        green, blue, red = (np.ndarray((height, width), "<u2", plane, strides=(plane.line_size, 2)) for plane in planes)
        return tone_mapping.tone_map([red, green, blue], decoded.transfer, decoded.primaries)
    if _has_alpha(decoded.frame):  # It is shown on white, as a photo is.
        picture = Image.fromarray(_converted(decoded, size, "rgba").to_ndarray())
        background = Image.new("RGB", size, "white")
        background.paste(picture, mask=picture)
        return np.asarray(background)
    return np.asarray(_converted(decoded, size, "rgb24").to_ndarray())


def displayed_rgb(picture: Any, max_side: int | None = None) -> Array:
    """Returns a DecodedFrame, one of PyAV's frames or an RGB array as upright RGB, with no side over `max_side`."""
    if isinstance(picture, np.ndarray):
        if not max_side or max(picture.shape[:2]) <= max_side:
            return picture
        picture = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(picture), "rgb24")
    decoded = _as_decoded(picture)
    try:
        return _oriented(_rgb(decoded, _scaled_size(decoded, max_side)), decoded.matrix)
    except av.FFmpegError as cause:
        raise InputError(f"its {decoded.frame.format.name} pictures cannot be made RGB: {cause.strerror}") from None
