"""How Gemma 3 and Gemma 4 are shown a picture."""

import math
from pathlib import Path

from PIL import Image

from nano.config_file import Config
from nano.media.processor import (
    WIDEST_ASPECT,
    Grid,
    Normalization,
    TowerGeometry,
    central_square,
    fingerprint_of,
    read_processor_file,
)
from nano.media.resizing import resize
from nano.media.views import SquareView


class Gemma3View(SquareView):
    """Gemma 3's tiling: the whole picture, squeezed into one square."""

    token = placeholder = "<start_of_image>"
    row_token = "<image_soft_token>"
    default_resample = Image.Resampling.BILINEAR

    def markup(self, grid: Grid) -> str:
        return f"\n\n{self.token}{self.row_token * self.rows_per_tile}<end_of_image>\n\n"


class Gemma4View:
    """Gemma 4's tiling: one tile in the picture's shape, with as many cells as its budget of rows allows."""

    token = row_token = placeholder = "<|image|>"
    rows_per_tile = 1

    def __init__(self, folder: Path, tower: TowerGeometry, crop: bool, side: int | None) -> None:
        config = Config(read_processor_file(folder))
        for step, is_usual in {"do_resize": True, "do_rescale": True, "do_normalize": False}.items():
            config.option(step, is_usual, [is_usual])
        config.option("patch_size", 16, [tower.patch_size])
        config.option("pooling_kernel_size", 3, [tower.merge])
        self._cell = tower.patch_size * tower.merge
        self._budget: int = config.option("max_soft_tokens", 280, range(1, tower.rows_per_tile + 1))
        if side:
            self._budget = min(self._budget, (side // self._cell) ** 2)
        self._crop = crop
        self._resample = config.get("resample", Image.Resampling.BICUBIC.value)
        # Its processor leaves the centring of pixels to the model.
        self.normalize = Normalization(config.number("rescale_factor", 1 / 255), (0.5,) * 3, (0.5,) * 3)
        self.fingerprint = fingerprint_of("gemma4", self._cell, self._budget, crop, self._resample, self.normalize)

    def max_side(self, detail: str) -> int:
        stretch = WIDEST_ASPECT if self._crop else math.sqrt(WIDEST_ASPECT)
        return math.ceil(stretch * math.sqrt(self._budget) * self._cell)

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        width, height = (min(size), min(size)) if self._crop else size
        factor = math.sqrt(self._budget * self._cell**2 / (width * height))
        rows, columns = (math.floor(factor * side / self._cell) for side in (height, width))
        if not (rows and columns):  # A sliver is one cell thick.
            length = min(max(width, height) // min(width, height), self._budget)
            rows, columns = (1, length) if width >= height else (length, 1)
        return (rows, columns), [rows * columns]

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        image = central_square(image) if self._crop else image
        (rows, columns), _ = self.layout(image.size, detail)
        return [resize(image, (columns * self._cell, rows * self._cell), self._resample)]

    def markup(self, grid: Grid) -> str:
        return f"<|image>{self.row_token * math.prod(grid)}<image|>"
