"""Turns and shrinks a picture one block at a time, so that no step needs a copy of the whole."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PIL import Image

from nano.media.limits import Size

Box = tuple[int, int, int, int]
"""The left, top, right and bottom edges of a part of a picture."""

_BLOCK_SIDE = 256
WORK_BYTES = 4_000_000
"""The memory that the copies of one block take, with a decoder's small buffers."""


class Orientation(NamedTuple):
    """How a stored picture becomes upright. It is mirrored first, and then its rows and columns are swapped."""

    mirror_x: bool = False
    mirror_y: bool = False
    swap: bool = False

    def then_mirror(self, left_right: bool) -> "Orientation":
        if left_right != self.swap:
            return self._replace(mirror_x=not self.mirror_x)
        return self._replace(mirror_y=not self.mirror_y)

    def then_turn_left(self) -> "Orientation":
        return self.then_mirror(left_right=True)._replace(swap=not self.swap)

    def upright_size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.swap else size

    def _mirrored(self, box: Box, size: Size) -> Box:
        left, top, right, bottom = box
        if self.mirror_x:
            left, right = size[0] - right, size[0] - left
        if self.mirror_y:
            top, bottom = size[1] - bottom, size[1] - top
        return left, top, right, bottom

    def _swapped(self, box: Box) -> Box:
        return (box[1], box[0], box[3], box[2]) if self.swap else box

    def upright_box(self, box: Box, stored_size: Size) -> Box:
        return self._swapped(self._mirrored(box, stored_size))

    def stored_box(self, box: Box, stored_size: Size) -> Box:
        return self._mirrored(self._swapped(box), stored_size)

    def upright_image(self, image: Image.Image) -> Image.Image:
        steps = (Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.TRANSPOSE)
        for is_needed, step in zip(self, steps, strict=True):
            if is_needed:
                image = image.transpose(step)
        return image


UPRIGHT = Orientation()


def boxes(area: Box) -> Iterator[Box]:
    """Cuts an area into blocks of about the same number of pixels, whatever its shape."""
    left, top, right, bottom = area
    if right <= left or bottom <= top:
        return
    width = min(_BLOCK_SIDE**2 // min(bottom - top, _BLOCK_SIDE), right - left)
    height = _BLOCK_SIDE**2 // width
    for y in range(top, bottom, height):
        for x in range(left, right, width):
            yield x, y, min(x + width, right), min(y + height, bottom)


def strips(image: Image.Image) -> Iterator[bytes]:
    """Yields the pixels in order, a few rows at a time."""
    rows = max(_BLOCK_SIDE**2 // image.width, 1)
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height))).tobytes()


def assemble(
    blocks: Iterable[tuple[Box, Image.Image]], size: Size, kept: Size, orientation: Orientation, mode: str = "RGB"
) -> Image.Image:
    """Returns the upright picture that the blocks make. It is stored at `size`, and is shrunk to `kept`."""
    result = Image.new(mode, orientation.upright_size(kept))
    for box, block in blocks:
        left, right = (round(x * kept[0] / size[0]) for x in box[0::2])
        top, bottom = (round(y * kept[1] / size[1]) for y in box[1::2])
        if left == right or top == bottom:  # A sliver can shrink to nothing.
            continue
        if kept != size:
            block = block.resize((right - left, bottom - top), Image.Resampling.BOX)
        result.paste(orientation.upright_image(block), orientation.upright_box((left, top, right, bottom), kept))
    return result
