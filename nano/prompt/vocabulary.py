"""What generation needs of a tokenizer, whichever file it comes from."""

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
    """Any thread may use one."""

    named_tokens: dict[str, str]
    """Such as eos_token, for templates."""
    control_tokens: dict[str, int]
    end_tokens: list[int]

    @cached_property
    def control_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.control_tokens, key=len, reverse=True)
        return re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")

    @abstractmethod
    def encode(self, text: str, add_special_tokens: bool = False, literal: bool = False) -> list[int]:
        """With `literal`, the names of control tokens are ordinary text."""

    @abstractmethod
    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str: ...

    @abstractmethod
    def token_bytes(self, token: int) -> bytes:
        """What the token adds to a text, which may be part of a character. It never waits for an `encode`."""

    @abstractmethod
    def chat_template(self) -> str:
        """The Jinja source that comes with the model, or nothing."""

    @abstractmethod
    def for_grammars(self, vocab_size: int, end_tokens: list[int]) -> Any:
        """A copy as llguidance's LLTokenizer."""
