"""Writes the files that a bundle takes from its checkpoint: config, tokenizer and template."""

import json
import shutil
from pathlib import Path
from typing import Any

from nano.builder.llava_templates import llava_template
from nano.builder.tokenizer import is_original_llava, optional_json, read_tokenizer
from nano.weights.bundle import is_bundle
from nano.weights.mlc_config import mlc_chat_template
from nano.weights.mlc_shards import is_mlc_folder
from nano.weights.source import METADATA_FILES
from nano.weights.vila_folders import is_in_parts, processor_folder, text_folder


def _has_template(folder: Path) -> bool:
    return any(folder.glob("chat_template.*")) or bool(
        optional_json(folder / "tokenizer_config.json").get("chat_template")
    )


def _copy_files(source: Path, output: Path) -> None:
    for name in METADATA_FILES:
        folder = processor_folder(source) if "processor" in name else text_folder(source)
        if (folder / name).exists():
            shutil.copyfile(folder / name, output / name)


def write_metadata(source: Path, config: dict[str, Any], output: Path, name: str) -> None:
    """Writes them as transformers would have, whatever the checkpoint's own format. `name` is the model's."""
    _copy_files(source, output)
    is_final = is_bundle(source)  # A saved cache holds the checksum of its bundle's config.
    if not is_final and optional_json(output / "config.json") != config:
        (output / "config.json").write_text(json.dumps(config, indent=2))
    template = mlc_chat_template(source) if is_mlc_folder(source) and not _has_template(output) else None
    is_llava = is_original_llava(source)
    if is_llava or not (output / "tokenizer.json").exists():
        tokenizer = read_tokenizer(source)
        (output / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
        if is_llava:  # Any template of its own is left over from the text model.
            template = llava_template(name, is_in_parts(source), tokenizer)
    if template:
        (output / "chat_template.jinja").write_text(template, "utf-8")
