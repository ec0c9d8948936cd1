"""How SmolVLM cuts a picture into square tiles: a grid of close-ups, and then a view of the whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from PIL import Image

from nano.architectures.spec import VisionTower
from nano.arrays import Array, ceil_div
from nano.media.processor import CENTRED_COLOURS, Grid, Normalization, central_square, read_processor
from nano.media.resizing import resize

_BORDER, _WHOLE = "<fake_token_around_image>", "<global-img>"


@dataclass(frozen=True)
class Tiles:
    token: ClassVar[str] = "<image>"
    placeholder: ClassVar[str] = "<image>\n"
    tile: int
    rows_per_tile: int
    longest_edge: int
    resample: int
    normalize: Normalization
    crop: bool
    direct: bool = False
    """Whether a lone tile is made in one step. The processor first enlarges a picture, which takes longer."""

    @staticmethod
    def read(folder: Path, tower: VisionTower, crop: bool, size: int | None) -> "Tiles":
        config = read_processor(folder)
        config.section("max_image_size").option("longest_edge", tower.image_size, [tower.image_size])
        tile, longest = size or tower.image_size, config.section("size").size("longest_edge", 4 * tower.image_size)
        return Tiles(
            tile=tile,
            rows_per_tile=(tile // tower.patch_size // tower.merge) ** 2,
            longest_edge=min(longest, 4096) * tile // tower.image_size,
            resample=config.get("resample", Image.Resampling.LANCZOS),
            normalize=Normalization.read(config, CENTRED_COLOURS),
            crop=crop,
            direct=size is not None,
        )

    def cut(self, image: Image.Image, detail: str) -> tuple[Grid, Iterator[Array]]:
        """The normalized tiles. The steps and their rounding are those of the model's own processor."""
        image = central_square(image) if self.crop else image
        if self.direct and detail == "low":
            return (0, 0), iter([self.normalize(resize(image, (self.tile, self.tile), self.resample))])
        width, height = image.size
        longest, aspect = self.longest_edge, width / height
        other = int(longest / aspect) if width >= height else int(longest * aspect)
        other = max(other + other % 2, 1)
        image = resize(image, (longest, other) if width >= height else (other, longest), self.resample)

        rows = columns = 0
        if detail == "high":
            rows, columns = self._grid(*image.size)
            image = resize(image, (columns * self.tile, rows * self.tile), self.resample)
            if rows == columns == 1:
                rows = columns = 0
        corners = [(column * self.tile, row * self.tile) for row in range(rows) for column in range(columns)]
        views = [image.crop((left, top, left + self.tile, top + self.tile)) for left, top in corners]
        views.append(resize(image, (self.tile, self.tile), self.resample))
        return (rows, columns), map(self.normalize, views)

    def _grid(self, width: int, height: int) -> Grid:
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
