"""Makes text safe for a log or a terminal: on one line, of bounded length, and without secrets or control codes."""

import re
import traceback
from collections.abc import Iterable
from typing import TypeVar

from nano.errors import DoesNotFit, InputError, NanoError, shortened

E = TypeVar("E", bound=NanoError)

LONGEST_LINE = 2000
MOST_LINES = 200
_MOST_ERROR_LINES = 50
_SHORTEST_SECRET = 6
"""A shorter one would be found in ordinary words, and the gaps in those would give it away."""
_MOST_SECRETS = 1000
_MASK = "***"
_OWN_LINES = "_own_lines"

_CONTROLS = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # C0 and C1
    r"\u2028\u2029"  # line and paragraph separators
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # changes of the direction of writing
    r"\ud800-\udfff]"  # surrogates, which stand for the bytes of a file name that is not UTF-8
)
_JOURNAL_PRIORITY = re.compile(r"^(\s*)<(?=\d+>)")
_SECRET_NAME = r"[\w-]{0,30}(?:token|key|secret|passw(?:or)?d|pass|pwd|sig|signature|auth|credential)"
_SECRET_PATTERNS = [
    re.compile(r"(://)[^\s/]{1,500}(?=@)"),
    re.compile(rf"([?&]{_SECRET_NAME}=)[^\s&'\"]+", re.IGNORECASE),
    re.compile(r"""(\b(?:authorization|cookie|x-api-key)['"]?[:,] ?b?['"]?)(?:Bearer |Basic )?[^\s'"]{8,}""", re.I),
    re.compile(r"(\bnano_session=)\w+"),
]
_secrets: list[str] = []


def _fewer(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    kept = most // 2 - 1
    return [*lines[:kept], f"  [{len(lines) - 2 * kept} more lines]", *lines[-kept:]]


def error_with_lines(kind: type[E], lines: Iterable[str]) -> E:
    """Returns an error whose message has several lines. In the message of any other, a line break is escaped."""
    short_lines = [str(NanoError(line)) for line in _fewer(list(lines), _MOST_ERROR_LINES)]
    error = kind("\n".join(short_lines))
    setattr(error, _OWN_LINES, short_lines)
    return error


def keep_secret(secret: str | None) -> None:
    """Has `safe_line` mask this text from now on, in case a peer or a library repeats it."""
    global _secrets
    secret = (secret or "").strip()
    if len(secret) >= _SHORTEST_SECRET and secret not in _secrets:
        _secrets = [*_secrets[-_MOST_SECRETS:], secret]


def _without_secrets(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    for pattern in _SECRET_PATTERNS:
        text = pattern.sub(rf"\1{_MASK}", text)
    return text


def escape_controls(text: str) -> str:
    """Spells out the characters that could break a line, drive a terminal or reverse the text, as Python does."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def safe_line(text: str) -> str:
    """Returns the text as one short line, which holds no secret and cannot set its own priority in the journal."""
    line = escape_controls(shortened(_without_secrets(text), LONGEST_LINE))
    return shortened(_JOURNAL_PRIORITY.sub(r"\1\\x3c", line), LONGEST_LINE)


def safe_lines(lines: list[str]) -> str:
    """Returns the lines, each made safe, without the middle ones if there are very many."""
    return "\n".join(map(safe_line, _fewer(lines, MOST_LINES)))


def indented(lines: Iterable[str]) -> list[str]:
    """Indents lines that go on from another, so that none can pass for a message of its own."""
    return [line if line.startswith("  ") else f"  {line}" for line in lines]


def error_lines(error: BaseException) -> list[str]:
    """Returns an error's message, split only where nano itself has broken it."""
    if hasattr(error, _OWN_LINES):
        return list(getattr(error, _OWN_LINES))
    if isinstance(error, DoesNotFit) and not isinstance(error, InputError):  # It shows the memory plan as a table.
        first, *rest = str(error).split("\n")
        return [first, *indented(rest)]
    return [str(error)]


def traceback_lines(error: BaseException) -> list[str]:
    """Returns a traceback, indented, with each error's own message on one line."""
    lines = []
    for part in traceback.format_exception(error):
        is_from_python = part.startswith(("  ", "\n"))
        lines += part.strip("\n").split("\n") if is_from_python else [part.removesuffix("\n")]
    return [f"  {line}" for line in lines]
