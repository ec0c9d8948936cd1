"""How a model's tower is shown a picture, and how the picture is marked in a prompt."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from PIL import Image

from nano.arrays import Array
from nano.errors import InputError
from nano.media.gemma_views import Gemma3View, Gemma4View
from nano.media.lfm2_tiles import Lfm2Tiles
from nano.media.processor import Grid, Normalization, TowerGeometry
from nano.media.tiles import Tiles
from nano.media.views import NativeView, PaddedView, SquareView

DETAILS = ("low", "high")
SCALINGS = ("resize", "crop")


class Tiling(Protocol):
    """A model's way of cutting a picture into tiles, each of which is one run of its tower."""

    @property
    def token(self) -> str:
        """The token that a chat template writes for a picture."""

    @property
    def row_token(self) -> str:
        """The token that stands for one of a picture's rows."""

    @property
    def placeholder(self) -> str:
        """`token` with its usual surroundings, for templates that know nothing of pictures."""

    @property
    def rows_per_tile(self) -> int:
        """The fewest rows that a picture adds to a prompt."""

    @property
    def fingerprint(self) -> str:
        """A digest of the preprocessing settings. It is the same in every process."""

    def max_side(self, detail: str) -> int:
        """Returns the longest side beyond which a larger picture shows the tower nothing more."""

    def layout(self, size: tuple[int, int], detail: str) -> tuple[Grid, list[int]]:
        """Returns the grid of tiles for a picture of this (width, height), and each tile's prompt rows."""

    def views(self, image: Image.Image, detail: str) -> list[Image.Image]:
        """Returns the picture's tiles as images."""

    @property
    def normalize(self) -> Normalization:
        """The function that turns a tile's image into the pixels that the tower takes."""

    def markup(self, grid: Grid) -> str:
        """Returns the text that replaces `token` in the prompt. It has a `row_token` for each of the picture's rows."""


_VIEWS: dict[str, Callable[[Path, TowerGeometry, bool, int | None], Tiling]] = {
    "tiles": Tiles.read,
    "square": SquareView,
    "padded": PaddedView,
    "native": NativeView,
    "gemma3": Gemma3View,
    "gemma4": Gemma4View,
    "lfm2": Lfm2Tiles,
}


def cut(tiling: Tiling, image: Image.Image, detail: str) -> tuple[Grid, Iterator[Array]]:
    """Returns the picture's grid, and the normalized pixels of each tile."""
    grid, _ = tiling.layout(image.size, detail)
    return grid, map(tiling.normalize, tiling.views(image, detail))


def check_size(tower: TowerGeometry | None, size: int | None) -> None:
    """Refuses a value of the option image_size that the tower cannot take."""
    if size is None:
        return
    if not tower or tower.view in ("square", "padded", "gemma3"):
        raise InputError("image_size is for the vision towers of SmolVLM, Qwen, LFM2-VL and Gemma 4. Leave it out.")
    cell = tower.patch_size * tower.merge
    if size % cell or size > tower.image_size:
        raise InputError(f"This model's image_size must be a multiple of {cell} up to {tower.image_size}, not {size}.")


def read_tiling(folder: Path, tower: TowerGeometry, crop: bool = False, size: int | None = None) -> Tiling:
    """Reads a tower's tiling from the image processor's settings in `folder`.

    With `crop`, only the central square of a picture is kept, so that nothing is squeezed.
    A `size` is the side of a tile in place of the model's own, or for a view of any shape the root of its area.
    """
    check_size(tower, size)
    return _VIEWS[tower.view](folder, tower, crop, size)
