"""Reads the primary picture of a HEIC or HEIF file, one tile at a time.

The libraries for this link a GPL encoder or are no longer kept, and PyAV shows a phone's photo only as loose tiles.
"""

from collections.abc import Iterator
from typing import IO

from PIL import Image, ImageChops

from nano.errors import InputError
from nano.media.blocks import UPRIGHT, WORK_BYTES, Box, assemble, boxes
from nano.media.colours import BT2020, profile_conversion
from nano.media.formats.heif_boxes import Fields, HeifFile, Item
from nano.media.formats.heif_tiles import AV1, CODECS, Colours, Tile, decoder_bytes, size_of
from nano.media.limits import Size, check_size, image_bytes, kept_size
from nano.media.tone_mapping import HLG, PQ

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1", b"avif")
_ALPHA_NAMES = (b"urn:mpeg:hevc:2015:auxid:1\0", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0")
_MOST_DERIVATIONS = 8
_GRID_BYTES = 12


def is_heif(start: bytes) -> bool:
    """Returns whether a file that starts with these 12 bytes is HEIF, of which AVIF is one kind."""
    return start[4:8] == b"ftyp" and start[8:12] in _BRANDS


class _Layout:
    """Where the tiles of one picture lie, which part of them shows, and which way up."""

    def __init__(self, heif: HeifFile, item: Item, label: str) -> None:
        self._heif = heif
        self._chain = [item]
        """The item, and those that it is derived from. An "iden" item only crops or turns another."""
        while item.kind == b"iden" and len(self._chain) < _MOST_DERIVATIONS:
            item = heif.items[item.references[b"dimg"][0]]
            self._chain.append(item)
        self._columns = 1
        self.tiles = [item]
        size = self._read_grid(item) if item.kind == b"grid" else None
        for tile in self.tiles:
            if tile.kind not in CODECS:
                name = tile.kind.decode("latin-1")
                raise InputError(f"{label} holds a HEIF picture of the type {name!a}. Convert it to JPEG.")
        self._tile_size = size_of(self.tiles[0])
        size = size or self._tile_size
        check_size(*size, label)
        check_size(*self._tile_size, label)
        self._check_covered(size)

        self._window: Box = (0, 0, *size)
        self.orientation = UPRIGHT
        for each in reversed(self._chain):
            for kind, content in each.properties:
                self._transform(kind, Fields(content))

    @property
    def size(self) -> Size:
        left, top, right, bottom = self._window
        return right - left, bottom - top

    @property
    def colours(self) -> Colours | None:
        return next(filter(None, map(Colours.of, [*self._chain, self.tiles[0]])), None)

    @property
    def profile(self) -> bytes | None:
        found = (item.find(b"colr", (b"prof", b"rICC")) for item in [*self._chain, self.tiles[0]])
        return next((content[4:] for content in found if content), None)

    def _read_grid(self, item: Item) -> Size:
        grid = Fields(self._heif.read(item, _GRID_BYTES))
        _, flags, last_row, last_column = grid.take(4)
        self._columns = last_column + 1
        self.tiles = [self._heif.items[number] for number in item.references.get(b"dimg", ())]
        if len(self.tiles) != (last_row + 1) * self._columns:
            raise ValueError("its grid lacks tiles")
        field_size = 4 if flags & 1 else 2
        return grid.number(field_size), grid.number(field_size)

    def _check_covered(self, size: Size) -> None:
        width, height = self._tile_size
        is_covered = size[0] <= width * self._columns and size[1] <= height * (len(self.tiles) // self._columns)
        if not is_covered or any(size_of(tile) != self._tile_size for tile in self.tiles):
            raise ValueError("its tiles do not fit its size")

    def _transform(self, kind: bytes, box: Fields) -> None:
        """Applies a property that turns, mirrors or crops. These overrule the EXIF orientation, which repeats them."""
        if kind == b"irot":
            for _ in range(box.number(1) & 3):
                self.orientation = self.orientation.then_turn_left()
        elif kind == b"imir":
            self.orientation = self.orientation.then_mirror(left_right=bool(box.number(1) & 1))
        elif kind == b"clap":
            self._crop(*(box.number(4, signed=True) / box.number(4) for _ in range(4)))

    def _crop(self, width: float, height: float, centre_x: float, centre_y: float) -> None:
        """Crops the picture as it has been turned so far. The crop's centre is counted from the picture's."""
        full_width, full_height = self.orientation.upright_size(self.size)
        left = max(int(centre_x + (full_width - width) / 2), 0)
        top = max(int(centre_y + (full_height - height) / 2), 0)
        crop = left, top, min(left + round(width), full_width), min(top + round(height), full_height)
        if crop[2] <= left or crop[3] <= top:
            raise ValueError("it is cropped to nothing")
        left, top, right, bottom = self.orientation.stored_box(crop, self.size)
        x, y = self._window[:2]
        self._window = x + left, y + top, x + right, y + bottom

    def tile_bytes(self) -> int:
        """Returns the memory that the dearest tile takes. Its data is read, and then copied for the decoder twice."""
        return max(decoder_bytes(tile) + 3 * self._heif.length(tile) for tile in self.tiles)

    def blocks(self, as_grey: bool = False) -> Iterator[tuple[Box, Image.Image]]:
        """Yields the blocks of the part that shows, with their places in it."""
        colours = None if as_grey else self.colours
        profile = None if as_grey else self.profile
        convert = profile_conversion(profile, "RGB") if profile else None
        width, height = self._tile_size
        for number, item in enumerate(self.tiles):
            row, column = divmod(number, self._columns)
            # The window's edges, counted from this tile's corner.
            left, right = (x - column * width for x in self._window[0::2])
            top, bottom = (y - row * height for y in self._window[1::2])
            parts = list(boxes((max(left, 0), max(top, 0), min(right, width), min(bottom, height))))
            if not parts:
                continue
            tile = Tile(item, self._heif.read(item), colours)
            uses_profile = convert is not None and tile.colours.transfer not in (PQ, HLG)
            for box in parts:
                block = tile.grey(box) if as_grey else tile.rgb(box, uses_profile)
                place = box[0] - left, box[1] - top, box[2] - left, box[3] - top
                yield place, convert(block) if convert and uses_profile else block
            del tile  # Two tiles are never held at once.


class HeifReader:
    """Reads a HEIF file's primary picture. It leaves out thumbnails, depth maps, gain maps and other pictures."""

    def __init__(self, file: IO[bytes], label: str, enough_side: int | None) -> None:
        heif = HeifFile(file)
        primary = heif.items[heif.primary_number]
        self._picture = _Layout(heif, primary, label)
        self._is_premultiplied = b"prem" in primary.references
        self._alpha = None
        for item in list(heif.items.values()):
            is_alpha = (item.find(b"auxC") or b"")[4:].startswith(_ALPHA_NAMES)
            if is_alpha and heif.primary_number in item.references.get(b"auxl", ()):
                self._alpha = _Layout(heif, item, label)
                break
        self.stored_size = self._picture.size
        self.kept_size = kept_size(self.stored_size, enough_side)

    @property
    def is_ordinary_avif(self) -> bool:
        """Whether Pillow shows it rightly. It knows nothing of HDR or of the widest gamut."""
        colours = self._picture.colours
        is_wide = colours is not None and (colours.transfer in (PQ, HLG) or colours.primaries == BT2020)
        return self._picture.tiles[0].kind == AV1 and not is_wide

    def peak_bytes(self) -> int:
        size = 2 * WORK_BYTES + image_bytes(self.kept_size)
        if self._alpha is None:
            return size + self._picture.tile_bytes()
        return size + max(self._picture.tile_bytes(), self._alpha.tile_bytes()) + 2 * image_bytes(self.kept_size, "L")

    def decode(self) -> Image.Image:
        image = assemble(self._picture.blocks(), self.stored_size, self.kept_size, self._picture.orientation)
        if self._alpha:
            self._put_on_white(image, self._alpha)
        return image

    def _put_on_white(self, image: Image.Image, alpha: _Layout) -> None:
        # Most writers give the alpha picture no turn of its own, and mean it to have the picture's.
        orientation = self._picture.orientation if alpha.orientation == UPRIGHT else alpha.orientation
        kept = min(alpha.size, orientation.upright_size(image.size))
        opacity = assemble(alpha.blocks(as_grey=True), alpha.size, kept, orientation, "L")
        if opacity.size != image.size:
            opacity = opacity.resize(image.size)
        for box in boxes((0, 0, *image.size)):
            clear = ImageChops.invert(opacity.crop(box))
            if self._is_premultiplied:
                image.paste(ImageChops.add(image.crop(box), clear.convert("RGB")), box)
            else:
                image.paste("white", box, clear)
