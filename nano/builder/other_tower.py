"""Gives LLaVA the tower of a CLIP or SigLIP model in place of its own."""

import json
from pathlib import Path
from typing import Any

from nano.architectures.clip import CLIP_TYPES
from nano.architectures.families import read_spec
from nano.errors import InputError, ModelError
from nano.media.processor import read_processor_file
from nano.weights.checkpoint import Checkpoint
from nano.weights.configs import read_config
from nano.weights.source import CheckpointSource

_PREFIX = "vision_model."


def _tower_config(folder: Path) -> dict[str, Any]:
    """Returns the vision config from a folder that holds a whole CLIP or SigLIP model, or its tower alone."""
    config = read_config(folder)
    family = str(config.get("model_type")).removesuffix("_vision_model")
    if family not in CLIP_TYPES:
        raise ModelError(f"vision_model must be CLIP or SigLIP, but {folder} is {config.get('model_type')!r}.")
    tower = config.get("vision_config_dict") or config.get("vision_config", config)
    return {**tower, "model_type": f"{family}_vision_model"}


def fetch_tower_metadata(source: CheckpointSource) -> Path:
    """Returns a folder with all of the tower's model but its weights."""
    folder = source.local_folder() or source.fetch_small_files()
    _tower_config(folder)
    return folder


def fetch_tower(source: CheckpointSource) -> Path:
    return source.fetch_weights(fetch_tower_metadata(source))


def check_takes_tower(config: dict[str, Any]) -> None:
    if config.get("model_type") != "llava":
        raise InputError(f"vision_model is for LLaVA, and this model is {config.get('model_type')!r}. Leave it out.")


def with_tower(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns LLaVA's config with the tower in `folder` in place of its own."""
    changed = config | {"vision_config": _tower_config(folder)}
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


def replace_tower(checkpoint: Checkpoint, folder: Path) -> None:
    """Makes the open checkpoint read its tower's tensors from `folder`."""
    kept = {name: tensor for name, tensor in checkpoint.tensors.items() if not name.startswith(_PREFIX)}
    checkpoint.tensors = Checkpoint(folder, ((_PREFIX, _PREFIX), ("", _PREFIX))).tensors | kept


def copy_processor(folder: Path, output: Path) -> None:
    (output / "preprocessor_config.json").write_text(json.dumps(read_processor_file(folder)))
