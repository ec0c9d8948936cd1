"""The options that decide a bundle's weights."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nano.architectures.draft_heads import OWN_HEAD
from nano.builder.draft_head import fetch_head, fetch_head_config, with_head_config
from nano.builder.other_tower import check_takes_tower, fetch_tower, fetch_tower_metadata, named_tower, with_tower
from nano.errors import InputError, ModelError, choose
from nano.files import user_path
from nano.media.photo_folders import find_photos
from nano.media.picture_files import SUFFIXES
from nano.weights.configs import read_quantization
from nano.weights.lora import fetch_adapter
from nano.weights.schemes import DEFAULT_SCHEME, SCHEMES
from nano.weights.source import CheckpointSource

OPTIONS = {
    "quantization": f"{', '.join(SCHEMES)}, or the path of quantized weights (default: {DEFAULT_SCHEME})",
    "calibration": "text or a folder of pictures for awq or smoothquant to fit the weights to (default: built in)",
    "lora": "a PEFT adapter to merge: a folder or a Hugging Face id",
    "vision_model": "another CLIP or SigLIP model for LLaVA's tower, or a GGUF model's mmproj file",
    "draft_head": f"a trained head that guesses tokens ahead: {OWN_HEAD} for the model's own, or EAGLE's or Medusa's",
}
"""The options that make up a recipe, each with the help for its flag."""
_INPUTS = ("weights", "calibration", "lora", "vision_model", "draft_head")


def _is_path(quantization: object) -> bool:
    if not isinstance(quantization, str):
        return isinstance(quantization, os.PathLike)
    looks_like_one = "/" in quantization or quantization.endswith((".pt", ".safetensors"))
    return quantization.lower() not in SCHEMES and (looks_like_one or os.path.exists(quantization))


def _weights_path(given: str | os.PathLike[str]) -> str:
    path = user_path(given)
    if not os.path.exists(path):
        raise ModelError(f"quantization is neither a method ({', '.join(SCHEMES)}) nor a path: there is no {path}.")
    return str(path.resolve())


def _calibration_path(given: Any) -> str:
    path = user_path(given) if isinstance(given, str | os.PathLike) and str(given) else None
    if path is None or not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(
            f"calibration must be a text file or a folder of pictures, and there is none at {str(given)[:200]!r}."
        )
    if path.is_dir():
        find_photos(str(path), deep=True)  # which refuses a folder that has none
    elif path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path} is one picture. For calibration, name a folder of pictures.")
    return str(path.resolve())


def _folder_or_id(option: str, given: Any) -> str:
    try:
        source = CheckpointSource.parse(given)
    except (InputError, ModelError):
        raise InputError(f"{option} must be a folder or a Hugging Face id, and {str(given)!r} is neither.") from None
    return str(source.folder or source.name)


@dataclass(frozen=True)
class Recipe:
    """A quantization recipe: the scheme, and the inputs beside the model that a build reads."""

    quantization: str | None = None
    """The scheme that the user asked for. With None, a bundle or a quantized checkpoint keeps its own."""
    usual: str = DEFAULT_SCHEME
    """The scheme for any other checkpoint if the user asked for none."""
    weights: str | None = None
    """The path of quantized weights that take the place of the model's."""
    calibration: str | None = None
    lora: str | None = None
    vision_model: str | None = None
    named_tower: str | None = None
    """The tower that an original LLaVA names in its config. It is no option, and `for_checkpoint` fills it in."""
    draft_head: str | None = None

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Recipe":
        """Checks some of OPTIONS, none of which may be None."""
        fields = {}
        quantization = given.get("quantization")
        if _is_path(quantization):
            fields["weights"] = _weights_path(given["quantization"])
        elif quantization is not None:
            fields["quantization"] = choose("quantization", quantization, SCHEMES)
        fields |= {name: _folder_or_id(name, given[name]) for name in ("lora", "vision_model") if name in given}
        if "draft_head" in given:
            is_own = str(given["draft_head"]).lower() == OWN_HEAD
            fields["draft_head"] = OWN_HEAD if is_own else _folder_or_id("draft_head", given["draft_head"])
        if "calibration" in given:
            fields["calibration"] = _calibration_path(given["calibration"])
        recipe = Recipe(**fields)
        if recipe.calibration and not SCHEMES[recipe.scheme].calibration:
            raise InputError(f"calibration is for quantization awq or smoothquant, not {recipe.scheme}.")
        return recipe

    def without_defaults(self) -> "Recipe":
        return replace(self, quantization=None) if self.quantization == self.usual else self

    @property
    def scheme(self) -> str:
        """The scheme for a checkpoint that is not quantized yet."""
        return self.quantization or self.usual

    @property
    def calibration_photos(self) -> Path | None:
        """The user's folder of pictures, if that is what `calibration` names."""
        return Path(self.calibration) if self.calibration and os.path.isdir(self.calibration) else None

    @property
    def calibration_text(self) -> Path | None:
        return Path(self.calibration) if self.calibration and not self.calibration_photos else None

    @property
    def inputs(self) -> dict[str, str]:
        """The absolute paths and Hub ids that a build reads beside the model. Bundles are kept apart by them."""
        return {name: getattr(self, name) for name in _INPUTS if getattr(self, name)}

    @property
    def tower(self) -> str | None:
        """The model that the vision tower comes from, if that is not the checkpoint."""
        return self.vision_model or self.named_tower

    def _with_tower_from(self, fetch: Callable[[CheckpointSource], Path], token: str | None) -> "Recipe":
        if not self.tower:
            return self
        folder = str(fetch(CheckpointSource.parse(self.tower, token)))
        return replace(self, vision_model=folder) if self.vision_model else replace(self, named_tower=folder)

    def _with_head_from(self, fetch: Callable[[CheckpointSource], Path], token: str | None) -> "Recipe":
        if self.draft_head is None or self.draft_head == OWN_HEAD:
            return self
        return replace(self, draft_head=str(fetch(CheckpointSource.parse(self.draft_head, token))))

    def for_checkpoint(self, folder: Path) -> "Recipe":
        """Returns the recipe with the tower that the checkpoint names, unless the user has named one."""
        return self if self.vision_model else replace(self, named_tower=named_tower(folder))

    def fetch_metadata(self, token: str | None) -> "Recipe":
        """Returns a recipe whose tower and draft head are folders, which `configure` reads but may lack weights."""
        return self._with_tower_from(fetch_tower_metadata, token)._with_head_from(fetch_head_config, token)

    def fetch(self, token: str | None) -> "Recipe":
        """Downloads what it names on the Hub, and returns the recipe with folders in place of those ids."""
        lora = self.lora and str(fetch_adapter(CheckpointSource.parse(self.lora, token)))
        return replace(self, lora=lora)._with_tower_from(fetch_tower, token)._with_head_from(fetch_head, token)

    def configure(self, config: dict[str, Any]) -> dict[str, Any]:
        """Returns the bundle's config, given the model's. What is on the Hub counts only once it is fetched."""
        if self.tower:
            check_takes_tower(config)
            if Path(self.tower).is_absolute():
                config = with_tower(config, Path(self.tower))
        if self.draft_head and (self.draft_head == OWN_HEAD or Path(self.draft_head).is_absolute()):
            config = with_head_config(config, self.draft_head)
        if not self.weights:
            return config
        settings = read_quantization(Path(self.weights))
        if not settings:
            raise ModelError(
                f"quantization={self.weights} must be llm-awq's .pt file, or the folder of a quantized checkpoint."
            )
        return config | {"quantization_config": settings}
