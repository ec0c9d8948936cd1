"""Gathers the settings that sentence-transformers keeps beside a checkpoint, so that a bundle's config has them."""

from pathlib import Path
from typing import Any

from nano.errors import ModelError
from nano.files import read_json, read_json_object

SETTINGS_KEY = "sentence_transformers_files"
"""The entry that is added to the config. It has the parts `pooling`, `normalize`, `transformer` and `model`."""
_MODULES = "modules.json"
_TRANSFORMER = "sentence_bert_config.json"
_MODEL = "config_sentence_transformers.json"
_POOLING_FOLDER = "1_Pooling"
_POOLING = f"{_POOLING_FOLDER}/config.json"
SENTENCE_FILES = (_MODULES, _TRANSFORMER, _MODEL, _POOLING)

_PIPELINES = (["Transformer"], ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


def _module_kinds(folder: Path) -> list[str]:
    """Returns the classes that modules.json lists, and refuses any that nano would have to leave out."""
    modules = read_json(folder / _MODULES, ModelError)
    if not isinstance(modules, list) or not all(isinstance(module, dict) for module in modules):
        raise ModelError(f"{folder / _MODULES} must be a list of modules.")
    kinds = [str(module.get("type")).rpartition(".")[2] for module in modules]
    if kinds not in _PIPELINES:
        raise ModelError(
            f"{_MODULES} lists {', '.join(kinds) or 'nothing'}, and nano runs only a Transformer, then Pooling, then "
            "Normalize. Try sentence-transformers/all-MiniLM-L6-v2."
        )
    for module, usual in zip(modules, ("", _POOLING_FOLDER), strict=False):
        if module.get("path", "") != usual:
            raise ModelError(
                f"{_MODULES} has a module in {module.get('path')!r}, where nano does not look. "
                "Load the model in sentence-transformers and save() it."
            )
    return kinds


def read_sentence_settings(folder: Path) -> dict[str, Any]:
    """Returns what to add to a checkpoint's config, which is nothing unless sentence-transformers has saved it."""
    settings: dict[str, Any] = {
        part: read_json_object(folder / name, ModelError)
        for part, name in (("transformer", _TRANSFORMER), ("model", _MODEL))
        if (folder / name).is_file()
    }
    kinds = _module_kinds(folder) if (folder / _MODULES).is_file() else []
    if "Pooling" in kinds:
        settings["pooling"] = read_json_object(folder / _POOLING, ModelError)
        settings["normalize"] = "Normalize" in kinds
    return {SETTINGS_KEY: settings} if settings else {}


def has_sentence_files(folder: Path) -> bool:
    """Whether the files that decide an embedding are there. transformers downloads a model without them."""
    return all((folder / name).is_file() for name in (_MODULES, _TRANSFORMER, _POOLING))
