"""How LFM2-VL is shown a picture: whole and in its own shape, or if it is large, as square tiles and a thumbnail."""

import math
from pathlib import Path

from PIL import Image

from nano.config_file import Config
from nano.errors import ModelError
from nano.files import read_json_object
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
from nano.media.views import fit_cells

_MOST_TILES = 100
"""The tokenizer has a mark for each tile of a grid of 10 by 10."""


def _check_marks(folder: Path) -> None:
    """Refuses a processor that leaves out the tokens around a picture and before its tiles."""
    path = folder / "processor_config.json"
    if path.exists():
        Config(read_json_object(path, ModelError)).option("use_image_special_tokens", True, [True])


def _grids(config: Config) -> list[tuple[int, int]]:
    """Returns the rows and columns of each grid into which a large picture may be cut, with the smallest first."""
    most = config.option("max_tiles", 10, range(1, _MOST_TILES + 1))
    if most == 1 or not config.flag("do_image_splitting", True):
        return []
    fewest = config.option("min_tiles", 2, range(1, most + 1))
    grids = [(rows, columns) for columns in range(1, most + 1) for rows in range(1, most // columns + 1)]
    return sorted((grid for grid in grids if math.prod(grid) >= fewest), key=math.prod)


class Lfm2Tiles:
    """LFM2-VL's tiling. It cuts pictures up only at high detail.

    A grid has four numbers: the rows and columns of tiles, and the cells down and across the view of the whole.
    A picture that lacks either has zeros for it.
    """

    token = row_token = placeholder = "<image>"
    rows_per_tile = 1

    def __init__(self, folder: Path, tower: TowerGeometry, crop: bool, side: int | None) -> None:
        config = read_processor(folder)
        _check_marks(folder)
        config.option("encoder_patch_size", 16, [tower.patch_size])
        config.option("downsample_factor", 2, [tower.merge])
        self._cell = cell = tower.patch_size * tower.merge
        self._capacity = tower.rows_per_tile
        self._tile: int = config.option("tile_size", 512, range(cell, tower.image_size + 1, cell))
        self._grids = _grids(config)
        self._has_thumbnail = config.flag("use_thumbnail", True)
        most = config.option("max_image_tokens", 256, range(1, self._capacity + 1))
        self._fewest_cells = config.size("min_image_tokens", 64)
        self._most_cells = {"high": most, "low": min(most, (side // cell) ** 2) if side else most}
        self._most_uncut_pixels = most * cell**2 * config.number("max_pixels_tolerance", 2.0)
        self._patch_size = tower.patch_size
        self._crop = crop
        self._resample = config.get("resample", Image.Resampling.BILINEAR.value)
        self.normalize = Normalization.read(config, CENTRED_COLOURS)
        self.fingerprint = fingerprint_of(vars(self))

    def max_side(self, detail: str) -> int:
        if detail == "high" and self._grids:
            side = self._tile * math.sqrt(math.prod(self._grids[-1]))
        else:
            side = self._cell * math.sqrt(self._most_cells[detail])
        return math.ceil(side * (WIDEST_ASPECT if self._crop else math.sqrt(WIDEST_ASPECT)))

    def _whole(self, width: int, height: int, detail: str) -> tuple[int, int]:
        """Returns the cells down and across the view of the whole."""
        cell = self._cell
        most = self._most_cells[detail]
        rounded = [max(round(side / cell), 1) for side in (height, width)]
        limits = min(self._fewest_cells, most) * cell**2, most * cell**2
        return fit_cells((height, width), rounded, cell, limits, self._capacity)

    def _tiles(self, width: int, height: int, detail: str) -> tuple[int, int]:
        """Returns the grid nearest to the picture's shape. Of equals, a larger wins if the picture half fills it."""
        rounded = [max(round(side / self._cell) * self._cell, self._patch_size) for side in (width, height)]
        if detail != "high" or not self._grids or math.prod(rounded) <= self._most_uncut_pixels:
            return 0, 0
        misfits = {(rows, columns): abs(width / height - columns / rows) for rows, columns in self._grids}
        least = min(misfits.values())
        nearest = [grid for grid, misfit in misfits.items() if misfit == least]
        half_filled = [grid for grid in nearest if 2 * width * height > math.prod(grid) * self._tile**2]
        return half_filled[-1] if half_filled else nearest[0]

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        width, height = (min(size), min(size)) if self._crop else size
        tiles = self._tiles(width, height, detail)
        if tiles == (1, 1):  # The only tile would be a view of the whole.
            tiles = (0, 0)
        lengths = [(self._tile // self._cell) ** 2] * math.prod(tiles)
        if lengths and not self._has_thumbnail:
            return (*tiles, 0, 0), lengths
        whole = self._whole(width, height, detail)
        return (*tiles, *whole), [*lengths, math.prod(whole)]

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        image = central_square(image) if self._crop else image
        (rows, columns, down, across), _ = self.layout(image.size, detail)
        tile = self._tile
        views = []
        if rows:
            scaled = resize(image, (columns * tile, rows * tile), self._resample)
            corners = [(column * tile, row * tile) for row in range(rows) for column in range(columns)]
            views = [scaled.crop((left, top, left + tile, top + tile)) for left, top in corners]
        if down:
            views.append(resize(image, (across * self._cell, down * self._cell), self._resample))
        return views

    def markup(self, grid: Grid) -> str:
        rows, columns, down, across = grid
        tile = self.row_token * (self._tile // self._cell) ** 2
        tiles = [f"<|img_row_{row + 1}_col_{column + 1}|>{tile}" for row in range(rows) for column in range(columns)]
        thumbnail = "<|img_thumbnail|>" if tiles and down else ""
        return f"<|image_start|>{''.join(tiles)}{thumbnail}{self.row_token * (down * across)}<|image_end|>"
