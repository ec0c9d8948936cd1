"""Converts wide-gamut and HDR colours to sRGB, which is what models were trained on."""

import io
import itertools
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.media.tone_mapping import FULL_SIGNAL, HLG, PQ, tone_map

Conversion = Callable[[Image.Image], Image.Image]

# The code points of ITU-T H.273, by which HEIF and AVIF files name their primaries.
BT2020 = 9
_DISPLAY_P3 = 12
_LINEAR_TO_SRGB = {
    BT2020: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    _DISPLAY_P3: ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0983)),
}
_LEVELS = 4096
_NEAR_SRGB = 12
"""A bound on the mean change to everyday colours, of 255. Display P3 makes 8, Adobe RGB 9, and BT.2020 15."""


@lru_cache(maxsize=4)
def profile_conversion(profile: bytes, mode: str) -> Conversion | None:
    """Returns the conversion from an ICC profile to sRGB. As viewers do, it ignores a damaged or unsuitable profile."""
    from PIL import ImageCms  # Most pictures have no profile.

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    return transform.apply


def is_near_srgb(convert: Conversion) -> bool:
    """Returns whether RGB looks much the same without the conversion, as Display P3 and Adobe RGB do."""
    colours = np.array([list(itertools.product((80, 128, 176), repeat=3))], np.uint8)
    converted = np.asarray(convert(Image.fromarray(colours)), np.int16)
    return bool(np.abs(converted - colours).mean() < _NEAR_SRGB)


@cache
def _linear_table() -> Array:
    signal = np.linspace(0, 1, _LEVELS)
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return np.asarray(light, np.float32)


@cache
def _srgb_table() -> Array:
    light = np.linspace(0, 1, _LEVELS)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(255 * signal), np.uint8)


def _levels(values: Array, count: int) -> Array:
    return np.asarray(np.clip(values * (count - 1) + 0.5, 0, count - 1), np.uint8 if count == 256 else np.uint16)


def to_srgb(signal: Array, primaries: int, transfer: int) -> Array:
    """Converts float32 [3, height, width], from 0 to 1, to uint8. HDR is tone-mapped as video is."""
    if transfer in (PQ, HLG):
        return tone_map(list(_levels(signal, FULL_SIGNAL + 1)), transfer, primaries).transpose(2, 0, 1)
    if primaries not in _LINEAR_TO_SRGB:
        return _levels(signal, 256)
    light = _linear_table()[_levels(signal, _LEVELS)]
    light = np.einsum("ij,jyx->iyx", np.array(_LINEAR_TO_SRGB[primaries], np.float32), light)
    return np.asarray(_srgb_table()[_levels(light, _LEVELS)])
