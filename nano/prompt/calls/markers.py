"""The text with which each family begins and ends its calls."""

import re

from nano.prompt.call_text import CLOSE, OPEN

MISTRAL_OPEN, MISTRAL_ID, MISTRAL_ARGUMENTS = "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"
GEMMA_OPEN, GEMMA_CLOSE, GEMMA_QUOTE = "<|tool_call>", "<tool_call|>", '<|"|>'
LFM_OPEN, LFM_CLOSE = "<|tool_call_start|>", "<|tool_call_end|>"

OPENINGS = (OPEN, MISTRAL_OPEN, GEMMA_OPEN, LFM_OPEN)
_CLOSINGS = (CLOSE, GEMMA_CLOSE, LFM_CLOSE)
MARKERS = (*OPENINGS, *_CLOSINGS, MISTRAL_ID, MISTRAL_ARGUMENTS, GEMMA_QUOTE)
"""Some tokenizers have these as control tokens. A reply's text must keep them, or its calls cannot be read."""

_BOUNDARY = re.compile("|".join([*map(re.escape, _CLOSINGS), *(f"(?={re.escape(each)})" for each in OPENINGS)]))


def end_of_block(text: str, start: int) -> int:
    """Returns the position after the next closing marker, or before the next opening one if that comes first."""
    boundary = _BOUNDARY.search(text, start)
    return boundary.end() if boundary else len(text)
