"""The checkpoint's tokenizer, without transformers."""

import re
import threading
from pathlib import Path
from typing import Any

import tokenizers

from nano.errors import ModelError
from nano.files import read_json_object, read_text
from nano.prompt.vocabulary import Vocabulary, check_text

# A byte-level vocabulary writes these bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(code): byte for code, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)), 256)
}


def optional_json(path: Path) -> dict[str, Any]:
    return read_json_object(path, ModelError) if path.exists() else {}


def same_tokens(first: Path, second: Path) -> bool:
    """Returns whether two checkpoints have the same vocabulary, apart from added tokens."""
    models = [read_json_object(folder / "tokenizer.json", ModelError).get("model", {}) for folder in (first, second)]
    return bool(models[0].get("vocab") == models[1].get("vocab"))


class Tokenizer(Vocabulary):
    """Tokenizes with a checkpoint's tokenizer.json, through the tokenizers library."""

    def __init__(self, folder: Path) -> None:
        text = read_text(folder / "tokenizer.json", ModelError)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(text)
        except Exception as cause:  # the library raises nothing more specific
            raise ModelError(f"{folder / 'tokenizer.json'} is damaged: {cause}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._folder = folder
        self._lock = threading.Lock()

        special_tokens = optional_json(folder / "special_tokens_map.json")
        self.config = special_tokens | optional_json(folder / "tokenizer_config.json")
        names = {key: value.get("content") if isinstance(value, dict) else value for key, value in self.config.items()}
        self.named_tokens = {
            key: name for key, name in names.items() if key.endswith("_token") and isinstance(name, str)
        }
        added = self._tokenizer.get_added_tokens_decoder()
        self.control_tokens = {token.content: id_ for id_, token in added.items() if token.special}
        decoder = self._tokenizer.decoder
        self._byte_level = decoder is not None and decoder.decode(["a\u0120a"]) == "a a"
        self.end_tokens = self._end_tokens(folder)

    def _end_tokens(self, folder: Path) -> list[int]:
        """Returns every token that ends a reply. Checkpoints name them in up to three files, which often differ."""
        found = [self._tokenizer.token_to_id(self.named_tokens.get("eos_token", ""))]
        for name in ("generation_config.json", "config.json"):
            ids = optional_json(folder / name).get("eos_token_id")
            found += ids if isinstance(ids, list) else [ids]
        return list(dict.fromkeys(token for token in found if isinstance(token, int)))

    def encode(self, text: str, add_special_tokens: bool = False, literal: bool = False) -> list[int]:
        check_text(text)
        with self._lock:
            self._tokenizer.encode_special_tokens = literal
            return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def token_bytes(self, token: int) -> bytes:
        piece: str = self._tokenizer.id_to_token(token) or ""
        if self._byte_level and all(character in _BYTES for character in piece):
            return bytes(_BYTES[character] for character in piece)
        if single := re.fullmatch("<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(single[1])
        return piece.replace("\u2581", " ").encode()

    def chat_template(self) -> str:
        if (path := self._folder / "chat_template.jinja").exists():
            return read_text(path, ModelError)
        source = (self.config | optional_json(self._folder / "chat_template.json")).get("chat_template") or ""
        if isinstance(source, list):
            source = next((entry["template"] for entry in source if entry["name"] == "default"), "")
        return str(source)

    def for_grammars(self, vocab_size: int, end_tokens: list[int]) -> Any:
        from llguidance import LLTokenizer

        with self._lock:
            description = self._tokenizer.to_str()
            tokens = max(self._tokenizer.get_vocab().values()) + 1
        # Gemma 3 1B's tokenizer has a token that the model lacks, and llguidance needs room for it.
        return LLTokenizer(description, n_vocab=max(vocab_size, tokens), eos_token=end_tokens)

    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        with self._lock:
            return str(self._tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens))
