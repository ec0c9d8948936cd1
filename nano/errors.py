"""The errors that nano raises on purpose. Each message names the cause and, where there is one, the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_WORD = 300
_LONGEST_LINE = 800
_LONGEST_MESSAGE = 6000


def shortened(text: str, length: int) -> str:
    """Returns the text with its middle cut out, if it is longer than `length`."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}[...]{text[-(length // 3) :]}"


def _short_message(message: str) -> str:
    """Shortens any huge value that a message quotes. Its start and end remain, which name the cause and the fix."""
    message = shortened(message, _LONGEST_MESSAGE)
    message = re.sub(r"\S+", lambda word: shortened(word[0], _LONGEST_WORD), message)
    return re.sub(r".+", lambda line: shortened(line[0], _LONGEST_LINE), message)


class NanoError(Exception):
    """An error that the user can put right. Commands print it without a traceback."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(_short_message(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(NanoError, ValueError):
    """A bad argument, option, prompt, picture or file."""


class ContextError(InputError):
    """The input has more tokens than the context holds."""


class ModelError(NanoError):
    """A model that is missing, unsupported, damaged or cannot be built."""


class MissingCompiler(ModelError):
    """Kernels must be built, and a tool for that is not installed."""


class DeviceError(NanoError):
    """A GPU that is absent, fails, or computes wrong results."""


class RemoteError(NanoError):
    """A remote server that cannot be reached, fails, or answers wrongly."""


class Busy(NanoError):
    """A queue that is full. The same request may well work later."""


class DoesNotFit(NanoError):
    """A model that needs more memory than there is."""


class TooLarge(DoesNotFit, InputError):
    """A picture, a camera or a result that needs more memory than the plan has room for."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Returns the error for a name that is not one of `known`, which suggests the closest if there is one."""
    choices = sorted(set(known) - {str(name)})
    close = get_close_matches(str(name)[:_LONGEST_WORD], choices, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {kind} {name!r}. {advice}")


def choose(kind: str, name: object, known: Iterable[str]) -> str:
    """Returns the entry of `known` that equals `name` in any letter case, or raises InputError."""
    spellings = {choice.lower(): choice for choice in known}
    if str(name).lower() not in spellings:
        raise unknown(kind, name, spellings.values())
    return spellings[str(name).lower()]
