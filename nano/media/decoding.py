"""Decodes picture files in borrowed memory. The header says how much, so a refusal comes before the work."""

import logging
import math
import traceback
from collections.abc import Callable
from functools import cache
from typing import IO, TypeVar

from PIL import Image

from nano.device import shares
from nano.device.memory import return_freed_heap
from nano.errors import TooLarge
from nano.media.blocks import WORK_BYTES
from nano.media.formats import jpeg
from nano.media.formats.heif import HeifReader, is_heif
from nano.media.formats.pillow import PillowReader, pillow_formats
from nano.media.formats.reader import Reader, file_size
from nano.media.limits import Size, image_bytes
from nano.media.pixels import refusing_damage

logger = logging.getLogger(__name__)

T = TypeVar("T")

SMALL_PIXELS = 1920 * 1200
"""The most pixels in a picture that is handled as a camera's frame is, with no loan once it is decoded."""
_SIDES_WHEN_SHORT_OF_MEMORY = (1500, 1000)
_WORTH_RETURNING_BYTES = 30_000_000


def open_reader(file: IO[bytes], label: str, enough_side: int | None = None) -> Reader:
    """Reads the header. The picture may be shrunk as it is decoded, but not to less than `enough_side` long."""
    file.seek(0)
    start = file.read(12)
    with refusing_damage(label):
        if start.startswith(jpeg.SIGNATURE):
            return jpeg.JpegReader(file, label, enough_side)
        if is_heif(start):
            heif = HeifReader(file, label, enough_side)
            if not heif.is_ordinary_avif or "AVIF" not in pillow_formats():
                return heif
        if start.startswith(b"RIFF") or start[4:8] == b"ftyp":  # Pillow reads all of a WebP or AVIF to find its size.
            with shares.borrow_memory(label, 2 * file_size(file)):
                return PillowReader(file, label, enough_side)
        return PillowReader(file, label, enough_side)


def _loan_size(peak: int, size: Size) -> int:
    """Returns the memory for decoding a picture, and then for making one copy of it."""
    return peak if math.prod(size) <= SMALL_PIXELS else max(peak, 2 * image_bytes(size) + WORK_BYTES)


def _free_frames(error: BaseException | None) -> None:
    """Frees the half-decoded picture that an error's traceback holds, as the error outlives the loan."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def use_in_loan(
    what: str, peak: int, size: Size, load: Callable[[], Image.Image], use: Callable[[Image.Image], T]
) -> T:
    """Returns `use(load())`, in borrowed memory. `load` takes `peak` bytes to make an image of that size."""
    loan = _loan_size(peak, size)
    with shares.borrow_memory(what, loan):
        try:
            return use(load())
        except Exception as error:
            _free_frames(error)
            raise
        finally:
            if loan > _WORTH_RETURNING_BYTES:  # The next borrower may be on a thread that cannot reuse this heap.
                return_freed_heap()


@cache
def _warn_of_shrinking() -> None:
    logger.warning("Memory is short, so large photos are decoded at a lower resolution.")


class Decoder:
    """Decodes a picture file, at a lower resolution if there is no memory for the one that is wanted."""

    def __init__(self, file: IO[bytes], label: str, enough_side: int | None = None) -> None:
        self._file = file
        self._label = label
        self.enough_side = enough_side
        """The side down to which the picture may be shrunk. `decode` lowers it if memory is short."""

    def _decode_once(self, use: Callable[[Image.Image], T]) -> T:
        reader = open_reader(self._file, self._label, self.enough_side)
        with refusing_damage(self._label):
            peak = reader.peak_bytes()

        def load() -> Image.Image:
            with refusing_damage(self._label):
                return reader.decode()

        width, height = reader.stored_size
        what = f"{self._label} ({width} x {height})"
        try:
            return use_in_loan(what, peak, reader.kept_size, load, use)
        except MemoryError:  # under a limit on the address space
            raise TooLarge(f"{what} does not fit in memory.") from None

    def decode(self, use: Callable[[Image.Image], T]) -> T:
        """Returns what `use` makes of the pixels. The loan ends with it, so that should be small."""
        wanted = self.enough_side
        smaller = [side for side in _SIDES_WHEN_SHORT_OF_MEMORY if wanted is None or side < wanted]
        while True:
            try:
                result = self._decode_once(use)
                break
            except TooLarge as refusal:
                if not smaller:
                    raise TooLarge(f"{refusal} Shrink it, or save it as a baseline JPEG.") from None
                self.enough_side = smaller.pop(0)
        if self.enough_side != wanted:
            _warn_of_shrinking()
        return result
