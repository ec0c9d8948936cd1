"""Reads calls that are written as JSON: in tags, after Mistral's marker, or with no marker as Llama's are."""

import json
import re
from collections.abc import Callable
from typing import Any

from nano.prompt.calls.call import ToolCall, check_value, unreadable
from nano.prompt.calls.markers import MISTRAL_ARGUMENTS, MISTRAL_ID, end_of_block

BARE_OPENINGS = tuple(
    f'{lead}{bracket}{{"{key}"'
    for lead in ("", "```", "```json", "<|python_tag|>")
    for bracket in ("", "[")
    for key in ("name", "type", "arguments", "parameters")
)
"""The ways in which a call with no marker can begin, with the whitespace taken out."""
ARGUMENTS_KEY = re.compile(r'"(arguments|parameters)"\s*:')

_LEAD = re.compile(r"\s*(?:<\|python_tag\|>\s*)?(```(?:json)?\s*)?")
_FENCE_END = re.compile(r"\s*```")
_NEXT_IN_BLOCK = re.compile(r"\s*(?:[;,]\s*)?(?=\{|\[\s*\{)")
_NEXT_BARE = re.compile(r'\s*;\s*(?=\{|\[\s*\{|<\|python_tag\|>)|[ \t]*(?:,[ \t]*)?(?=\{\s*"name")')
_MISTRAL_NAME = re.compile(rf"\s*([\w.-]+)(?:{re.escape(MISTRAL_ID)}\w*)?(?:{re.escape(MISTRAL_ARGUMENTS)})?\s*")
_LONGEST_WORD = len("-Infinity")
"""A value or an error this near the end of a slice may be due only to where the slice was cut."""


def _raw_decode(text: str, start: int) -> tuple[Any, int]:
    """Decodes a growing slice, because an error from `json` takes time in proportion to all the text before it."""
    size = 1024
    while True:
        is_all = start + size >= len(text)
        try:
            value, length = json.JSONDecoder().raw_decode(text[start : start + size])
            if is_all or length < size - _LONGEST_WORD:
                return value, start + length
        except json.JSONDecodeError as cause:
            if is_all or (cause.pos < size - _LONGEST_WORD and not cause.msg.startswith("Unterminated")):
                raise
        size *= 4


def _decode(text: str, start: int = 0) -> tuple[Any, int]:
    """Returns the JSON value at `start`, and where it ends. Raises ValueError."""
    try:
        value, end = _raw_decode(text, start)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    check_value(value)
    return value, end


def _call(value: Any) -> ToolCall:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return unreadable("The call names no tool.")
    if misplaced := value.keys() - {"name", "arguments", "parameters", "type", "id"}:
        return unreadable(f"A call has no key {min(misplaced)!r}.")  # ignoring it would run the tool on defaults
    arguments = value.get("arguments", value.get("parameters"))
    if isinstance(arguments, str):  # as OpenAI's API has them
        try:
            arguments = _decode(arguments.strip())[0]
        except ValueError:
            return unreadable("The arguments are not valid JSON.")
    if not isinstance(arguments, dict | None):
        return unreadable("The arguments must be a JSON object.")
    return ToolCall(value["name"], arguments or {})


def _is_bare_call(value: Any) -> bool:
    """Returns whether JSON with no marker is a call. A name alone is not enough, since other data has names too."""
    return isinstance(value, dict) and "name" in value and bool(value.keys() & {"arguments", "parameters"})


def _bare_call(value: Any) -> ToolCall:
    return _call(value) if _is_bare_call(value) else unreadable("A call needs both a name and arguments.")


def _members(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _skip_lead(text: str, start: int) -> tuple[int, bool]:
    """Returns where the JSON begins, and whether it is in a code fence."""
    lead = _LEAD.match(text, start)
    assert lead
    return lead.end(), bool(lead[1])


def _read_run(
    text: str, start: int, separator: re.Pattern[str], read: Callable[[Any], ToolCall]
) -> tuple[list[ToolCall], int]:
    """Reads calls for as long as the separator joins them, and returns where the last readable one ends."""
    calls: list[ToolCall] = []
    try:
        while True:
            value, start = _decode(text, _skip_lead(text, start)[0])
            calls += map(read, _members(value))
            joined = separator.match(text, start)
            if not joined:
                break
            start = joined.end()
    except ValueError as cause:
        calls.append(unreadable(f"The call is not valid JSON: {cause}."))
    return calls or [unreadable("The call names no tool.")], start


def read_tagged(text: str, start: int) -> tuple[list[ToolCall], int]:
    """Reads the JSON after a marker. The JSON says where it ends, since a string in it may hold the closing tag."""
    calls, end = _read_run(text, start, _NEXT_IN_BLOCK, _call)
    return calls, end_of_block(text, end)


def read_mistral(text: str, start: int) -> tuple[list[ToolCall], int]:
    """Reads a JSON list of calls, or the `name[ARGS]{...}` of newer models."""
    if not (head := _MISTRAL_NAME.match(text, start)):
        return read_tagged(text, start)
    form = 'tool[ARGS]{"an argument": "its value"}'
    try:
        arguments, end = _decode(text, head.end())
    except ValueError as cause:
        return [unreadable(f"The arguments are not valid JSON: {cause}.", form)], end_of_block(text, start)
    return [_call({"name": head[1], "arguments": arguments})], end


def read_bare(text: str, start: int, last_arguments_key: int) -> tuple[list[ToolCall] | None, int]:
    """Reads JSON with no marker, and returns its calls and where to look next.

    The calls are [] for other JSON, and None if the text is too broken or too short to tell.
    """
    begin, fenced = _skip_lead(text, start)
    try:
        value, end = _decode(text, begin)
    except ValueError as cause:
        if last_arguments_key >= begin:
            return [unreadable(f"The call is not valid JSON: {cause}.")], len(text)
        return None, begin + 1
    members = _members(value)
    if not all(map(_is_bare_call, members)):
        return [], end
    calls = list(map(_call, members))
    if joined := _NEXT_BARE.match(text, end):
        more, end = _read_run(text, joined.end(), _NEXT_BARE, _bare_call)
        calls += more
    fence = _FENCE_END.match(text, end) if fenced else None
    return calls, fence.end() if fence else end
