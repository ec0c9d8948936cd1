"""Reads a checkpoint's config.json, and adds the settings that quantizers keep in other files."""

from pathlib import Path
from typing import Any

from nano.architectures.bert import BERT_TYPES
from nano.architectures.original_llava import in_sections
from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.bundle import Bundle, is_bundle
from nano.weights.checkpoint import weight_files
from nano.weights.mlc_config import read_mlc_config, read_mlc_quantization, refuse_legacy
from nano.weights.mlc_shards import INDEXES, is_mlc_folder
from nano.weights.sentence_files import read_sentence_settings
from nano.weights.vila_folders import PARTS, is_in_parts, text_folder

SIDE_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
"""The files in which early releases of AutoGPTQ and AutoAWQ put their settings, with each one's method."""
ADAPTER_CONFIG = "adapter_config.json"
MODELOPT_CONFIG = "hf_quant_config.json"
"""The file that alone tells an FP8 or NVFP4 checkpoint of NVIDIA's ModelOpt from a plain one."""
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


def _refuse_legacy_mlc(folder: Path) -> None:
    if is_mlc_folder(folder / "params"):
        raise refuse_legacy(folder)


def _section(values: dict[str, Any], key: str) -> dict[str, Any]:
    section = values.get(key)
    return section if isinstance(section, dict) else {}


def _from_compression_config(old: dict[str, Any]) -> dict[str, Any] | None:
    """Reads what llm-compressor wrote until September 2024. A checkpoint that is only pruned has plain weights."""
    settings = old | _section(old, "quantization_config")
    is_dense = _section(settings, "sparsity_config").get("format", "dense") == "dense"
    if is_dense and not settings.get("config_groups"):
        return None
    return settings | {"quant_method": "compressed-tensors"}


def _from_config(config: dict[str, Any]) -> Any:
    """Returns the quantization that config.json describes, under any of the keys that quantizers use."""
    if settings := config.get("quantization_config") or _section(config, "text_config").get("quantization_config"):
        return settings
    if "bits" in _section(config, "quantization"):
        return {"quant_method": "mlx"}
    dtype = str(config.get("dtype") or config.get("torch_dtype"))
    if dtype.startswith(("float8", "float4")):
        return {"quant_method": dtype}
    return _from_compression_config(_section(config, "compression_config"))


def _from_modelopt(folder: Path) -> dict[str, Any] | None:
    if not (folder / MODELOPT_CONFIG).is_file():
        return None
    values = read_json_object(folder / MODELOPT_CONFIG, ModelError)
    algorithm = (_section(values, "quantization") or values).get("quant_algo")
    return {"quant_method": "modelopt", "quant_algo": algorithm} if algorithm else None


def read_quantization(path: Path) -> Any:
    """Returns the `quantization_config` of a folder or a file of weights, or None if they are not quantized."""
    if path.is_file():
        return {"quant_method": "llm-awq"} if path.suffix == ".pt" else None
    path = text_folder(path)
    config = read_json_object(path / "config.json", ModelError) if (path / "config.json").is_file() else {}
    if settings := _from_config(config) or _from_modelopt(path):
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


def read_stored_config(folder: Path) -> dict[str, Any]:
    """Returns the config as the checkpoint has it, with its quantization."""
    if (folder / "config.json").is_file():
        config = read_json_object(folder / "config.json", ModelError)
        if is_in_parts(folder):  # The copies in its own config may be out of date, or mere paths.
            config |= {f"{part}_cfg": read_json_object(folder / part / "config.json", ModelError) for part in PARTS}
        settings = read_quantization(folder)
        return config | {"quantization_config": settings} if settings else config
    if is_mlc_folder(folder):
        return read_mlc_config(folder)
    _refuse_legacy_mlc(folder)
    if (folder / ADAPTER_CONFIG).is_file():
        raise ModelError(f"{folder} is an adapter. Name its base model, and pass this as lora= (--lora).")
    raise ModelError(f"{folder} has no config.json, so it is not a model in the Hugging Face format.")


def _is_text_only(folder: Path) -> bool:
    """Whether a Gemma 3 lacks its processor's settings, or is a bundle of the first release, with no tower."""
    if is_bundle(folder) and "vision.patch_embedding" not in Bundle(folder).manifest.tensors:
        return True
    return not any((folder / name).is_file() for name in _PROCESSOR_FILES)


def read_config(folder: Path) -> dict[str, Any]:
    """Returns the config of the model that nano makes of a checkpoint."""
    config = in_sections(read_stored_config(folder))
    if config.get("model_type") in BERT_TYPES:
        return config | read_sentence_settings(folder)
    if config.get("model_type") == "gemma3" and _is_text_only(folder):
        config.pop("vision_config", None)
    return config


def model_type(folder: Path) -> str:
    """Returns the model_type in a folder's config.json, or nothing if it has no such file."""
    return str(read_stored_config(folder).get("model_type")) if (folder / "config.json").is_file() else ""
