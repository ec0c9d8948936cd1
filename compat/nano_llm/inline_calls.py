"""Calls that a model writes as Python in the middle of a reply. They are parsed, and never evaluated."""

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
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    end: int


def _closed_call(source: str) -> tuple[ast.Call, int] | None:
    """The call with which `source` begins, and its length. A bracket in a string does not close it."""
    for bracket in re.finditer(r"\)", source):
        try:
            node = ast.parse(source[: bracket.end()], mode="eval").body
        except _UNREADABLE:
            continue
        return (node, bracket.end()) if isinstance(node, ast.Call) else None
    return None


def find_calls(text: str, names: Mapping[str, Any], position: int = 0) -> Iterator[InlineCall]:
    """Those whose arguments are plain values. It stops at one that is still being written."""
    while opening := _OPENING.search(text, position):
        position = opening.end()
        if opening[1] not in names:
            continue
        source = text[opening.start() : opening.start() + _LONGEST_CALL]
        if not (closed := _closed_call(source)):
            if "\n" in source or len(source) == _LONGEST_CALL:
                continue
            return
        node, position = closed[0], opening.start() + closed[1]
        try:
            args = [ast.literal_eval(argument) for argument in node.args]
            kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
        except _UNREADABLE:
            continue
        yield InlineCall(opening[1], args, kwargs, position)


class InlineCalls:
    """Watches one reply grow. Each call runs once, and what it returns is never searched for more."""

    def __init__(self, functions: Mapping[str, Callable[[InlineCall], str | None]]) -> None:
        self._functions, self._position, self._count = functions, 0, 0

    def __call__(self, text: str) -> str | None:
        added = ""
        for call in find_calls(text, self._functions, self._position):
            self._position, self._count = call.end, self._count + 1
            if self._count > MAX_TOOL_CALLS:
                logger.warning("%s was not called: a reply may make %d calls.", call.name, MAX_TOOL_CALLS)
            elif result := self._functions[call.name](call):
                added += f" {result}"
        if added:
            self._position = len(text) + len(added)
        return added or None
