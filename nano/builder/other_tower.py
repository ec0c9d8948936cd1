"""Gives LLaVA the tower of a CLIP or SigLIP model: in place of its own, or because it names one and has none."""

import json
import os
from pathlib import Path
from typing import Any

from nano.architectures.clip import CLIP_TYPES
from nano.architectures.families import read_spec
from nano.architectures.original_llava import ORIGINAL_LLAVA
from nano.errors import InputError, ModelError
from nano.media.processor import read_processor_file
from nano.weights.bundle import is_bundle
from nano.weights.checkpoint import Checkpoint
from nano.weights.configs import read_config
from nano.weights.source import CheckpointSource
from nano.weights.vila_folders import is_in_parts

_PREFIX = "vision_model."


def _tower_config(folder: Path) -> dict[str, Any]:
    """Returns the vision config from a folder that holds a whole CLIP or SigLIP model, or its tower alone."""
    config = read_config(folder)
    family = str(config.get("model_type")).removesuffix("_vision_model")
    if family not in CLIP_TYPES:
        raise ModelError(f"vision_model must be CLIP or SigLIP, but {folder} is {config.get('model_type')!r}.")
    tower = config.get("vision_config_dict") or config.get("vision_config", config)
    return {**tower, "model_type": f"{family}_vision_model"}


def named_tower(folder: Path) -> str | None:
    """Returns the folder or the Hub id of the tower that an original LLaVA names. Other models name none."""
    config = {} if is_bundle(folder) else read_config(folder)
    name = config.get("mm_vision_tower")
    if config.get("model_type") != ORIGINAL_LLAVA or not name or is_in_parts(folder):
        return None
    if os.path.isdir(folder / str(name)):
        return str((folder / str(name)).resolve())
    try:
        source = CheckpointSource.parse(name)
    except (InputError, ModelError):
        raise ModelError(
            f"This model's vision tower, {name!r:.200}, is not on this machine. "
            "Name its folder or its Hugging Face id with vision_model (--vision-model)."
        ) from None
    return str(source.folder or source.name)


def fetch_tower_metadata(source: CheckpointSource) -> Path:
    """Returns a folder with all of the tower's model but its weights."""
    folder = source.local_folder() or source.fetch_small_files()
    _tower_config(folder)
    return folder


def fetch_tower(source: CheckpointSource) -> Path:
    return source.fetch_weights(fetch_tower_metadata(source))


def check_takes_tower(config: dict[str, Any]) -> None:
    if config.get("model_type") not in ("llava", ORIGINAL_LLAVA):
        raise InputError(f"vision_model is for LLaVA, and this model is {config.get('model_type')!r}. Leave it out.")


def with_tower(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns LLaVA's config with the tower in `folder` in place of its own."""
    changed = config | {"vision_config": _tower_config(folder)}
    if "vision_config" not in config:  # an original LLaVA, whose own settings are checked against the tower
        return changed
    old = read_spec(config).vision
    new = read_spec(changed).vision
    assert old and new
    if old.stack.width != new.stack.width:
        raise ModelError(
            f"The tower in {folder} is {new.stack.width} wide, but this model's projector takes {old.stack.width}."
        )
    if old.is_siglip != new.is_siglip:  # only CLIP has a first row that is no patch
        changed["vision_feature_select_strategy"] = "full" if new.is_siglip else "default"
    return changed


def has_tower(checkpoint: Checkpoint) -> bool:
    return any(name.startswith(_PREFIX) for name in checkpoint.tensors)


def replace_tower(checkpoint: Checkpoint, folder: Path) -> None:
    """Makes the open checkpoint read its tower's tensors from `folder`."""
    kept = {name: tensor for name, tensor in checkpoint.tensors.items() if not name.startswith(_PREFIX)}
    checkpoint.tensors = Checkpoint(folder, ((_PREFIX, _PREFIX), ("", _PREFIX))).tensors | kept


def copy_processor(folder: Path, output: Path) -> None:
    (output / "preprocessor_config.json").write_text(json.dumps(read_processor_file(folder)))
