"""Hides the values of environment variables in a message about a graph file, since any of them may be a secret."""

from collections.abc import Mapping
from itertools import groupby

_SHORTEST_VALUE = 4
"""A shorter value is not hidden, since it would match ordinary words."""
_SHORTEST_PIECE = 12


def _hide_pieces(message: str, value: str, reference: str) -> str:
    """Replaces each long stretch of the message that is also in the value."""
    pieces = {value[start : start + _SHORTEST_PIECE] for start in range(len(value) - _SHORTEST_PIECE + 1)}
    hidden: set[int] = set()
    for start in range(len(message)):
        if message[start : start + _SHORTEST_PIECE] in pieces:
            hidden.update(range(start, start + _SHORTEST_PIECE))
    runs = groupby(range(len(message)), hidden.__contains__)
    return "".join(reference if is_hidden else "".join(message[at] for at in run) for is_hidden, run in runs)


def hide_values(message: str, variables: Mapping[str, str]) -> str:
    """Returns the message with `${NAME}` in place of each value, even one that it shortens, escapes or alters."""
    for name, value in sorted(variables.items(), key=lambda variable: -len(variable[1])):
        if len(value) >= _SHORTEST_VALUE:
            reference = f"${{{name}}}"
            for spelling in (value, repr(value)[1:-1]):
                message = _hide_pieces(message.replace(spelling, reference), spelling, reference)
    return message
