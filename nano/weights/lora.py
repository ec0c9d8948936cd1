"""Merges a PEFT LoRA adapter into a checkpoint's rows as they are read."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nano.architectures.spec import Renames, renamed
from nano.arrays import Array, ceil_div
from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.checkpoint import Checkpoint
from nano.weights.configs import ADAPTER_CONFIG
from nano.weights.plan import TensorPlan
from nano.weights.source import ADAPTER_WEIGHTS, CheckpointSource
from nano.weights.stored import FLOATS, StoredTensor

MERGE_IT = "Merge it with PEFT's merge_and_unload(), and name the result as the model."
_USED = {"peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "init_lora_weights"}
_SHOWN_BY_TENSORS = {"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save"}
_SHOWN_BY_TENSORS |= {"bias", "fan_in_fan_out", "ensure_weight_tying"}
_NO_EFFECT = {"task_type", "auto_mapping", "peft_version", "base_model_name_or_path", "revision", "inference_mode"}
_NO_EFFECT |= {"lora_dropout", "megatron_core", "qalora_group_size", "eva_config", "runtime_config"}
_INITS_THAT_KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")
_FACTOR = re.compile(r"(.+)\.lora_(embedding_)?[AB](?:\.weight)?")


def read_adapter_config(folder: Path) -> dict[str, Any]:
    """Reads an adapter's config. PEFT gains variants often, so any unknown option that is set is refused."""
    if not (folder / ADAPTER_CONFIG).is_file():
        raise ModelError(f"{folder} has no {ADAPTER_CONFIG}, so it is not a PEFT adapter.")
    config = read_json_object(folder / ADAPTER_CONFIG, ModelError)
    refused = []
    if config.get("peft_type") != "LORA":
        refused.append("peft_type")
    if config.get("init_lora_weights", True) not in _INITS_THAT_KEEP_THE_BASE:
        refused.append("init_lora_weights")
    refused += [key for key, value in config.items() if value and key not in _USED | _SHOWN_BY_TENSORS | _NO_EFFECT]
    if refused:
        raise ModelError(f"nano cannot merge an adapter with {refused[0]}={config.get(refused[0])!r}. {MERGE_IT}")
    return config


def _weights_file(folder: Path) -> Path:
    usual, older = (folder / name for name in ADAPTER_WEIGHTS)
    return older if older.exists() and not usual.exists() else usual


def fetch_adapter(source: CheckpointSource) -> Path:
    """Returns the adapter's folder. Options that are not implemented are refused before the weights download."""
    folder = source.folder or source.repository().cached_folder(ADAPTER_CONFIG) or source.download([ADAPTER_CONFIG])
    read_adapter_config(folder)
    for name in ADAPTER_WEIGHTS:
        if not source.folder and not _weights_file(folder).exists():
            folder = source.download([ADAPTER_CONFIG, name])
    return folder


@dataclass(frozen=True)
class _Update:
    """The low-rank update of one tensor: LoRA's factors A and B, and the scale of their product."""

    a: StoredTensor
    b: StoredTensor
    scale: float
    is_table: bool

    def factors(self, shape: tuple[int, ...], transposed: bool) -> tuple[Array, Array]:
        """Returns two matrices whose product is what to add to a tensor of that shape."""
        a = self.a.whole().reshape(self.a.shape[0], -1)
        b = self.b.whole().reshape(self.b.shape[0], -1)
        left, right = (a.T, b.T) if transposed or self.is_table else (b, a)
        if (len(left), right.shape[1]) != (shape[0], math.prod(shape[1:])):
            raise ModelError(f"{self.a.name} in {self.a.path} does not fit {shape}. The adapter is for another model.")
        return left, right * np.float32(self.scale)


class Adapter:
    """An adapter's changes, by the name of the checkpoint's tensor that each applies to."""

    def __init__(self, folder: Path, renames: Renames) -> None:
        self.folder = folder
        self._config = read_adapter_config(folder)
        self.updates: dict[str, _Update] = {}
        self.replacements: dict[str, StoredTensor] = {}
        """The tensors that it replaces whole: those of `modules_to_save`, trained biases, and saved embeddings."""
        file = Checkpoint(_weights_file(folder), (("base_model.model.", ""),))
        for name, tensor in file.tensors.items():
            tensor.expect(tensor.shape, FLOATS)
            if factor := _FACTOR.fullmatch(name):
                self.updates[renamed(f"{factor[1]}.weight", renames)] = self._update(file, factor[1], bool(factor[2]))
            else:
                self.replacements[renamed(name.replace(".base_layer.", "."), renames)] = tensor
        if not self.targets:
            raise ModelError(f"The adapter in {folder} has no tensors.")

    @property
    def targets(self) -> set[str]:
        return {*self.updates, *self.replacements}

    def _setting(self, key: str, patterns: str, layer: str) -> float:
        """Returns the option `key`, or the value for this layer in the option `patterns` that overrides it."""
        try:
            special = (self._config.get(patterns) or {}).items()
            matching = (value for pattern, value in special if re.fullmatch(rf"(.*\.)?({pattern})", layer))
            return float(next(matching, self._config.get(key, 8)))
        except (AttributeError, TypeError, ValueError, re.error):
            raise ModelError(f"{self.folder / ADAPTER_CONFIG}: {key} or {patterns} is not valid.") from None

    def _update(self, file: Checkpoint, layer: str, is_table: bool) -> _Update:
        a, b = (file.find(f"{layer}.lora_embedding_{x}" if is_table else f"{layer}.lora_{x}.weight") for x in "AB")
        rank = self._setting("r", "rank_pattern", layer)
        if not rank or a.shape[:1] != (rank,) or b.shape[1:2] != (rank,):
            raise ModelError(f"{a.name} in {a.path} does not have the rank {rank:g} that {ADAPTER_CONFIG} gives it.")
        divisor = math.sqrt(rank) if self._config.get("use_rslora") else rank
        return _Update(a, b, self._setting("lora_alpha", "alpha_pattern", layer) / divisor, is_table)

    def check_used(self, plans: Iterable[TensorPlan]) -> None:
        if unused := self.targets - {name for plan in plans for name in plan.sources}:
            raise ModelError(f"The adapter in {self.folder} changes {min(unused)}, which this model does not use.")


class Merged(Checkpoint):
    """A checkpoint whose rows are read with an adapter applied."""

    def __init__(self, path: Path, renames: Renames, adapter: Adapter, plans: list[TensorPlan]) -> None:
        super().__init__(path, renames)
        adapter.check_used(plans)
        self._adapter = adapter
        self._transposed = {name for plan in plans if plan.transposed for name in plan.sources}

    def rows(self, name: str, start: int, stop: int, width: int) -> Array:
        base = self.tensors[name]
        tensor = self._adapter.replacements.get(name, base)
        if tensor.shape != base.shape:
            raise ModelError(f"{tensor.name} in {tensor.path} is {tensor.shape}, not {base.shape}. {MERGE_IT}")
        first = start * width
        count = (stop - start) * width
        values = tensor.span(first, count)
        if update := self._adapter.updates.get(name):
            left, right = update.factors(base.shape, name in self._transposed)
            row, skipped = divmod(first, right.shape[1])
            values += (left[row : ceil_div(first + count, right.shape[1])] @ right).ravel()[skipped : skipped + count]
        return values.reshape(-1, width)
