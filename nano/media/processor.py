"""What all image processors have in common: their settings file, and the normalization of pixels."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.config_file import Config
from nano.errors import ModelError
from nano.files import read_json_object

OPENAI_COLOURS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
CENTRED_COLOURS = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
"""The means and standard deviations that processors have by default."""

WIDEST_ASPECT = 4
"""The ratio of sides up to which a processor's `max_side` holds. A panoramic camera's is 32:9."""

Grid = tuple[int, ...]
"""The rows and columns into which a tiling cuts a picture, and any further sizes that its markup depends on."""


class TowerGeometry(Protocol):
    """What preprocessing needs to know of a vision tower. `VisionTower` in the architectures says what each means."""

    @property
    def view(self) -> str: ...

    @property
    def image_size(self) -> int: ...

    @property
    def patch_size(self) -> int: ...

    @property
    def merge(self) -> int: ...

    @property
    def rows_per_tile(self) -> int: ...

    @property
    def is_siglip(self) -> bool: ...

    @property
    def detects(self) -> bool: ...


def read_processor_file(folder: Path) -> dict[str, Any]:
    if (folder / "preprocessor_config.json").exists():
        return read_json_object(folder / "preprocessor_config.json", ModelError)
    if (folder / "processor_config.json").exists():  # where transformers 5 puts it
        settings = read_json_object(folder / "processor_config.json", ModelError).get("image_processor")
        if isinstance(settings, dict):
            return settings
    raise ModelError(f"{folder} has no preprocessor_config.json, which says how to prepare pictures.")


def read_processor(folder: Path) -> Config:
    """Reads the image processor's settings, and refuses one that leaves out a usual step."""
    config = Config(read_processor_file(folder))
    for step in ("do_resize", "do_rescale", "do_normalize"):
        config.option(step, True, [True])
    return config


def fingerprint_of(*settings: object) -> str:
    """Returns a digest of preprocessing settings, which is the same in every process if their reprs are."""
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def central_square(image: Image.Image) -> Image.Image:
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side))


@dataclass(frozen=True)
class Normalization:
    """Turns a picture into float32 [height, width, 3], as (pixel * scale - mean) / deviation."""

    scale: float
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @staticmethod
    def read(config: Config, colours: tuple[tuple[float, ...], tuple[float, ...]]) -> "Normalization":
        """`colours` has the mean and the deviation for a processor that gives none."""
        mean = config.get("image_mean", colours[0])
        deviation = config.get("image_std", colours[1])
        return Normalization(config.number("rescale_factor", 1 / 255), tuple(mean), tuple(deviation))

    def __call__(self, view: Image.Image) -> Array:
        pixels = np.array(view, np.float32)
        lines = pixels.reshape(view.height, -1)  # numpy is several times slower over an axis of three
        lines *= np.float32(self.scale)
        lines -= np.resize(np.array(self.mean, np.float32), lines.shape[1])
        lines /= np.resize(np.array(self.deviation, np.float32), lines.shape[1])
        return pixels
