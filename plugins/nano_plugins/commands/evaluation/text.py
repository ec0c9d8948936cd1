"""Wording that the command's messages and report share."""


def printable(text: object) -> str:
    """Spells out control characters, so that a file's name or a model's answer cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
