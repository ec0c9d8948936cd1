"""How SmolVLM cuts a picture into square tiles: a grid of close-ups, and then a view of the whole."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from PIL import Image

from nano.arrays import ceil_div
from nano.media.processor import (
    CENTRED_COLOURS,
    WIDEST_ASPECT,
    Grid,
    Normalization,
    TowerGeometry,
    central_square,
    fingerprint_of,
    read_processor,
)
from nano.media.resizing import resize

_BORDER = "<fake_token_around_image>"
_WHOLE = "<global-img>"


@dataclass(frozen=True)
class Tiles:
    """SmolVLM's tiling. Its steps and their rounding are those of the model's own processor."""

    token: ClassVar[str] = "<image>"
    row_token: ClassVar[str] = token
    placeholder: ClassVar[str] = "<image>\n"
    tile: int
    """The side of a tile, in pixels."""
    rows_per_tile: int
    longest_edge: int
    resample: int
    normalize: Normalization
    crop: bool
    direct: bool = False
    """Whether a lone tile is made in one step. The processor first enlarges a picture, which takes longer."""

    @staticmethod
    def read(folder: Path, tower: TowerGeometry, crop: bool, size: int | None) -> "Tiles":
        config = read_processor(folder)
        config.section("max_image_size").option("longest_edge", tower.image_size, [tower.image_size])
        tile = size or tower.image_size
        longest = config.section("size").size("longest_edge", 4 * tower.image_size)
        return Tiles(
            tile=tile,
            rows_per_tile=(tile // tower.patch_size // tower.merge) ** 2,
            longest_edge=min(longest, 4096) * tile // tower.image_size,
            resample=config.get("resample", Image.Resampling.LANCZOS.value),
            normalize=Normalization.read(config, CENTRED_COLOURS),
            crop=crop,
            direct=size is not None,
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self)

    def max_side(self, detail: str) -> int:
        if self.crop:  # Only the shorter side counts.
            return WIDEST_ASPECT * (self.longest_edge if detail == "high" else self.tile)
        return self.longest_edge

    def _enlarged(self, width: int, height: int) -> tuple[int, int]:
        """Returns the size to which the processor first scales a picture. Its shorter side is even."""
        longest = self.longest_edge
        aspect = width / height
        shorter = int(longest / aspect) if width >= height else int(longest * aspect)
        shorter = max(shorter + shorter % 2, 1)
        return (longest, shorter) if width >= height else (shorter, longest)

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        width, height = (min(size), min(size)) if self.crop else size
        rows, columns = self._grid(*self._enlarged(width, height)) if detail == "high" else (0, 0)
        if rows == columns == 1:  # the only close-up would be the view of the whole
            rows = columns = 0
        return (rows, columns), [self.rows_per_tile] * (rows * columns + 1)

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        image = central_square(image) if self.crop else image
        if self.direct and detail == "low":
            return [resize(image, (self.tile, self.tile), self.resample)]

        (rows, columns), _ = self.layout(image.size, detail)
        image = resize(image, self._enlarged(*image.size), self.resample)
        if detail == "high":
            image = resize(image, (max(columns, 1) * self.tile, max(rows, 1) * self.tile), self.resample)
        corners = [(column * self.tile, row * self.tile) for row in range(rows) for column in range(columns)]
        close_ups = [image.crop((left, top, left + self.tile, top + self.tile)) for left, top in corners]
        return [*close_ups, resize(image, (self.tile, self.tile), self.resample)]

    def _grid(self, width: int, height: int) -> Grid:
        """Returns the grid of close-ups for an enlarged picture."""
        along = ceil_div(max(width, height), self.tile)
        other = along * self.tile / (width / height) if width >= height else along * self.tile * (width / height)
        across = max(math.ceil(int(other) / self.tile), 1)
        return (across, along) if width >= height else (along, across)

    def markup(self, grid: Grid) -> str:
        tile = self.token * self.rows_per_tile
        lines = [
            "".join(f"{_BORDER}<row_{row + 1}_col_{column + 1}>{tile}" for column in range(grid[1])) + "\n"
            for row in range(grid[0])
        ]
        return "".join(lines) + ("\n" if lines else "") + f"{_BORDER}{_WHOLE}{tile}{_BORDER}"
