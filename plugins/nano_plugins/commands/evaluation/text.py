"""Wording that the command's messages and report share."""

from collections.abc import Sequence

_VALUES_SHOWN = 12


def printable(text: object) -> str:
    """Spells out control characters, so that a file's name or a model's answer cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def listed(values: Sequence[str]) -> str:
    more = ", ..." if len(values) > _VALUES_SHOWN else ""
    return printable(", ".join(values[:_VALUES_SHOWN])) + more


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
