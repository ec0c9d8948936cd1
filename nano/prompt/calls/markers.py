"""The text with which each family begins and ends its calls."""

import re

from nano.prompt.call_text import CLOSE, OPEN

MISTRAL_OPEN = "[TOOL_CALLS]"
MISTRAL_ID = "[CALL_ID]"
MISTRAL_ARGUMENTS = "[ARGS]"

GEMMA_OPEN = "<|tool_call>"
GEMMA_CLOSE = "<tool_call|>"
GEMMA_QUOTE = '<|"|>'

LFM_OPEN = "<|tool_call_start|>"
LFM_CLOSE = "<|tool_call_end|>"

OPENINGS = (OPEN, MISTRAL_OPEN, GEMMA_OPEN, LFM_OPEN)
_CLOSINGS = (CLOSE, GEMMA_CLOSE, LFM_CLOSE)
MARKERS = (*OPENINGS, *_CLOSINGS, MISTRAL_ID, MISTRAL_ARGUMENTS, GEMMA_QUOTE)
"""All the markers. Some tokenizers have them as control tokens, and a reply's text must keep them to be parsed."""

_BOUNDARY = re.compile("|".join([*map(re.escape, _CLOSINGS), *(f"(?={re.escape(each)})" for each in OPENINGS)]))


def end_of_block(text: str, start: int) -> int:
    """Returns the position after the next closing marker, or before the next opening one if that comes first."""
    boundary = _BOUNDARY.search(text, start)
    return boundary.end() if boundary else len(text)
