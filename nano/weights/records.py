"""Reads parsed JSON into dataclasses, and checks it against their type hints. pydantic is too slow to import."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any, Literal

_LARGEST_INTEGER = 2**63 - 1


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _read_dataclass(kind: Any, values: dict[str, Any], place: str) -> Any:
    hints = _hints(kind)
    if unknown := values.keys() - hints.keys():
        raise ValueError(f"{place} has the unknown key {min(unknown)!r}")
    members = {key: read_record(hints[key], value, f"{place}/{key}") for key, value in values.items()}
    for field in dataclasses.fields(kind):
        is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if is_required and field.name not in members:
            raise ValueError(f"{place} has no {field.name}")
    return kind(**members)


def read_record(hint: Any, value: Any, place: str) -> Any:
    """Returns `value` as the type `hint`, or raises a ValueError that says where, within `place`, it is wrong.

    Integers are sizes and counts, so none may be negative. The only union is that of one type with None.
    """
    if hint in (str, bool, int):
        if type(value) is hint and (not isinstance(value, int) or 0 <= value <= _LARGEST_INTEGER):
            return value
        raise ValueError(f"{place} cannot be {value!r:.40}")
    container = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if container in (types.UnionType, typing.Union):
        return None if value is None else read_record(arguments[0], value, place)
    if container is Literal and value in arguments:
        return value
    if container is list and isinstance(value, list):
        return [read_record(arguments[0], member, place) for member in value]
    if container is dict and isinstance(value, dict):
        return {key: read_record(arguments[1], member, f"{place}/{key!a:.60}") for key, member in value.items()}
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _read_dataclass(hint, value, place)
    raise ValueError(f"{place} cannot be {value!r:.40}")
