"""Reads a checkpoint's tokenizer, in whichever form it comes."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

from nano.architectures.original_llava import ORIGINAL_LLAVA
from nano.builder.bert_tokenizer import bert_tokenizer
from nano.builder.clip_tokenizer import clip_tokenizer
from nano.builder.llava_templates import IMAGE_TOKEN
from nano.builder.sentencepiece_tokenizer import sentencepiece_tokenizer
from nano.errors import ModelError
from nano.files import read_json_object, read_text
from nano.weights.bundle import is_bundle
from nano.weights.configs import read_config
from nano.weights.sentencepiece_file import find_sentencepiece
from nano.weights.tokenizer_files import ADDED_TOKENS, has_only_vocabulary, is_clip, tokenizer_family
from nano.weights.vila_folders import text_folder


def optional_json(path: Path) -> dict[str, Any]:
    return read_json_object(path, ModelError) if path.exists() else {}


def tokenizer_settings(folder: Path) -> dict[str, Any]:
    """Returns what transformers has saved about a tokenizer, with `bos_token` and the like as plain text."""
    settings = optional_json(folder / "special_tokens_map.json") | optional_json(folder / "tokenizer_config.json")
    return {
        key: value.get("content") if key.endswith("_token") and isinstance(value, dict) else value
        for key, value in settings.items()
    }


def _from_sentencepiece(path: Path) -> Tokenizer:
    settings = tokenizer_settings(path.parent)
    listed = {str(number): {"content": text} for text, number in optional_json(path.parent / ADDED_TOKENS).items()}
    added = settings.get("added_tokens_decoder") or listed
    return sentencepiece_tokenizer(path, settings | {"added_tokens_decoder": added})


def read_stored_tokenizer(folder: Path) -> Tokenizer:
    """Returns the folder's tokenizer.json, or makes the same of the older files that stand in for it."""
    if has_only_vocabulary(folder):
        settings = tokenizer_settings(folder)
        if not is_clip(folder):
            return bert_tokenizer(folder, tokenizer_family(folder), settings)
        pad_token = settings.get("pad_token")
        return clip_tokenizer(folder, pad_token if isinstance(pad_token, str) else None)
    if path := find_sentencepiece(folder):
        return _from_sentencepiece(path)
    text = read_text(folder / "tokenizer.json", ModelError)
    try:
        return Tokenizer.from_str(text)
    except Exception as cause:  # the library raises nothing more specific
        raise ModelError(f"{folder / 'tokenizer.json'} is damaged: {cause}") from None


def is_original_llava(folder: Path) -> bool:
    """Whether it is a checkpoint of LLaVA or VILA, whose authors' code supplies the image token and the template."""
    return not is_bundle(folder) and read_config(folder).get("model_type") == ORIGINAL_LLAVA


def read_tokenizer(folder: Path) -> Tokenizer:
    """Returns the tokenizer that a checkpoint's bundle is to have."""
    tokenizer = read_stored_tokenizer(text_folder(folder))
    if is_original_llava(folder):
        # It needs no embedding, since a picture's rows take its place. As it is found before the text is normalized,
        # what follows it is tokenized like a text of its own, which is what the authors' code does.
        tokenizer.add_special_tokens([AddedToken(IMAGE_TOKEN, normalized=False)])
    return tokenizer
