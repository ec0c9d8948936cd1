"""Reads Gemma 4's calls, such as `call:say{text:<|"|>Hello<|"|>,times:2}`."""

import re

from nano.prompt.calls.call import ToolCall, checked_call, unreadable
from nano.prompt.calls.literals import Literals
from nano.prompt.calls.markers import GEMMA_CLOSE, GEMMA_QUOTE, end_of_block

_FORM = "call:tool{argument:value}"
_BARE_KEY = re.compile(r"[^:,{}\[\]<]+")


class _GemmaLiterals(Literals):
    """Reads Gemma's literals, whose strings stand between two quote tokens unescaped, and whose keys may be bare."""

    def string(self) -> str | None:
        if not self.take(GEMMA_QUOTE):
            return super().string()
        start = self.position
        end = self.text.find(GEMMA_QUOTE, start)
        if end < 0:
            raise ValueError("a string is not closed")
        self.position = end + len(GEMMA_QUOTE)
        return self.text[start:end]

    def key(self) -> str:
        if (quoted := self.string()) is not None:
            return quoted
        if (bare := self.match(_BARE_KEY)) is None:
            raise self.missing("a key")
        return bare.rstrip()


def read_gemma(text: str, start: int) -> tuple[list[ToolCall], int]:
    """Reads the one call that follows the marker."""
    reader = _GemmaLiterals(text, start)
    try:
        reader.expect("call:")
        name = reader.name("a tool's name")
        reader.expect("{")
        call = checked_call(name, reader.pairs("}", reader.key, ":", reader.value))
        if not reader.at_end():
            reader.expect(GEMMA_CLOSE)
    except ValueError as cause:
        return [unreadable(f"The call cannot be read: {cause}.", _FORM)], end_of_block(text, start)
    return [call], reader.position
