"""CLIP and SigLIP: from config.json to a spec, and from a picture to the square that the tower sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from nano.architectures.config import Config
from nano.architectures.families import CLIP_TYPES, read_spec
from nano.architectures.spec import AnySpec, ClipSpec, VisionTower
from nano.architectures.towers import IMAGE_DEFAULTS, OPENAI_DEFAULTS, encoder_stack
from nano.arrays import Array
from nano.errors import ModelError
from nano.media.processor import (
    CENTRED_COLOURS,
    OPENAI_COLOURS,
    Normalization,
    read_processor,
)

# The defaults of transformers' classes, which saved configs leave out.
_TEXT_DEFAULTS = {
    "clip": OPENAI_DEFAULTS
    | {"hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048}
    | {"vocab_size": 49408, "max_position_embeddings": 77},
    "siglip": {"hidden_size": 768, "num_attention_heads": 12, "vocab_size": 32000, "max_position_embeddings": 64},
}


def read_clip_spec(values: Mapping[str, Any]) -> ClipSpec:
    config, family = Config(values), values.get("model_type")
    if family not in CLIP_TYPES:
        raise ModelError(
            f"The architecture {family!r} is not CLIP or SigLIP. Try google/siglip-base-patch16-224, "
            "or open_clip:ARCHITECTURE/WEIGHTS."
        )
    # Old checkpoints have *_config_dict, which then overrides the section.
    image, text = (
        config.section(f"{key}_dict" if config.get(f"{key}_dict") else key, defaults[family])
        for key, defaults in (("vision_config", IMAGE_DEFAULTS), ("text_config", _TEXT_DEFAULTS))
    )
    image.option("num_channels", 3, [3])
    image.option("vision_use_head", True, [True])
    return ClipSpec(
        is_siglip=family == "siglip",
        image=encoder_stack(image, "vision_model", "post_layernorm"),
        text=encoder_stack(text, "text_model", "final_layer_norm"),
        image_size=image.size("image_size", 224),
        patch_size=image.size("patch_size"),
        vocab_size=text.size("vocab_size"),
        max_positions=text.size("max_position_embeddings"),
        dimensions=image.size("hidden_size") if family == "siglip" else config.size("projection_dim", 512),
    )


def read_any_spec(values: Mapping[str, Any]) -> AnySpec:
    return read_clip_spec(values) if values.get("model_type") in CLIP_TYPES else read_spec(values)


@dataclass(frozen=True)
class Square:
    side: int
    shortest_edge: int | None
    """To scale to before the middle is cut out. None squeezes the whole picture."""
    resample: int
    normalize: Normalization

    @staticmethod
    def read(folder: Path, spec: ClipSpec | VisionTower) -> "Square":
        config, side = read_processor(folder), spec.image_size
        size, square = config.get("size", 224), [side, {"height": side, "width": side}]
        config.option("do_pad", False, [False])
        if spec.is_siglip:
            config.option("size", 224, square)
            shortest = None
        else:
            config.option("do_center_crop", True, [True])
            config.option("crop_size", 224, square)
            shortest = Config(size if isinstance(size, dict) else {"shortest_edge": size}).size("shortest_edge")
            if shortest < side:
                raise ModelError(f"{folder}: pictures are scaled to {shortest}, which is less than the tower's {side}.")
        return Square(
            side=side,
            shortest_edge=shortest,
            resample=config.get("resample", Image.Resampling.BICUBIC.value),
            normalize=Normalization.read(config, CENTRED_COLOURS if spec.is_siglip else OPENAI_COLOURS),
        )

    def _middle(self, length: int, shortest: int) -> tuple[float, float]:
        """What is kept of one side. Scaling first, as the processor does, would blow a thin strip up to gigabytes."""
        scaled = int((self.shortest_edge or 0) * length / shortest)
        start = (scaled - self.side) // 2
        return start * length / scaled, (start + self.side) * length / scaled

    def cut(self, image: Image.Image) -> Array:
        box = None
        if self.shortest_edge:
            (left, right), (top, bottom) = (self._middle(length, min(image.size)) for length in image.size)
            box = (left, top, right, bottom)
        return self.normalize(image.resize((self.side, self.side), self.resample, box))
