"""Pillow's resize on all cores. SmolVLM's processor goes by way of 2,048 pixels, which takes one core 0.15 s."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from PIL import Image

from nano.device.cpu import default_threads

_WORTH_SHARING = 500_000
_MOST_THREADS = 8


def _along(axis: int, image: Image.Image, length: int, resample: int, threads: int) -> Image.Image:
    """Each line along the axis is resized by itself, so strips of them can be too."""

    def pair(along: int, across: int) -> tuple[int, int]:
        return (across, along) if axis else (along, across)

    def resize_strip(edges: tuple[int, int]) -> None:
        strip = image.crop((*pair(0, edges[0]), *pair(image.size[axis], edges[1])))
        result.paste(strip.resize(pair(length, edges[1] - edges[0]), resample), pair(0, edges[0]))

    lines = image.size[1 - axis]
    result, strips = Image.new(image.mode, pair(length, lines), None), 4 * threads
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(resize_strip, pairwise(lines * strip // strips for strip in range(strips + 1))))
    return result


def resize(image: Image.Image, size: tuple[int, int], resample: int) -> Image.Image:
    """The very same pixels as `image.resize`, which also goes across and then down, unless a picture is a sliver."""
    threads, sides = min(default_threads(), _MOST_THREADS), (*image.size, *size)
    if (
        threads == 1
        or max(image.width * image.height, size[0] * size[1]) < _WORTH_SHARING
        or max(sides) > 10 * min(sides)
    ):
        return image.resize(size, resample)
    return _along(1, _along(0, image, size[0], resample, threads), size[1], resample, threads)
