"""A tool call, and the checks on its values that every form shares."""

import json
from typing import Any, NamedTuple

from nano.errors import shortened
from nano.nesting import is_too_deep

FORM = '{"name": "the tool", "arguments": {"an argument": "its value"}}'
_LONGEST_REASON = 200
"""A reason may quote the reply, and goes back into the model's context."""


class ToolCall(NamedTuple):
    """A tool call that was read from a reply."""

    name: str
    arguments: dict[str, Any]
    problem: str | None = None
    """Why it could not be read, in words for the model."""


def unreadable(reason: str, form: str = FORM) -> ToolCall:
    """Returns the stand-in for a call that could not be read, which tells the model how to write one."""
    return ToolCall("", {}, f"{shortened(reason, _LONGEST_REASON)} Write a call as {form}.")


def check_value(value: Any) -> None:
    """Raises ValueError if the value is nested too deeply, or holds NaN, infinity or a lone surrogate."""
    if is_too_deep(value):
        raise ValueError("it is nested too deeply")
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()


def checked_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    """Returns the call, or raises ValueError if JSON could not carry it."""
    check_value([name, arguments])
    return ToolCall(name, arguments)
