"""Works out a picture's place in a prompt from its hash and its size, without its pixels or the vision tower."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from PIL import Image

from nano.arrays import Array
from nano.errors import Busy
from nano.media.pictures import Picture
from nano.media.tiling import Tiling
from nano.prompt.rows import Rows, Tile, key_from_hash


class _TiledPicture:
    """Holds what is needed to encode a picture's tiles, for as long as any prompt or `KVCache` lists their rows."""

    def __init__(self, picture: Picture, tiling: Tiling, detail: str) -> None:
        self._source: Picture | list[Image.Image] = picture
        self._tiling = tiling
        self._detail = detail

    @property
    def is_file(self) -> bool:
        source = self._source
        return isinstance(source, Picture) and source.is_file

    def _views(self, image: Image.Image, placed_size: tuple[int, int]) -> list[Image.Image]:
        """Cuts the image into tiles. One that was shrunk for lack of memory must still fill its rows of the prompt."""
        if self._tiling.layout(image.size, self._detail) != self._tiling.layout(placed_size, self._detail):
            raise Busy("Memory has become too short for the picture at its first size. Send it again.")
        return self._tiling.views(image, self._detail)

    def preprocess(self) -> Iterator[Array]:
        source = self._source
        if not isinstance(source, Picture):
            return map(self._tiling.normalize, source)
        views = source.apply(lambda image: self._views(image, source.size))
        source.compact()
        # A program may keep many responses, and each must not keep a whole camera frame alive.
        if source.pixels_in_memory > 2 * sum(view.width * view.height for view in views):
            self._source = views
        return map(self._tiling.normalize, views)


class PicturePrompt(NamedTuple):
    """What one picture adds to a prompt."""

    markup: str
    """The text that replaces the template's image token. It has that token once for each row."""
    tiles: list[Tile]

    @property
    def rows(self) -> Rows:
        tiles = {key: tile for tile in self.tiles for key in tile.keys}
        return Rows(list(tiles), tiles=tiles)


class PictureLayout:
    """How one model lays out pictures in its prompts."""

    def __init__(self, tiling: Tiling, default_detail: str) -> None:
        self.tiling = tiling
        self.default_detail = default_detail
        self._in_use: WeakValueDictionary[bytes, _TiledPicture] = WeakValueDictionary()
        """All prompts with the same picture share one of these, so its pixels are held once."""

    @property
    def max_side(self) -> int:
        """The longest side beyond which a larger picture shows the model nothing more, at its default detail."""
        return self.tiling.max_side(self.default_detail)

    def place(self, picture: Picture, detail: str | None = None) -> PicturePrompt:
        """Returns the picture's markup and tiles. Their keys depend on the pixels and on all the preprocessing."""
        detail = detail or self.default_detail
        grid, tile_lengths = self.tiling.layout(picture.size, detail)
        digest = hashlib.sha256(picture.digest + f"{detail} {self.tiling.fingerprint}".encode()).digest()
        media = self._in_use.setdefault(digest, _TiledPicture(picture, self.tiling, detail))

        # The picture's rows have consecutive keys. They end at the hash, so that all are negative.
        first_key = key_from_hash(digest) - sum(tile_lengths) + 1
        tiles = []
        for number, length in enumerate(tile_lengths):
            tiles.append(Tile(media, number, range(first_key, first_key + length), media.is_file))
            first_key += length
        return PicturePrompt(self.tiling.markup(grid), tiles)
