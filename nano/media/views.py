"""Towers that see a picture whole: LLaVA's as a square, and Qwen3-VL's in the picture's own shape."""

import math
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from nano.architectures.clip import Square
from nano.architectures.spec import VisionTower
from nano.arrays import Array
from nano.media.processor import OPENAI_COLOURS, Grid, Normalization, central_square, fingerprint_of, read_processor

_LOW_DETAIL_PATCHES = 1024


class SquareView:
    token, placeholder = "<image>", "<image>\n"

    def __init__(self, folder: Path, tower: VisionTower, crop: bool, size: int | None) -> None:
        self._square, self._crop, self.rows_per_tile = Square.read(folder, tower), crop, tower.rows_per_tile
        self.fingerprint = fingerprint_of(self._square, crop, self.rows_per_tile)

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        return (1, 1), [self.rows_per_tile]

    def cut(self, image: Image.Image, detail: str) -> tuple[Grid, Iterator[Array]]:
        return (1, 1), iter([self._square.cut(central_square(image) if self._crop else image)])

    def markup(self, grid: Grid) -> str:
        return self.token * self.rows_per_tile


class NativeView:
    """The grid is of cells, each of which becomes a row of the prompt."""

    token, placeholder = "<|image_pad|>", "<|vision_start|><|image_pad|><|vision_end|>"
    rows_per_tile = 1

    def __init__(self, folder: Path, tower: VisionTower, crop: bool, side: int | None) -> None:
        config = read_processor(folder)
        for key, value in (("patch_size", tower.patch_size), ("merge_size", tower.merge)):
            config.option(key, value, [value])
        self._cell, self._crop = tower.patch_size * tower.merge, crop
        self._resample, self._normalize = (
            config.get("resample", Image.Resampling.BICUBIC.value),
            Normalization.read(config, OPENAI_COLOURS),
        )
        size = config.section("size")
        self._least = config.size("min_pixels", size.size("shortest_edge", 56 * 56))
        most = min(config.size("max_pixels", size.size("longest_edge", 28 * 28 * 1280)), tower.image_size**2)
        low = side**2 if side else _LOW_DETAIL_PATCHES * tower.patch_size**2
        self._most = {"high": most, "low": min(most, low)}
        self.fingerprint = fingerprint_of(self._cell, crop, self._resample, self._normalize, self._least, self._most)

    def _grid(self, height: int, width: int, most: int) -> Grid:
        """With the rounding of the model's own processor."""
        cell, least = self._cell, min(self._least, most)
        cells = [round(side / cell) for side in (height, width)]
        if math.prod(cells) * cell**2 > most:
            cells = [max(math.floor(side / math.sqrt(height * width / most) / cell), 1) for side in (height, width)]
        elif math.prod(cells) * cell**2 < least:
            cells = [math.ceil(side * math.sqrt(least / (height * width)) / cell) for side in (height, width)]
        # Rounding up can pass the limit, and the tower has room for no more.
        longer = int(cells[1] > cells[0])
        cells[longer] = max(min(cells[longer], most // cell**2 // min(cells)), 1)
        return cells[0], cells[1]

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        width, height = (min(size), min(size)) if self._crop else size
        rows, columns = self._grid(height, width, self._most[detail])
        return (rows, columns), [rows * columns]

    def cut(self, image: Image.Image, detail: str) -> tuple[Grid, Iterator[Array]]:
        image = central_square(image) if self._crop else image
        (rows, columns), _ = self.layout(image.size, detail)
        view = image.resize((columns * self._cell, rows * self._cell), self._resample)
        return (rows, columns), iter([self._normalize(view)])

    def markup(self, grid: Grid) -> str:
        return self.token * math.prod(grid)
