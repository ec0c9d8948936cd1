"""Finds a checkpoint's tensors by name, in safetensors files, torch files or MLC's shards."""

import json
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from nano.architectures.spec import Renames, renamed
from nano.arrays import Array
from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights import mlc_shards
from nano.weights.float8 import with_scales
from nano.weights.fused_experts import separate_experts
from nano.weights.stored import FLOATS, StoredTensor, check_length, check_present
from nano.weights.torch_file import read_torch_file
from nano.weights.vila_folders import PARTS, is_in_parts, text_folder

AUTO_GPTQ_FILES = "gptq_model*.safetensors"
AUTO_GPTQ_INDEXES = "gptq_model*.safetensors.index.json"
LLM_AWQ_FILES = "*awq*.pt"
PROJECTOR_FILE = "mm_projector.bin"
"""The original LLaVA's projector. Where the weights have one too, this may be from an earlier stage of training."""


def _shard_path(folder: Path, listed: str) -> Path:
    """Returns the file that an index means by a name. It may be in a subfolder, but never outside the checkpoint."""
    path = Path(listed)
    beside_index = folder / path.name
    return beside_index if path.is_absolute() or ".." in path.parts or beside_index.exists() else folder / path


def _whole_or_sharded(folder: Path, name: str) -> list[Path]:
    """Returns the file `name`, or else the shards that its index lists, or else nothing."""
    if (folder / name).exists():
        return [folder / name]
    index = folder / f"{name}.index.json"
    if not index.exists():
        return []
    shards = read_json_object(index, ModelError).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise ModelError(f"{index} has no weight_map.")
    return sorted({_shard_path(folder, shard) for shard in set(map(str, shards.values()))})


def weight_files(folder: Path) -> list[Path]:
    """Returns the files that should hold the checkpoint's weights, whether or not they exist."""
    if is_in_parts(folder):
        return [file for part in PARTS for file in weight_files(folder / part)]
    if usual := _whole_or_sharded(folder, "model.safetensors"):
        return usual
    if mlc_shards.is_mlc_folder(folder):
        return mlc_shards.files(folder)
    indexes = sorted(folder.glob(AUTO_GPTQ_INDEXES))
    others = indexes or sorted([*folder.glob(AUTO_GPTQ_FILES), *folder.glob(LLM_AWQ_FILES)])
    if len(others) > 1:
        raise ModelError(f"{folder} has both {others[0].name} and {others[1].name}. Keep the one that is to be run.")
    if indexes:
        return _whole_or_sharded(folder, indexes[0].name.removesuffix(".index.json"))
    return others or _whole_or_sharded(folder, "pytorch_model.bin") or [folder / "model.safetensors"]


def _read_safetensors(path: Path) -> list[StoredTensor]:
    """Reads the header: its length in 8 bytes, and then JSON with each tensor's offsets from the header's end."""
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        try:
            entries = json.loads(file.read(min(start - 8, path.stat().st_size, 100_000_000)))
            entries.pop("__metadata__", None)
            return [
                StoredTensor(
                    name, path, entry["dtype"], tuple(entry["shape"]), *(start + n for n in entry["data_offsets"])
                )
                for name, entry in entries.items()
            ]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ModelError(f"{path} is truncated or is not a safetensors file. Download it again.") from None


def _read_file(path: Path) -> list[StoredTensor]:
    check_present(path)
    tensors = _read_safetensors(path) if path.suffix == ".safetensors" else read_torch_file(path)
    check_length(path, tensors)
    return tensors


def _read_tensors(path: Path) -> list[StoredTensor]:
    if is_in_parts(path):
        parts = ((prefix, _read_tensors(path / part)) for part, prefix in PARTS.items())
        return [replace(tensor, name=prefix + tensor.name) for prefix, tensors in parts for tensor in tensors]
    files = weight_files(path) if path.is_dir() else [path]
    if files[0].name in mlc_shards.INDEXES:
        return mlc_shards.read_index(files[0])
    tensors = [tensor for file in files for tensor in _read_file(file)]
    if (path / PROJECTOR_FILE).is_file() and not any("mm_projector." in tensor.name for tensor in tensors):
        tensors += _read_file(path / PROJECTOR_FILE)
    return tensors


class Checkpoint:
    """The tensors in a folder or in a single file. Only headers are read until a tensor's values are asked for."""

    def __init__(self, path: Path, renames: Renames = ()) -> None:
        self.path = path
        stored = {renamed(tensor.name, renames): tensor for tensor in _read_tensors(path)}
        self.parameters = sum(math.prod(tensor.shape) for tensor in stored.values())
        stored = with_scales(stored, text_folder(path))
        self.tensors = stored | separate_experts(stored)

    def find(self, name: str) -> StoredTensor:
        if name not in self.tensors:
            raise ModelError(f"The checkpoint in {self.path} has no tensor {name}, which its config.json needs.")
        return self.tensors[name]

    def expect(self, name: str, shape: tuple[int, ...], dtypes: Collection[str] = FLOATS) -> StoredTensor:
        """Returns the tensor `name`. Raises ModelError if it is not what config.json describes."""
        self.find(name).expect(shape, dtypes)
        return self.tensors[name]

    def rows(self, name: str, start: int, stop: int, width: int) -> Array:
        """Returns float32 [stop - start, width]: those rows of the tensor, viewed as a matrix of that width."""
        return self.tensors[name].span(start * width, (stop - start) * width).reshape(-1, width)
