"""The checkpoint's tokenizer, without transformers."""

import re
import threading
from pathlib import Path
from typing import Any

import tokenizers

from nano.builder.tokenizer import optional_json, read_stored_tokenizer, tokenizer_settings
from nano.device.memory import return_freed_heap
from nano.errors import ModelError
from nano.files import read_text
from nano.prompt.vocabulary import Vocabulary

# A byte-level vocabulary writes these bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(code): byte for code, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)), 256)
}


def _is_from_mlc(config: dict[str, Any]) -> bool:
    settings = config.get("quantization_config")
    return isinstance(settings, dict) and settings.get("quant_method") == "mlc"


def same_tokens(first: Path, second: Path) -> bool:
    """Returns whether two checkpoints have the same vocabulary, apart from added tokens."""
    vocabularies = [read_stored_tokenizer(folder).get_vocab(with_added_tokens=False) for folder in (first, second)]
    return bool(vocabularies[0] == vocabularies[1])


def read_tokenizer(folder: Path) -> tokenizers.Tokenizer:
    """Reads a tokenizer, without any truncation or padding that it was saved with."""
    tokenizer = read_stored_tokenizer(folder)
    return_freed_heap()  # Parsing Gemma's takes 300 MB more than it keeps.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


class Tokenizer(Vocabulary):
    """Tokenizes with a checkpoint's tokenizer.json or sentencepiece model, through the tokenizers library."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = read_tokenizer(folder)
        self._match_control_tokens_as_written()
        self._lock = threading.Lock()

        self.config = tokenizer_settings(folder)
        self.named_tokens = {
            key: name for key, name in self.config.items() if key.endswith("_token") and isinstance(name, str)
        }
        added = self._tokenizer.get_added_tokens_decoder()
        self.control_tokens = {token.content: id_ for id_, token in added.items() if token.special}
        decoder = self._tokenizer.decoder
        self._byte_level = decoder is not None and decoder.decode(["a\u0120a"]) == "a a"
        self.end_tokens = self._end_tokens(folder)
        self._chat_template = self._read_template(folder)  # now, because the folder may be deleted while in use

    def _match_control_tokens_as_written(self) -> None:
        """Mends Llama 2's tokenizers of July 2023, which know <s> and </s> only after a space."""
        normalizer = self._tokenizer.normalizer
        if not normalizer:
            return
        if normalizer.normalize_str("a") != "a" and normalizer.normalize_str("<s>") == "<s>":
            return  # A converted sentencepiece model leaves that space out by itself.
        added = self._tokenizer.get_added_tokens_decoder().values()
        mended = [
            tokenizers.AddedToken(token.content, lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
            for token in added
            if token.special and token.normalized
        ]
        if mended:
            self._tokenizer.add_special_tokens(mended)

    def _end_tokens(self, folder: Path) -> list[int]:
        """Returns every token that ends a reply. Checkpoints name them in up to three files, which often differ."""
        found = [self._tokenizer.token_to_id(self.named_tokens.get("eos_token", ""))]
        config = optional_json(folder / "config.json")
        named = [values.get("eos_token_id") for values in (optional_json(folder / "generation_config.json"), config)]
        # A vision model's inner end token counts only if it has no other, as it may be left over from the text model.
        if named == [None, None]:
            named = [(config.get("text_config") or {}).get("eos_token_id")]
        for ids in named:
            found += ids if isinstance(ids, list) else [ids]
        ends = list(dict.fromkeys(token for token in found if isinstance(token, int)))
        if not _is_from_mlc(config):
            return ends
        # MLC's templates give Llama's end token, 2, for any model. In Qwen's vocabulary that is "#".
        added = self._tokenizer.get_added_tokens_decoder()
        return [token for token in ends if token in added or token == found[0]]

    def _encode(self, text: str, add_special_tokens: bool, literal: bool) -> list[int]:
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

    def _read_template(self, folder: Path) -> str | ModelError:
        """Returns the template's source, or the error of a damaged file, which matters only to a chat."""
        try:
            if (folder / "chat_template.jinja").exists():
                return read_text(folder / "chat_template.jinja", ModelError)
            source = (self.config | optional_json(folder / "chat_template.json")).get("chat_template") or ""
        except ModelError as error:
            return error
        if isinstance(source, list):
            named = (entry for entry in source if isinstance(entry, dict) and entry.get("name") == "default")
            source = next((entry.get("template", "") for entry in named), "")
        return str(source)

    def chat_template(self) -> str:
        if isinstance(self._chat_template, ModelError):
            raise ModelError(str(self._chat_template))
        return self._chat_template

    def for_grammars(self, vocab_size: int, end_tokens: list[int]) -> Any:
        from llguidance import LLTokenizer

        with self._lock:
            description = self._tokenizer.to_str()
            tokens = max(self._tokenizer.get_vocab().values()) + 1
        # Gemma 3 1B's tokenizer has a token that the model lacks, and llguidance needs room for it.
        copy = LLTokenizer(description, n_vocab=max(vocab_size, tokens), eos_token=end_tokens)
        del description
        return_freed_heap()
        return copy

    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        with self._lock:
            return str(self._tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens))
