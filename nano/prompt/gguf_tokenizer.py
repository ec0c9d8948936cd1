"""A GGUF file's tokenizer, which is llama.cpp's."""

import ctypes
import re
import weakref
from functools import cached_property
from typing import Any

from nano.engines.gguf import GgufFile
from nano.engines.llama_library import llama, load_model
from nano.media.whole import MEDIA_MARKER
from nano.prompt.vocabulary import Vocabulary


class GgufTokenizer(Vocabulary):
    """Tokenizes through llama.cpp. It loads its own copy of the vocabulary, since it outlives the engine's model."""

    def __init__(self, file: GgufFile) -> None:
        model = load_model(file.path, vocabulary_only=True)
        weakref.finalize(self, llama.llama_model_free, model).atexit = False  # other threads may still be using it
        self._vocabulary = llama.llama_model_get_vocab(model)
        self._file = file

        tokens = range(file.vocab_size)
        kinds = [llama.llama_vocab_get_attr(self._vocabulary, token) for token in tokens]
        added = (token for token in tokens if kinds[token] & llama.LLAMA_TOKEN_ATTR_USER_DEFINED)
        self._always_matched = {token for token in added if re.fullmatch(r"<\|.+\|>", self._name(token))}
        """User-defined tokens that act as control tokens, like gpt-oss's <|start|>. llama.cpp matches them anywhere."""
        control = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
        self._control = {token for token in tokens if kinds[token] & control} | self._always_matched
        names = {token: self._name(token) for token in self._control}
        self.control_tokens = {name: token for token, name in names.items() if name}
        self.end_tokens = [token for token in tokens if llama.llama_vocab_is_eog(self._vocabulary, token)]
        named = {kind: getattr(llama, f"llama_vocab_{kind}")(self._vocabulary) for kind in ("bos", "eos", "pad")}
        self.named_tokens = {f"{kind}_token": self._name(token) for kind, token in named.items() if token >= 0}
        self._adds_space = b"".join(map(self.token_bytes, self.encode("a"))).startswith(b" ")

    def _name(self, token: int) -> str:
        return self.token_bytes(token).decode(errors="replace")

    def _encode(self, text: str, add_special_tokens: bool, literal: bool) -> list[int]:
        data = text.encode()

        def tokenize(capacity: int) -> list[int]:
            tokens = (llama.llama_token * capacity)()
            count = llama.llama_tokenize(
                self._vocabulary, data, len(data), tokens, capacity, add_special_tokens, not literal
            )
            return tokenize(-count) if count < 0 else list(tokens[:count])  # a negative count is the size needed

        tokens = tokenize(len(data))
        return [piece for token in tokens for piece in self._as_text(token)] if literal else tokens

    def _as_text(self, token: int) -> list[int]:
        """Spells out in single bytes a control token that llama.cpp has matched in literal text."""
        if token not in self._always_matched:
            return [token]
        return [self._single_bytes[byte] for byte in self.token_bytes(token)]

    @cached_property
    def _single_bytes(self) -> dict[int, int]:
        pieces = map(self.token_bytes, range(self._file.vocab_size))
        return {piece[0]: token for token, piece in enumerate(pieces) if len(piece) == 1}

    def token_bytes(self, token: int) -> bytes:
        def read(capacity: int) -> bytes:
            buffer = ctypes.create_string_buffer(capacity)
            length = llama.llama_token_to_piece(self._vocabulary, token, buffer, capacity, 0, True)
            return read(-length) if length < 0 else buffer.raw[:length]

        return read(32)

    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        """Joins the tokens' bytes.

        llama.cpp's own detokenizer removes spaces before punctuation, which would change text that has been streamed.
        """
        kept = (token for token in tokens if not (skip_special_tokens and token in self._control))
        text = b"".join(map(self.token_bytes, kept)).decode(errors="replace")
        return text.removeprefix(" ") if self._adds_space else text

    def chat_template(self) -> str:
        return str(self._file.metadata.get("tokenizer.chat_template", ""))

    def for_grammars(self, vocab_size: int, end_tokens: list[int]) -> Any:
        from llguidance.llamacpp import lltokenizer_from_vocab

        return lltokenizer_from_vocab(self._vocabulary, vocab_size, end_tokens)


class GgufTokenizerWithPictures(GgufTokenizer):
    """Has one more control token, which stands for a picture's rows and so never reaches the model."""

    def __init__(self, file: GgufFile) -> None:
        self._marker = file.vocab_size
        super().__init__(file)
        self.control_tokens[MEDIA_MARKER] = self._marker

    def _encode(self, text: str, add_special_tokens: bool, literal: bool) -> list[int]:
        first, *others = [text] if literal else text.split(MEDIA_MARKER)
        tokens = super()._encode(first, add_special_tokens, literal)
        for other in others:
            tokens += [self._marker, *super()._encode(other, False, literal)]
        return tokens

    def token_bytes(self, token: int) -> bytes:
        return MEDIA_MARKER.encode() if token == self._marker else super().token_bytes(token)
