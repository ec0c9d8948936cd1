"""Works out a picture's place in a prompt from its hash and its size, without its pixels or the vision tower."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nano.arrays import Array
from nano.media.pictures import Picture
from nano.media.tiling import Tiling
from nano.prompt.rows import Rows, Tile, key_from_hash


@dataclass(frozen=True, eq=False)
class _TiledPicture:
    """A picture with all that is needed to cut it into tiles later. This is the `Media` of those tiles."""

    picture: Picture
    tiling: Tiling
    detail: str

    def preprocess(self) -> Iterator[Array]:
        _, tiles = self.tiling.cut(self.picture.image(), self.detail)
        self.picture.compact()
        return tiles


class PicturePrompt(NamedTuple):
    """What one picture adds to a prompt."""

    markup: str
    """The text that replaces the template's image token. It has that token once for each row."""
    tiles: list[Tile]

    @property
    def rows(self) -> Rows:
        tiles = {key: tile for tile in self.tiles for key in tile.keys}
        return Rows(list(tiles), tiles=tiles)


@dataclass(frozen=True)
class PictureLayout:
    """How one model lays out pictures in its prompts."""

    tiling: Tiling
    default_detail: str

    def place(self, picture: Picture, detail: str | None = None) -> PicturePrompt:
        """Returns the picture's markup and tiles. Their keys depend on the pixels and on all the preprocessing."""
        detail = detail or self.default_detail
        grid, tile_lengths = self.tiling.layout(picture.size, detail)
        media = _TiledPicture(picture, self.tiling, detail)
        digest = hashlib.sha256(picture.digest + f"{detail} {self.tiling.fingerprint}".encode()).digest()

        # The picture's rows have consecutive keys. They end at the hash, so that all are negative.
        first_key = key_from_hash(digest) - sum(tile_lengths) + 1
        tiles = []
        for number, length in enumerate(tile_lengths):
            tiles.append(Tile(media, number, range(first_key, first_key + length)))
            first_key += length
        return PicturePrompt(self.tiling.markup(grid), tiles)
