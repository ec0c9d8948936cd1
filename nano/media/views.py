"""The views in which a tower sees a picture whole: as a square, or in the picture's own shape."""

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from nano.arrays import Array
from nano.config_file import Config
from nano.errors import ModelError
from nano.media.processor import (
    CENTRED_COLOURS,
    OPENAI_COLOURS,
    WIDEST_ASPECT,
    Grid,
    Normalization,
    TowerGeometry,
    central_square,
    fingerprint_of,
    read_processor,
)

_LOW_DETAIL_PATCHES = 1024


@dataclass(frozen=True)
class Square:
    """The preprocessing of CLIP, SigLIP and OWL-ViT, which makes one normalized square of a picture."""

    side: int
    shortest_edge: int | None
    """The length to which the shorter side is scaled before a centre crop. None squeezes the whole picture."""
    resample: int
    normalize: Normalization

    @staticmethod
    def read(folder: Path, tower: TowerGeometry, default_resample: int = Image.Resampling.BICUBIC) -> "Square":
        config = read_processor(folder)
        side = tower.image_size
        square = [side, {"height": side, "width": side}]
        config.option("do_pad", False, [False])
        if tower.detects:  # Its boxes are in fractions of the whole picture.
            config.option("do_center_crop", False, [False])
            config.option("size", 768, [*square, [side, side]])
            shortest = None
        elif tower.is_siglip:
            config.option("size", 224, square)
            shortest = None
        else:
            config.option("do_center_crop", True, [True])
            config.option("crop_size", 224, square)
            size = config.get("size", 224)
            shortest = Config(size if isinstance(size, dict) else {"shortest_edge": size}).size("shortest_edge")
            if shortest < side:
                raise ModelError(f"{folder}: pictures are scaled to {shortest}, which is less than the tower's {side}.")
        return Square(
            side=side,
            shortest_edge=shortest,
            resample=config.get("resample", int(default_resample)),
            normalize=Normalization.read(config, CENTRED_COLOURS if tower.is_siglip else OPENAI_COLOURS),
        )

    @property
    def max_side(self) -> int:
        """The longest side beyond which a larger picture shows the tower nothing more."""
        return WIDEST_ASPECT * (self.shortest_edge or self.side)

    def _centre_crop(self, length: int, shortest: int) -> tuple[float, float]:
        """Returns where the crop starts and stops along one side, in the picture's own pixels.

        Scaling first, as the processor does, would blow a thin strip up to gigabytes.
        """
        scaled = int((self.shortest_edge or 0) * length / shortest)
        start = (scaled - self.side) // 2
        return start * length / scaled, (start + self.side) * length / scaled

    def view(self, image: Image.Image) -> Image.Image:
        box = None
        if self.shortest_edge:
            left, right = self._centre_crop(image.width, min(image.size))
            top, bottom = self._centre_crop(image.height, min(image.size))
            box = (left, top, right, bottom)
        return image.resize((self.side, self.side), self.resample, box)

    def cut(self, image: Image.Image) -> Array:
        return self.normalize(self.view(image))


class SquareView:
    """LLaVA's tiling: one square, whatever the picture's shape and the detail."""

    token = "<image>"
    row_token = token
    placeholder = "<image>\n"
    default_resample = Image.Resampling.BICUBIC

    def __init__(self, folder: Path, tower: TowerGeometry, crop: bool, size: int | None) -> None:
        self._square = Square.read(folder, tower, self.default_resample)
        self._crop = crop
        self.normalize = self._square.normalize
        self.rows_per_tile = tower.rows_per_tile
        self.fingerprint = fingerprint_of(self._square, crop, self.rows_per_tile)

    def max_side(self, detail: str) -> int:
        return self._square.max_side

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        return (1, 1), [self.rows_per_tile]

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        return [self._square.view(central_square(image) if self._crop else image)]

    def markup(self, grid: Grid) -> str:
        return self.token * self.rows_per_tile


