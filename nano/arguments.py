"""Checks of the values that callers pass."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from nano.errors import InputError


def check_integer(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(name: str, value: object, rule: str, holds: Callable[[float], bool]) -> None:
    """Raises InputError unless `value` is a finite number for which `holds` is true. `rule` says that in words."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value) or not holds(float(value)):
        raise InputError(f"{name} must be a {rule}, not {value!r}.")


def as_list(values: Any) -> list[Any]:
    """Returns one value, several or None as a list."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple | set) else [values]


def is_valid_unicode(text: str) -> bool:
    """Returns whether `text` has no lone surrogate. JSON escapes and undecodable bytes of input can both leave one."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
