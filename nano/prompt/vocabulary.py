"""The interface of a tokenizer, whether it comes from tokenizer.json or from a GGUF file."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from nano.errors import InputError


def check_text(text: Any) -> None:
    if not isinstance(text, str):
        raise InputError(f"Expected text, not {type(text).__name__}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("The text is not valid Unicode. Send it as UTF-8.") from None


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

    @abstractmethod
    def encode(self, text: str, add_special_tokens: bool = False, literal: bool = False) -> list[int]:
        """Returns the text's token ids. With `literal`, the names of control tokens are ordinary text."""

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
