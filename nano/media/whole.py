"""The tiling for an engine whose own library cuts up and normalizes pictures."""

from abc import ABC, abstractmethod
from functools import lru_cache

from PIL import Image

from nano.media.processor import WIDEST_ASPECT, Grid, Normalization, central_square, fingerprint_of

MEDIA_MARKER = "<__media__>"
"""Marks a picture whose engine adds the model's own tokens around it. A chat template gets this as plain text."""
LONGEST_SIDES = {"low": 1024, "high": 2048}
"""The length to which a longer picture is scaled down at each detail. The library's own limits then apply."""
_REMEMBERED_SIZES = 256


class WholePicture(ABC):
    """Hands a picture to the engine as one tile of unscaled RGB values. Its grid is the tile's height and width."""

    token: str
    row_token: str
    placeholder: str
    rows_per_tile = 1
    normalize = Normalization(1.0, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))

    def __init__(self, crop: bool) -> None:
        self._crop = crop
        self.fingerprint = fingerprint_of(type(self).__name__, crop)
        self.count_rows = lru_cache(_REMEMBERED_SIZES)(self._count_rows)

    @abstractmethod
    def _count_rows(self, grid: Grid) -> int:
        """Returns how many rows of a prompt the library makes of a picture of this height and width."""

    def max_side(self, detail: str) -> int:
        return LONGEST_SIDES[detail] * (WIDEST_ASPECT if self._crop else 1)

    def _grid(self, size: tuple[int, int], detail: str) -> Grid:
        width, height = (min(size), min(size)) if self._crop else size
        scale = min(LONGEST_SIDES[detail] / max(width, height), 1)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        grid = self._grid(size, detail)
        return grid, [self.count_rows(grid)]

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        height, width = self._grid(image.size, detail)
        image = central_square(image) if self._crop else image
        return [image.resize((width, height), Image.Resampling.BICUBIC)]

    def markup(self, grid: Grid) -> str:
        return self.row_token * self.count_rows(grid)
