"""Finds the blocks of a streamed reply that are never read out: thinking, tool calls, code and JSON."""

import re

from nano.prompt.call_text import CLOSE, OPEN
from nano.prompt.calls import markers
from nano.prompt.thinking import CHANNEL, THINK

_CLOSINGS: dict[str, str | None] = {
    THINK.opening: THINK.closing,
    CHANNEL.opening: CHANNEL.closing,
    OPEN: CLOSE,
    markers.GEMMA_OPEN: markers.GEMMA_CLOSE,
    markers.LFM_OPEN: markers.LFM_CLOSE,
    markers.MISTRAL_OPEN: None,
    "<|python_tag|>": None,
    "<function=": "</function>",
    "<!--": "-->",
    "```": "```",
    "~~~": "~~~",
}
"""The text that closes each kind of block. One with none ends where its JSON object does."""
_PARTIAL_OPENINGS = {opening[:length] for opening in _CLOSINGS for length in range(1, len(opening))}
_PARTIAL_JSON = re.compile(r"\{\s{0,40}")
_JSON_OPENING = re.compile(r'\{\s*"')


class UnspokenBlock:
    """Follows one block to its end, and keeps none of its text."""

    def __init__(self, opening: str) -> None:
        self._closing = _CLOSINGS.get(opening)
        self._tail = ""
        self._depth = 0
        self._in_string = False
        self._is_escaped = False
        if self._closing is None:
            for character in opening:
                self._ends_json(character)

    def ends_with(self, character: str) -> bool:
        """Takes the block's next character, and returns whether it was the last."""
        if self._closing is None:
            return self._ends_json(character)
        self._tail = (self._tail + character)[-len(self._closing) :]
        return self._tail == self._closing

    def _ends_json(self, character: str) -> bool:
        if self._is_escaped:
            self._is_escaped = False
        elif character == '"':
            self._in_string = not self._in_string
        elif self._in_string:
            self._is_escaped = character == "\\"
        elif character == "{":
            self._depth += 1
        elif character == "}":
            self._depth -= 1
            return self._depth <= 0
        return False


def opens_block(text: str) -> bool:
    return text in _CLOSINGS or bool(_JSON_OPENING.fullmatch(text))


def may_open_block(text: str) -> bool:
    """Returns whether more characters could turn `text` into the opening of a block."""
    return text in _PARTIAL_OPENINGS or bool(_PARTIAL_JSON.fullmatch(text))
