"""Reads a checkpoint's config.json, and adds the settings that quantizers keep in other files."""

from pathlib import Path
from typing import Any

from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.checkpoint import weight_files
from nano.weights.mlc_config import read_mlc_config, read_mlc_quantization, refuse_legacy
from nano.weights.mlc_shards import INDEXES, is_mlc_folder

SIDE_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
"""The files in which early releases of AutoGPTQ and AutoAWQ put their settings, with each one's method."""
ADAPTER_CONFIG = "adapter_config.json"


def _refuse_legacy_mlc(folder: Path) -> None:
    if is_mlc_folder(folder / "params"):
        raise refuse_legacy(folder)


def read_quantization(path: Path) -> Any:
    """Returns the `quantization_config` of a folder or a file of weights, or None if they are not quantized."""
    if path.is_file():
        return {"quant_method": "llm-awq"} if path.suffix == ".pt" else None
    config = read_json_object(path / "config.json", ModelError) if (path / "config.json").is_file() else {}
    if settings := config.get("quantization_config"):
        return settings
    weights = weight_files(path)[0]
    if weights.name in INDEXES:
        return read_mlc_quantization(path)
    if not config:
        _refuse_legacy_mlc(path)
    for name, method in SIDE_FILES.items():
        if (path / name).is_file():
            return {"quant_method": method} | read_json_object(path / name, ModelError)
    return read_quantization(weights) if weights.is_file() else None


def read_config(folder: Path) -> dict[str, Any]:
    if (folder / "config.json").is_file():
        config = read_json_object(folder / "config.json", ModelError)
        settings = read_quantization(folder)
        return config | {"quantization_config": settings} if settings else config
    if is_mlc_folder(folder):
        return read_mlc_config(folder)
    _refuse_legacy_mlc(folder)
    if (folder / ADAPTER_CONFIG).is_file():
        raise ModelError(f"{folder} is an adapter. Name its base model, and pass this as lora= (--lora).")
    raise ModelError(f"{folder} has no config.json, so it is not a model in the Hugging Face format.")
