"""Runs Pillow's resize on all cores. SmolVLM's processor enlarges to 2,048 pixels, which takes one core 0.15 s."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from PIL import Image, ImageOps

from nano.device.cpu import default_threads

_MIN_PIXELS_FOR_THREADS = 500_000
_MOST_THREADS = 8
_PIXELS_IN_STRIPS = 500_000
"""The most pixels of a large picture that the threads copy at one time."""


def _along(axis: int, image: Image.Image, length: int, resample: int, threads: int) -> Image.Image:
    """Resizes along one axis. Pillow resizes each line by itself, so threads can each take a strip of lines."""

    def pair(along: int, across: int) -> tuple[int, int]:
        return (across, along) if axis else (along, across)

    def resize_strip(edges: tuple[int, int]) -> None:
        strip = image.crop((*pair(0, edges[0]), *pair(image.size[axis], edges[1])))
        result.paste(strip.resize(pair(length, edges[1] - edges[0]), resample), pair(0, edges[0]))

    if image.size[axis] == length:
        return image
    lines = image.size[1 - axis]
    result = Image.new(image.mode, pair(length, lines), None)
    strips = threads * max(4, image.width * image.height // _PIXELS_IN_STRIPS)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(resize_strip, pairwise(lines * strip // strips for strip in range(strips + 1))))
    return result


def resize(image: Image.Image, size: tuple[int, int], resample: int) -> Image.Image:
    """Returns exactly the pixels of `image.resize`, which also resizes across and then down, except for a sliver.

    The result may be the same image, if it has that size already.
    """
    threads = min(default_threads(), _MOST_THREADS)
    sides = (*image.size, *size)
    is_small = max(image.width * image.height, size[0] * size[1]) < _MIN_PIXELS_FOR_THREADS
    is_sliver = max(sides) > 10 * min(sides)
    if threads == 1 or is_small or is_sliver:
        return image.resize(size, resample)
    return _along(1, _along(0, image, size[0], resample, threads), size[1], resample, threads)


def shrunk(image: Image.Image, side: int) -> Image.Image:
    """Returns the image, scaled down if it is longer than `side`."""
    return ImageOps.contain(image, (side, side)) if max(image.size) > side else image
