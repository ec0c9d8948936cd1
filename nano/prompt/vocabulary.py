"""The interface of a tokenizer, whether it comes from tokenizer.json or from a GGUF file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from nano.errors import InputError
from nano.prompt.long_text import PIECE, TextTooLong, encode_in_pieces, is_far_over

_SURROGATE = re.compile("[\ud800-\udfff]")


def check_text(text: Any) -> None:
    if not isinstance(text, str):
        raise InputError(f"Expected text, not {type(text).__name__}.")
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError("The text is not valid Unicode. Send it as UTF-8.")


class Vocabulary(ABC):
    """A model's tokenizer and its special tokens. It is thread-safe."""

    named_tokens: dict[str, str]
    """The text of `eos_token`, `bos_token` and the like, for templates."""
    control_tokens: dict[str, int]
    end_tokens: list[int]

    @cached_property
    def control_pattern(self) -> re.Pattern[str]:
        """A regex that matches and captures any control token's name."""
        longest_first = sorted(self.control_tokens, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first)) or "(?!)"  # the latter never matches
        return re.compile(f"({alternatives})")

    def encode(self, text: str, add_special_tokens: bool = False, literal: bool = False) -> list[int]:
        """Returns the text's token ids. With `literal`, the names of control tokens are ordinary text."""
        check_text(text)
        if len(text) <= PIECE:
            return self._encode(text, add_special_tokens, literal)
        tokens = encode_in_pieces(partial(self._encode, add_special_tokens=False, literal=literal), text)
        if add_special_tokens:
            before, after = self._added_around
            tokens[:0] = before
            tokens += after
        return tokens

    @cached_property
    def _added_around(self) -> tuple[list[int], list[int]]:
        """The tokens that `add_special_tokens` puts before a text and after it."""
        plain = self.encode("a")
        added = self.encode("a", add_special_tokens=True)
        start = added.index(plain[0])
        return added[:start], added[start + len(plain) :]

    def check_size(self, texts: Sequence[str], context: int) -> None:
        """Raises TextTooLong for texts that are far beyond the context, at a cost that their length does not raise.

        Texts that pass may still be too long, but are cheap enough to be counted exactly.
        """
        if sum(map(len, texts)) <= max(PIECE, context):
            return
        for text in texts:
            check_text(text)
        if is_far_over(self.encode, texts, context):
            raise TextTooLong(
                f"The text has far more than the {context} tokens that fit in the context. "
                "Shorten it, or raise max_context_len (--max-context-len)."
            )

    @abstractmethod
    def _encode(self, text: str, add_special_tokens: bool, literal: bool) -> list[int]:
        """Tokenizes a valid text in one piece."""

    @abstractmethod
    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str: ...

    @abstractmethod
    def token_bytes(self, token: int) -> bytes:
        """Returns the bytes that a token adds to a text, maybe part of a character. It never waits for `encode`."""

    @abstractmethod
    def chat_template(self) -> str:
        """Returns the Jinja source that comes with the model, or an empty string."""

    @abstractmethod
    def for_grammars(self, vocab_size: int, end_tokens: list[int]) -> Any:
        """Returns a copy of the tokenizer as llguidance's LLTokenizer."""
