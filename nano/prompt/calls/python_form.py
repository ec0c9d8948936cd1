"""Reads calls that are written as a Python list, such as `[move(distance=2), stop()]`. LFM2 writes these."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nano.prompt.calls.call import ToolCall, checked_call, unreadable
from nano.prompt.calls.json_forms import read_tagged
from nano.prompt.calls.literals import Literals
from nano.prompt.calls.markers import LFM_CLOSE, end_of_block

_FORM = '[tool(argument="its value")]'
_AFTER_ARGUMENT = r"\s*(?:,\s*[\w.-]+\s*=|(?:,\s*)?\)\s*(?:,\s*[\w.-]+\(|(?:,\s*)?\]|<|\Z))"
_ARGUMENT_END = re.compile(_AFTER_ARGUMENT)
_UNESCAPED = re.compile(rf"""\s*(['"])((?:(?!=\s*['"]|{re.escape(LFM_CLOSE)}).)*?)\1(?={_AFTER_ARGUMENT})""", re.DOTALL)
"""A string with bare quotes in it. It may not hold `="`, which is more likely a missing quote or comma."""
_JSON = re.compile(r"\s*(?:\[\s*)?\{")


def _lfm_value(reader: Literals) -> Any:
    """Reads a value. LFM2.5's template does not escape strings, so `'it's'` is one."""
    start = reader.position
    with suppress(ValueError):
        value = reader.value()
        if _ARGUMENT_END.match(reader.text, reader.position):
            return value
    if unescaped := _UNESCAPED.match(reader.text, start):
        reader.position = unescaped.end()
        return unescaped[2]
    reader.position = start
    return reader.value()  # this or the next read raises the error that fits


def _call(reader: Literals, value: Callable[[], Any]) -> ToolCall:
    name = reader.name("a tool's name")
    reader.expect("(")
    return checked_call(name, reader.pairs(")", lambda: reader.name("an argument's name"), "=", value))


def _calls(reader: Literals, value: Callable[[], Any]) -> list[ToolCall]:
    if reader.take("["):
        return [_call(reader, value) for _ in reader.entries("]")]
    return [_call(reader, value)]


def read_python_calls(text: str) -> list[ToolCall]:
    """Reads a text that is only a list of calls. If any part is unreadable, it gives one call with a problem."""
    reader = Literals(text)
    try:
        calls = _calls(reader, reader.value)
        if not reader.at_end():
            raise reader.missing("the end")
    except ValueError as cause:
        return [unreadable(f"The calls cannot be read: {cause}.", _FORM)]
    return calls


def read_lfm(text: str, start: int) -> tuple[list[ToolCall], int]:
    """Reads what follows LFM2's marker, which is JSON if its system prompt asked for that."""
    if _JSON.match(text, start):
        return read_tagged(text, start)
    reader = Literals(text, start)
    try:
        calls = _calls(reader, lambda: _lfm_value(reader))
        if not reader.at_end():
            reader.expect(LFM_CLOSE)
    except ValueError as cause:
        return [unreadable(f"The calls cannot be read: {cause}.", _FORM)], end_of_block(text, start)
    return calls or [unreadable("The call names no tool.", _FORM)], reader.position
