"""`${NAME}` in a graph file: reading it from the environment, and writing values back without losing it."""

import os
import re
from collections.abc import Callable
from typing import Any

from nano.errors import InputError
from nano.expanded_text import ExpandedText, Variable

_REFERENCE = re.compile(r"\$(?P<escape>\$)?\{(?P<name>\w+)\}")


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [_map_text(member, change) for member in value]
    return change(value) if isinstance(value, str) else value


def _expand(text: str, used: dict[str, str]) -> str:
    """Returns the text with its references replaced. If it read any variable, the result is an ExpandedText."""
    result = ""
    variables = []
    position = 0
    for reference in _REFERENCE.finditer(text):
        result += text[position : reference.start()]
        position = reference.end()
        name = reference["name"]
        if reference["escape"]:
            result += reference[0][1:]
            continue
        if name not in os.environ:
            raise InputError(f"The environment variable {name} is not set.")
        used[name] = os.environ[name]
        variables.append(Variable(name, len(result), len(result) + len(used[name])))
        result += used[name]
    result += text[position:]
    if not variables:
        return result
    expanded = ExpandedText(result)
    expanded.variables = tuple(variables)
    return expanded


def substitute(value: Any, used: dict[str, str] | None = None) -> Any:
    """Replaces each `${NAME}` in a value's text, and notes each name and its value in `used`."""
    return _map_text(value, lambda text: _expand(text, {} if used is None else used))


def _escape(text: str) -> str:
    """Keeps text that looks like ${NAME} from ever reading the environment."""
    return re.sub(r"\$(?=\{\w+\})", "$$", text)


def as_written(value: Any, variables: dict[str, str]) -> Any:
    """Returns what to write so that `substitute` gives `value`, with `${NAME}` in place of each of these variables."""
    names = {text: name for name, text in variables.items() if text}
    if not names:
        return _map_text(value, _escape)
    longest_first = sorted(names, key=len, reverse=True)
    pattern = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, longest_first))})(?![^\W_])")

    def with_references(text: str) -> str:
        pieces = pattern.split(text)  # Every second piece is a variable's value.
        written = "".join(f"${{{names[piece]}}}" if n % 2 else _escape(piece) for n, piece in enumerate(pieces))
        return written if substitute(written) == text else _escape(text)  # A $ just before one would escape it.

    return _map_text(value, with_references)
