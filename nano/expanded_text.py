"""Text that remembers which of its parts came from environment variables, and so may be secrets."""

from typing import NamedTuple


class Variable(NamedTuple):
    """The place of a variable's value in a text."""

    name: str
    start: int
    end: int


class ExpandedText(str):
    """A string in which each `${NAME}` has been replaced by its value."""

    variables: tuple[Variable, ...] = ()


def variables_in(text: str) -> tuple[Variable, ...]:
    return text.variables if isinstance(text, ExpandedText) else ()


def unexpanded(text: str) -> str:
    """Returns the text with `${NAME}` in place of each variable's value."""
    for name, start, end in reversed(variables_in(text)):
        text = f"{text[:start]}${{{name}}}{text[end:]}"
    return text
