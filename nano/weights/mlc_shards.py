"""Finds the tensors in an MLC-LLM folder: an index, and shards of bare bytes."""

from pathlib import Path
from typing import Any

from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.stored import StoredTensor, check_length, check_present

CONFIG = "mlc-chat-config.json"
INDEXES = ("tensor-cache.json", "ndarray-cache.json")
"""The index file's present name, and its earlier one."""
_DTYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "uint32": "U32", "int8": "I8"}


def is_mlc_folder(folder: Path) -> bool:
    return (folder / CONFIG).is_file()


def _tensor(record: dict[str, Any], path: Path) -> StoredTensor:
    # Every record has this format, but it applies to float32 alone.
    shortened = record["dtype"] == "float32" and record["format"] == "f32-to-bf16"
    dtype = "BF16" if shortened else _DTYPES.get(record["dtype"], record["dtype"])
    start = int(record["byteOffset"])
    return StoredTensor(str(record["name"]), path, dtype, tuple(record["shape"]), start, start + record["nbytes"])


def _shards(index: Path) -> dict[Path, list[StoredTensor]]:
    shards = {}
    try:
        for shard in read_json_object(index, ModelError)["records"]:
            path = index.with_name(Path(shard["dataPath"]).name)
            shards[path] = [_tensor(record, path) for record in shard["records"]]
    except (KeyError, TypeError, ValueError):
        raise ModelError(f"{index} is not an index of MLC's weights. Download it again.") from None
    return shards


def files(folder: Path) -> list[Path]:
    """Returns the index file, and then the shards that it lists."""
    index = next((folder / name for name in INDEXES if (folder / name).exists()), None)
    return [index, *_shards(index)] if index else [folder / INDEXES[0]]


def read_index(index: Path) -> list[StoredTensor]:
    shards = _shards(index)
    for path, tensors in shards.items():
        if not path.is_file():
            raise ModelError(f"{path} is missing. Download it again.")
        check_present(path)
        check_length(path, tensors)
    return [tensor for tensors in shards.values() for tensor in tensors]
