"""Maps HDR video and photos (PQ and HLG, as ITU-R BT.2100 defines them) to 8-bit BT.709."""

from functools import cache

import numpy as np

from nano.arrays import Array

PQ = 16
HLG = 18
"""The numbers of the two transfer functions in ITU-T H.273."""
BITS = 12
"""The depth of the RGB signal that is taken."""

FULL_SIGNAL = 255 << (BITS - 8)
"""The level that FFmpeg's scaler gives the top of the range."""
_WHITE_NITS = 203
"""The brightness of white paper in HDR (ITU-R BT.2408). All light here is in multiples of it."""
_HLG_PEAK_NITS = 1000
_KNEE = 0.5
"""Light up to this level is kept as it is. All above it is compressed into the rest of the range."""
_DISPLAY_GAMMA = 2.4
_LEVELS = 65535
_STRIP_PIXELS = 32768
"""The pixels that are mapped at a time. Their floats stay in the processor's cache."""

_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_TO_BT709 = {
    1: np.eye(3),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]),  # Display P3
}
"""The matrices for other primaries than BT.2020's, by their number in H.273."""


@cache
def _light_table(transfer: int) -> Array:
    """Returns the light for each level of the signal: that of the display for PQ, and that of the scene for HLG."""
    signal = np.minimum(np.arange(2**BITS) / FULL_SIGNAL, 1)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        return np.asarray(nits / _WHITE_NITS, np.float32)
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright).astype(np.float32)


@cache
def _gamma_table() -> Array:
    return np.asarray(np.rint(255 * np.linspace(0, 1, _LEVELS + 1) ** (1 / _DISPLAY_GAMMA)), np.uint8)


def _map_strip(signal: Array, transfer: int, to_bt709: Array) -> Array:
    """Maps a signal of shape [3, pixels] to 8 bits. It uses einsum, because a matrix product would start threads."""
    light = _light_table(transfer).take(signal, mode="clip")
    if transfer == HLG:  # The display has a gamma of 1.2 on luminance.
        light *= np.einsum("c,cp->p", _BT2020_LUMA, light) ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
    light = np.einsum("oc,cp->op", to_bt709, light)
    np.maximum(light, 0, out=light)
    # All three channels get the gain of the brightest, which keeps the hue. The curve has no corner, and never clips.
    brightest = np.maximum(light.max(axis=0), _KNEE)
    compressed = 1 - (1 - _KNEE) ** 2 / (brightest + (1 - 2 * _KNEE))
    light *= compressed / brightest * _LEVELS
    return np.asarray(_gamma_table().take(light.astype(np.intp), mode="clip"))


def tone_map(planes: list[Array], transfer: int, primaries: int) -> Array:
    """Returns uint8 RGB [height, width, 3] for the red, green and blue planes of an HDR signal."""
    height, width = planes[0].shape
    to_bt709 = _TO_BT709.get(primaries, _BT2020_TO_BT709).astype(np.float32)
    pixels = np.empty((height, width, 3), np.uint8)
    rows = max(_STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        signal = np.stack([plane[top : top + rows] for plane in planes]).reshape(3, -1)
        for channel, values in enumerate(_map_strip(signal, transfer, to_bt709)):
            pixels[top : top + rows, :, channel] = values.reshape(-1, width)
    return pixels