class PaddedView(SquareView):
    """The tiling of LLaVA's image_aspect_ratio="pad": bars of the mean colour make the picture a square."""

    def __init__(self, folder: Path, tower: TowerGeometry, crop: bool, size: int | None) -> None:
        super().__init__(folder, tower, crop, size)
        self.fingerprint = fingerprint_of(self.fingerprint, "padded")

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        """Scales the longer side before it pads the shorter, or a thin strip would become gigabytes of bars."""
        image = central_square(image) if self._crop else image
        longest = max(image.size)
        edge = self._square.shortest_edge or self._square.side
        if image.width >= image.height:
            scaled, padded, corner = (edge, image.height), (edge, longest), (0, (longest - image.height) // 2)
        else:
            scaled, padded, corner = (image.width, edge), (longest, edge), ((longest - image.width) // 2, 0)
        canvas = Image.new("RGB", padded, tuple(int(255 * mean) for mean in self.normalize.mean))
        canvas.paste(image.resize(scaled, self._square.resample), corner)
        return [self._square.view(canvas.resize((edge, edge), self._square.resample))]


def fit_cells(
    sides: tuple[int, int], rounded: list[int], cell: int, limits: tuple[int, int], capacity: int
) -> tuple[int, int]:
    """Returns the cells along each of a picture's sides, as `smart_resize` does in Qwen's and LFM2's processors.

    They are the `rounded` ones, unless their pixels are outside the `limits`. There are never more than `capacity`.
    """
    min_pixels, max_pixels = limits
    cells = list(rounded)
    if math.prod(cells) * cell**2 > max_pixels:
        shrink = math.sqrt(math.prod(sides) / max_pixels)
        cells = [max(math.floor(side / shrink / cell), 1) for side in sides]
    elif math.prod(cells) * cell**2 < min_pixels:
        grow = math.sqrt(min_pixels / math.prod(sides))
        cells = [math.ceil(side * grow / cell) for side in sides]
    # Rounding up can pass the limit, and the tower has room for no more.
    longer = 1 if cells[1] > cells[0] else 0
    cells[longer] = max(min(cells[longer], capacity // min(cells)), 1)
    return cells[0], cells[1]


class NativeView:
    """Qwen3-VL's tiling: one tile in the picture's shape. Its grid is of cells, which each become a prompt row."""

    token = "<|image_pad|>"
    row_token = token
    placeholder = "<|vision_start|><|image_pad|><|vision_end|>"
    rows_per_tile = 1

    def __init__(self, folder: Path, tower: TowerGeometry, crop: bool, side: int | None) -> None:
        config = read_processor(folder)
        config.option("patch_size", tower.patch_size, [tower.patch_size])
        config.option("merge_size", tower.merge, [tower.merge])
        self.cell = tower.patch_size * tower.merge
        self.crop = crop
        self.resample = config.get("resample", Image.Resampling.BICUBIC.value)
        self.normalize = Normalization.read(config, OPENAI_COLOURS)
        size = config.section("size")
        self._min_pixels = config.size("min_pixels", size.size("shortest_edge", 56 * 56))
        high = min(config.size("max_pixels", size.size("longest_edge", 28 * 28 * 1280)), tower.image_size**2)
        low = side**2 if side else _LOW_DETAIL_PATCHES * tower.patch_size**2
        self.max_pixels = {"high": high, "low": min(high, low)}
        self.fingerprint = fingerprint_of(
            self.cell, crop, self.resample, self.normalize, self._min_pixels, self.max_pixels
        )

    def max_side(self, detail: str) -> int:
        stretch = WIDEST_ASPECT if self.crop else math.sqrt(WIDEST_ASPECT)
        return math.ceil(stretch * math.sqrt(self.max_pixels[detail]))

    def _grid(self, height: int, width: int, max_pixels: int) -> Grid:
        cell = self.cell
        rounded = [round(side / cell) for side in (height, width)]
        limits = min(self._min_pixels, max_pixels), max_pixels
        return fit_cells((height, width), rounded, cell, limits, max_pixels // cell**2)

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        width, height = (min(size), min(size)) if self.crop else size
        rows, columns = self._grid(height, width, self.max_pixels[detail])
        return (rows, columns), [rows * columns]

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        image = central_square(image) if self.crop else image
        (rows, columns), _ = self.layout(image.size, detail)
        return [image.resize((columns * self.cell, rows * self.cell), self.resample)]

    def markup(self, grid: Grid) -> str:
        return self.token * math.prod(grid)
