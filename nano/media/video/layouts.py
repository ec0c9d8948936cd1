"""How each family of model samples a clip, sizes its frames and writes their times, as its own processor does."""

import math
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from nano.arrays import ceil_div
from nano.config_file import Config
from nano.errors import ModelError
from nano.files import read_json_object
from nano.media.limits import Size
from nano.media.processor import CENTRED_COLOURS, Normalization, central_square, fingerprint_of, read_processor_file
from nano.media.tiles import Tiles
from nano.media.tiling import Tiling
from nano.media.video.clip import Video, spread
from nano.media.views import NativeView

_FEWEST_ROWS = 128
"""The rows of a pair of Qwen's frames below which a long clip loses frames, and no more resolution."""
_SMALL_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"


class VideoLayout(Protocol):
    """A model's way of showing a clip as tiles, each of which is one run of its tower."""

    placeholder: str | None
    """What a chat template writes for a clip, or None if the model's template knows nothing of clips."""
    row_token: str
    """The token that stands for one of a tile's rows."""
    frames_per_tile: int
    max_frames: int
    normalize: Normalization
    fingerprint: str
    """A digest of the preprocessing settings. It is the same in every process."""

    def sample(self, video: Video, max_frames: int) -> list[int]:
        """Returns the indices of the frames that are shown."""

    def view_size(self, size: Size, frames: int, detail: str, spare_rows: int) -> Size:
        """Returns the size at which so many frames are shown. It shrinks towards `spare_rows` a tile, if it can."""

    def rows(self, view_size: Size) -> int:
        """Returns the prompt rows of one tile."""

    def view(self, image: Image.Image, view_size: Size) -> Image.Image: ...

    def markup(self, times: Sequence[float], duration: float, rows: int) -> str:
        """Returns the text for frames with these times. It has `row_token` so many times for each tile."""


def in_words(number: int) -> str:
    """Spells a number below 1,000 in British English."""
    hundreds, rest = divmod(number, 100)
    if hundreds:
        return f"{in_words(hundreds)} hundred" + (f" and {in_words(rest)}" if rest else "")
    if number < 20:
        return _SMALL_NUMBERS.split()[number]
    tens, ones = divmod(number, 10)
    return _TENS.split()[tens - 2] + (f"-{in_words(ones)}" if ones else "")


class FrameSeries:
    """SmolVLM2's layout: an opening sentence, and then each frame as one tile behind its time."""

    placeholder: str | None = None
    frames_per_tile = 1

    def __init__(self, settings: Config, tiles: Tiles) -> None:
        sampling = settings.section("video_sampling")
        self._fps = sampling.number("fps", settings.number("fps", 1))
        self.max_frames = sampling.size("max_frames", settings.size("num_frames", 64))
        self._tiles = tiles
        self.row_token = tiles.row_token
        self.normalize = tiles.normalize
        self.fingerprint = tiles.fingerprint

    def sample(self, video: Video, max_frames: int) -> list[int]:
        total = len(video.frames.times)
        fps = video.fps or self._fps
        first, last = 0, total - 1
        if video.duration - 2 > max_frames * fps:  # A long clip loses its first and last second.
            rate = round(total / video.duration, 9)
            if int(rate) < min(int(total - rate), last):
                first, last = int(rate), min(int(total - rate), last)
        count = max(min(round(fps * video.duration), max_frames), 1)
        indices: list[int] = np.unique(np.linspace(first, last, count, dtype=int)).tolist()
        return indices

    def view_size(self, size: Size, frames: int, detail: str, spare_rows: int) -> Size:
        return self._tiles.tile, self._tiles.tile

    def rows(self, view_size: Size) -> int:
        return self._tiles.rows_per_tile

    def view(self, image: Image.Image, view_size: Size) -> Image.Image:
        return self._tiles.views(image, "low")[0]

    def markup(self, times: Sequence[float], duration: float, rows: int) -> str:
        tile = self._tiles.markup((0, 0)).replace(self.row_token * self._tiles.rows_per_tile, self.row_token * rows)
        frames = "".join(f"\nFrame from {int(time // 60):02}:{int(time % 60):02}:{tile}" for time in times)
        # The model was trained on these very words.
        series = f"{in_words(len(times))} frames from a {timedelta(seconds=int(duration))} [H:MM:SS] video"
        return f"You are provided the following series of {series}.\n{frames}\n\n"


