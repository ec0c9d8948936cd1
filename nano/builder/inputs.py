"""Opens what a recipe names, and decides how each of the bundle's tensors is made of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano.architectures.families import read_any_spec
from nano.architectures.spec import Decoder, ModelSpec
from nano.builder.convert import check_shapes
from nano.builder.draft_head import add_head_tensors
from nano.builder.other_tower import has_tower, replace_tower
from nano.builder.recipe import Recipe
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.configs import read_config
from nano.weights.formats import find_format
from nano.weights.imported import plan_import
from nano.weights.lora import MERGE_IT, Adapter, Merged
from nano.weights.plan import TensorPlan, plan_tensors
from nano.weights.schemes import SCHEMES


@dataclass(frozen=True)
class BuildInputs:
    """An open checkpoint, with the plan of each tensor that a build makes of it."""

    config: dict[str, Any]
    """The config that the bundle will have."""
    quantization: str
    checkpoint: Checkpoint
    plans: list[TensorPlan]


def _is_tied(spec: ModelSpec) -> bool:
    decoder = spec.find(Decoder)
    return bool(decoder and decoder.tied)


def _untied(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the config with a head of its own, apart from the embedding."""
    untied = {"tie_word_embeddings": False}
    config = config | untied
    if config.get("text_config"):
        config["text_config"] = config["text_config"] | untied
    if _is_tied(read_any_spec(config)):
        raise ModelError(f"The adapter changes the embedding or the head, which are one in this model. {MERGE_IT}")
    return config


def _merge(
    folder: Path, config: dict[str, Any], adapter_folder: Path, scheme: str
) -> tuple[Checkpoint, dict[str, Any]]:
    """Returns the checkpoint with the adapter merged, and its config, which changes if the adapter unties the head."""
    spec = read_any_spec(config)
    adapter = Adapter(adapter_folder, spec.renames)
    copies = {}
    if _is_tied(spec):
        head = f"{spec.decoder.head}.weight"
        embedding = f"{spec.decoder.embedding}.weight"
        if adapter.targets & {head, embedding}:  # it was trained with the two apart
            config = _untied(config)
            copies = {head: embedding}
    checkpoint = Merged(folder, spec.renames, adapter, plan_tensors(read_any_spec(config), SCHEMES[scheme]))
    checkpoint.tensors |= {name: checkpoint.find(original) for name, original in copies.items()}
    return checkpoint, config


def open_inputs(folder: Path, recipe: Recipe) -> BuildInputs:
    """Opens a checkpoint under a recipe that has been fetched, and that `contents_of_checkpoint` has accepted."""
    config = recipe.configure(read_config(folder))
    if recipe.lora:
        checkpoint, config = _merge(folder, config, Path(recipe.lora), recipe.scheme)
    else:
        checkpoint = Checkpoint(Path(recipe.weights or folder), read_any_spec(config).renames)
    if recipe.tower and (recipe.vision_model or not has_tower(checkpoint)):  # Training may have changed a named one.
        replace_tower(checkpoint, Path(recipe.tower))
    if recipe.draft_head:
        add_head_tensors(checkpoint, recipe.draft_head)
    spec = read_any_spec(config)
    for name, stand_in in spec.stand_ins:
        if name not in checkpoint.tensors:
            checkpoint.tensors[name] = checkpoint.find(stand_in)
    if form := find_format(config):
        return BuildInputs(config, form.name, checkpoint, plan_import(spec, checkpoint, form))
    plans = plan_tensors(spec, SCHEMES[recipe.scheme])
    check_shapes(checkpoint, plans)
    return BuildInputs(config, recipe.scheme, checkpoint, plans)
