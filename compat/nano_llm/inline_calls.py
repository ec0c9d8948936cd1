"""Finds the calls that a model writes as Python in the middle of a reply. They are parsed, and never evaluated."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from nano.chat.tools.toolbox import MAX_TOOL_CALLS
from nano_llm.options import logger

_OPENING = re.compile(r"(?<![\w.])(\w+)\(")
_LONGEST_CALL = 2000
_UNREADABLE = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)


class InlineCall(NamedTuple):
    """A call that was found in a reply's text."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    end: int
    """The position in the text just after its closing bracket."""


def _closed_call(source: str) -> tuple[ast.Call, int] | None:
    """Returns the complete call that `source` begins with and its length, or None.

    It tries to parse up to each closing bracket in turn, since one inside a string does not close the call.
    """
    for bracket in re.finditer(r"\)", source):
        try:
            node = ast.parse(source[: bracket.end()], mode="eval").body
        except _UNREADABLE:
            continue
        return (node, bracket.end()) if isinstance(node, ast.Call) else None
    return None


def find_calls(text: str, names: Mapping[str, Any], position: int = 0) -> Iterator[InlineCall]:
    """Yields the calls of these names whose arguments are literals. It stops at a call that is still being written."""
    while opening := _OPENING.search(text, position):
        position = opening.end()
        if opening[1] not in names:
            continue
        source = text[opening.start() : opening.start() + _LONGEST_CALL]
        closed = _closed_call(source)
        if closed is None:
            if "\n" in source or len(source) == _LONGEST_CALL:  # The model has moved on, so this was no call.
                continue
            return
        node, length = closed
        position = opening.start() + length
        try:
            args = [ast.literal_eval(argument) for argument in node.args]
            kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
        except _UNREADABLE:
            continue
        yield InlineCall(opening[1], args, kwargs, position)


class InlineCalls:
    """Runs the inline calls of one reply as it grows. Each runs once, and its result is never searched for calls."""

    def __init__(self, functions: Mapping[str, Callable[[InlineCall], str | None]]) -> None:
        self._functions = functions
        self._position = 0
        self._count = 0

    def __call__(self, text: str) -> str | None:
        """Takes the reply so far, and returns the results of its new calls as text to add to it, or None."""
        added = ""
        for call in find_calls(text, self._functions, self._position):
            self._position = call.end
            self._count += 1
            if self._count > MAX_TOOL_CALLS:
                logger.warning("%s was not called: a reply may make %d calls.", call.name, MAX_TOOL_CALLS)
            elif result := self._functions[call.name](call):
                added += f" {result}"
        if added:
            self._position = len(text) + len(added)
        return added or None
