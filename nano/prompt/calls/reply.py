"""Splits a reply into its words and its calls, and hands each call to the reader for its form."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nano.prompt.calls.call import ToolCall, unreadable
from nano.prompt.calls.gemma_form import read_gemma
from nano.prompt.calls.json_forms import ARGUMENTS_KEY, BARE_OPENINGS, read_bare, read_mistral, read_tagged
from nano.prompt.calls.markers import GEMMA_OPEN, LFM_OPEN, MISTRAL_OPEN, OPENINGS
from nano.prompt.calls.python_form import read_lfm
from nano.prompt.calls.xml_form import XML_START, read_xml

MAX_UNREADABLE = 32
"""Finding a call unreadable can take a pass over the rest of the reply, so reading stops after this many."""

# JSON without tags counts only at the start of a line, so that a sentence can quote a call without making it.
_CANDIDATE = re.compile(r"(?P<bare><|^[ \t]*[`\[{])|\[", re.MULTILINE)
_HEAD = re.compile(rf"(?:\s*\S){{1,{max(map(len, BARE_OPENINGS))}}}")
_LONGEST_MARKER = max(map(len, OPENINGS))
_READERS = {MISTRAL_OPEN: read_mistral, GEMMA_OPEN: read_gemma, LFM_OPEN: read_lfm}


class Parsed(NamedTuple):
    """A reply, split into its words and its calls."""

    text: str
    """The text before the first call."""
    calls: list[ToolCall]


def _read_candidate(
    candidate: re.Match[str], specs: Sequence[Mapping[str, Any]], last_arguments_key: int
) -> tuple[list[ToolCall] | None, int]:
    """Returns the calls that begin here, or None if more text could make one, and where to look next."""
    text = candidate.string
    start = candidate.end() - 1
    ahead = text[start : start + _LONGEST_MARKER]
    for marker in OPENINGS:
        if ahead.startswith(marker):
            body = start + len(marker)
            if marker in _READERS:
                return _READERS[marker](text, body)
            return read_xml(text, body, specs) if XML_START.match(text, body) else read_tagged(text, body)
        if marker.startswith(ahead):
            return None, candidate.end()
    head = _HEAD.match(text, start) if candidate["bare"] else None
    if head:
        squeezed = "".join(head[0].split())
        if squeezed.startswith(BARE_OPENINGS):
            return read_bare(text, start, last_arguments_key)
        if any(opening.startswith(squeezed) for opening in BARE_OPENINGS):
            return None, candidate.end()
    return [], candidate.end()


def parse(text: str, complete: bool = True, specs: Sequence[Mapping[str, Any]] = ()) -> Parsed:
    """Splits a reply. `specs` are the tools in OpenAI's form, which give the types of values written as XML.

    If the reply is not `complete`, only the text is meaningful. It ends before anything that may yet become a call.
    """
    calls: list[ToolCall] = []
    position = 0
    text_end = len(text)
    problems = 0
    last_arguments_key = max((key.start() for key in ARGUMENTS_KEY.finditer(text)), default=-1)
    while candidate := _CANDIDATE.search(text, position):
        found, position = _read_candidate(candidate, specs, last_arguments_key)
        if found or (found is None and not complete):
            text_end = min(text_end, candidate.start())
        if found and problems >= MAX_UNREADABLE:
            calls.append(unreadable("Too many calls were unreadable, so the rest of the reply was not read."))
            break
        calls += found or []
        problems += sum(bool(call.problem) for call in found or [])
    return Parsed(text[:text_end].rstrip(), calls)
