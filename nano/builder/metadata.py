"""Writes the files that a bundle takes from its checkpoint: config, tokenizer and template."""

import json
import shutil
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from nano.builder.bert_tokenizer import bert_tokenizer
from nano.builder.clip_tokenizer import clip_tokenizer
from nano.errors import ModelError
from nano.files import read_json_object, read_text
from nano.weights.mlc_config import mlc_chat_template
from nano.weights.mlc_shards import is_mlc_folder
from nano.weights.source import METADATA_FILES, has_only_clip_vocabulary, has_only_encoder_vocabulary, read_config


def _tokenizer_from_vocabulary(folder: Path) -> Tokenizer:
    settings = _json_or_empty(folder / "special_tokens_map.json") | _json_or_empty(folder / "tokenizer_config.json")
    if has_only_encoder_vocabulary(folder):
        return bert_tokenizer(folder, read_config(folder)["model_type"], settings)
    pad_token = settings.get("pad_token")
    if isinstance(pad_token, dict):
        pad_token = pad_token.get("content")
    return clip_tokenizer(folder, pad_token if isinstance(pad_token, str) else None)


def check_tokenizer(folder: Path) -> None:
    if has_only_clip_vocabulary(folder) or has_only_encoder_vocabulary(folder):
        _tokenizer_from_vocabulary(folder)
        return
    text = read_text(folder / "tokenizer.json", ModelError)
    try:
        Tokenizer.from_str(text)
    except Exception as cause:  # the library raises nothing more specific
        raise ModelError(f"{folder / 'tokenizer.json'} is damaged: {cause}") from None


def _json_or_empty(path: Path) -> dict[str, Any]:
    return read_json_object(path, ModelError) if path.exists() else {}


def _has_template(folder: Path) -> bool:
    return any(folder.glob("chat_template.*")) or bool(
        _json_or_empty(folder / "tokenizer_config.json").get("chat_template")
    )


def write_metadata(source: Path, config: dict[str, Any], output: Path) -> None:
    for name in METADATA_FILES:
        if (source / name).exists():
            shutil.copyfile(source / name, output / name)
    if has_only_clip_vocabulary(source) or has_only_encoder_vocabulary(source):
        (output / "tokenizer.json").write_text(_tokenizer_from_vocabulary(source).to_str(), "utf-8")
    if _json_or_empty(output / "config.json") != config:
        (output / "config.json").write_text(json.dumps(config, indent=2))
    if is_mlc_folder(source) and not _has_template(output):
        template = mlc_chat_template(source)
        if template:
            (output / "chat_template.jinja").write_text(template, "utf-8")
