"""Reads literal values in JSON's spelling or Python's. Chat templates mix the two, even within one value."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from nano.nesting import MAX_DEPTH

NAME = re.compile(r"[\w.-]+")

_SPACE = re.compile(r"\s*")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_WORD = re.compile(rf"(?:{'|'.join(_WORDS)})\b")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_STRING = re.compile(r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'""", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|U0010[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = dict(zip("nrtbfav\\/'\"", "\n\r\t\b\f\a\v\\/'\"", strict=True))


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED[code]


class Literals:
    """A cursor over a reply. Its methods skip whitespace first, and raise ValueError at what they cannot read."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position

    def _skip_space(self) -> None:
        space = _SPACE.match(self.text, self.position)
        assert space
        self.position = space.end()

    def missing(self, what: str) -> ValueError:
        """Returns the error for `what` not coming next."""
        found = self.text[self.position : self.position + 20]
        return ValueError(f"expected {what} at {found!r}" if found else f"it ends before {what}")

    def at_end(self) -> bool:
        self._skip_space()
        return self.position == len(self.text)

    def take(self, literal: str) -> bool:
        """Moves past the literal if it comes next, and returns whether it did."""
        self._skip_space()
        found = self.text.startswith(literal, self.position)
        if found:
            self.position += len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.take(literal):
            raise self.missing(repr(literal))

    def match(self, pattern: re.Pattern[str]) -> str | None:
        """Moves past the pattern if it comes next, and returns its text."""
        self._skip_space()
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
            return found[0]
        return None

    def name(self, what: str) -> str:
        if (name := self.match(NAME)) is None:
            raise self.missing(what)
        return name

    def entries(self, closing: str) -> Iterator[None]:
        """Yields at the start of each entry of a comma-separated list, and then moves past its closing bracket."""
        while not self.take(closing):
            yield
            if not self.take(","):
                self.expect(closing)
                return

    def pairs(self, closing: str, key: Callable[[], str], separator: str, value: Callable[[], Any]) -> dict[str, Any]:
        """Reads named values up to the closing bracket."""
        found: dict[str, Any] = {}
        for _ in self.entries(closing):
            name = key()
            if name in found:
                raise ValueError(f"{name!r} is given twice")
            self.expect(separator)
            found[name] = value()
        return found

    def string(self) -> str | None:
        """Reads a quoted string if one comes next."""
        if (quoted := self.match(_STRING)) is None:
            return None
        if any(len(code) == 1 and code not in _ESCAPED for code in _ESCAPE.findall(quoted)):
            return quoted[1:-1]  # an unknown escape, as in C:\data, shows that nothing was escaped
        halves = _ESCAPE.sub(_unescape, quoted[1:-1])
        return halves.encode("utf-16", "surrogatepass").decode("utf-16")  # joins JSON's surrogate pairs

    def key(self) -> str:
        if (key := self.string()) is None:
            raise self.missing("a quoted key")
        return key

    def value(self, depth: int = 1) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if (string := self.string()) is not None:
            return string
        if word := self.match(_WORD):
            return _WORDS[word]
        if number := self.match(_NUMBER):
            return int(number) if number.lstrip("+-").isdigit() else float(number)
        if self.take("{"):
            return self.pairs("}", self.key, ":", lambda: self.value(depth + 1))
        for opening, closing in ("[]", "()"):
            if self.take(opening):
                return [self.value(depth + 1) for _ in self.entries(closing)]
        raise self.missing("a plain value")
