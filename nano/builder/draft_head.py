"""Fetches an EAGLE or a Medusa head, and adds its config and its tensors to those of the model."""

from pathlib import Path
from typing import Any

from nano.architectures.draft_heads import DRAFT_HEAD, HEAD_RENAMES, OWN_HEAD
from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.checkpoint import Checkpoint
from nano.weights.source import DRAFT_HEAD_WEIGHTS, CheckpointSource

_CONFIG = "config.json"


def _weights_file(folder: Path) -> Path | None:
    return next((folder / name for name in DRAFT_HEAD_WEIGHTS if (folder / name).is_file()), None)


def fetch_head_config(source: CheckpointSource) -> Path:
    """Returns a folder that has the head's config, and may lack its weights."""
    return source.folder or source.repository().cached_folder(_CONFIG) or source.download([_CONFIG])


def fetch_head(source: CheckpointSource) -> Path:
    folder = fetch_head_config(source)
    for name in DRAFT_HEAD_WEIGHTS:
        if not source.folder and not _weights_file(folder):
            folder = source.download([_CONFIG, name])
    return folder


def with_head_config(config: dict[str, Any], head: str) -> dict[str, Any]:
    """Returns the model's config with that of the head, which is the model's own or a folder."""
    return config | {DRAFT_HEAD: head if head == OWN_HEAD else read_json_object(Path(head) / _CONFIG, ModelError)}


def add_head_tensors(checkpoint: Checkpoint, head: str) -> None:
    """Makes the open checkpoint read the head's tensors too."""
    if head == OWN_HEAD:
        if not any(name.startswith(f"{OWN_HEAD}.") for name in checkpoint.tensors):
            raise ModelError("This checkpoint was saved without its multi-token head. Leave out draft_head.")
        return
    path = _weights_file(Path(head))
    if not path:
        raise ModelError(f"The draft head in {head} has none of {', '.join(DRAFT_HEAD_WEIGHTS)}.")
    tensors = Checkpoint(path, HEAD_RENAMES).tensors
    checkpoint.tensors |= {f"{DRAFT_HEAD}.{name}": tensor for name, tensor in tensors.items()}