class TemporalPatches:
    """Qwen3-VL's layout: two frames in their own shape make one tile, behind the time halfway between them."""

    placeholder: str | None = "<|vision_start|><|video_pad|><|vision_end|>"
    row_token = "<|video_pad|>"

    def __init__(self, settings: Config, pictures: NativeView) -> None:
        self.frames_per_tile = settings.size("temporal_patch_size", 2)
        self._fps = settings.number("fps", 2)
        self._min_frames = settings.size("min_frames", 4)
        self.max_frames = settings.size("max_frames", 768)
        self._min_pixels = settings.section("size").size("shortest_edge", 128 * 32 * 32)
        self._max_pixels = settings.section("size").size("longest_edge", 768 * 32 * 32)
        """The limits on the pixels of all the frames together."""
        self._resample = settings.get("resample", Image.Resampling.BICUBIC.value)
        self._pictures = pictures
        self.normalize = Normalization.read(settings, CENTRED_COLOURS)
        self.fingerprint = fingerprint_of(pictures.crop, self._resample, self.normalize)

    def sample(self, video: Video, max_frames: int) -> list[int]:
        count = max(int(video.duration * (video.fps or self._fps)), self._min_frames)
        return spread(len(video.frames.times), min(count, max_frames))

    def view_size(self, size: Size, frames: int, detail: str, spare_rows: int) -> Size:
        """Follows the processor's `smart_resize`, with no frame larger than a picture may be."""
        cell = self._pictures.cell
        frames = ceil_div(frames, self.frames_per_tile) * self.frames_per_tile
        most_cells = min(self._pictures.max_pixels[detail] // cell**2, max(spare_rows, _FEWEST_ROWS))
        max_pixels = min(self._max_pixels, frames * most_cells * cell**2)
        sides = [min(size)] * 2 if self._pictures.crop else list(size)
        if min(sides) < cell:
            sides = [int(side * (cell / min(sides))) for side in sides]
        pixels = frames * math.prod(sides)
        cells = [max(round(side / cell), 1) for side in sides]
        rounded_pixels = frames * math.prod(cells) * cell**2
        if rounded_pixels > max_pixels:
            cells = [max(math.floor(side / math.sqrt(pixels / max_pixels) / cell), 1) for side in sides]
        elif rounded_pixels < self._min_pixels:
            cells = [math.ceil(side * math.sqrt(min(self._min_pixels, max_pixels) / pixels) / cell) for side in sides]
        across, down = cells
        while across * down > most_cells:  # Rounding up can pass the limit, and the tower has room for no more.
            across, down = (across - 1, down) if across > down else (across, down - 1)
        return across * cell, down * cell

    def rows(self, view_size: Size) -> int:
        return math.prod(view_size) // self._pictures.cell**2

    def view(self, image: Image.Image, view_size: Size) -> Image.Image:
        return (central_square(image) if self._pictures.crop else image).resize(view_size, self._resample)

    def markup(self, times: Sequence[float], duration: float, rows: int) -> str:
        groups = (times[first : first + self.frames_per_tile] for first in range(0, len(times), self.frames_per_tile))
        tile = f"<|vision_start|>{self.row_token * rows}<|vision_end|>"
        return "".join(f"<{(group[0] + group[-1]) / 2:.1f} seconds>{tile}" for group in groups)


def _read_settings(folder: Path) -> Config:
    """Returns the video processor's settings from the first file that has any, in the order of transformers."""
    if (folder / "processor_config.json").exists():
        settings = read_json_object(folder / "processor_config.json", ModelError).get("video_processor")
        if isinstance(settings, dict):
            return Config(settings)
    if (folder / "video_preprocessor_config.json").exists():
        return Config(read_json_object(folder / "video_preprocessor_config.json", ModelError))
    return Config(read_processor_file(folder))


def read_video_layout(folder: Path, tiling: Tiling) -> VideoLayout | None:
    """Returns how the model in `folder` takes clips, or None if it was made for pictures only."""
    if isinstance(tiling, NativeView):
        return TemporalPatches(_read_settings(folder), tiling)
    if isinstance(tiling, Tiles):
        settings = _read_settings(folder)
        if settings.get("video_sampling") or settings.get("video_processor_type"):
            return FrameSeries(settings, tiling)
    return None
