"""Turns what a user gives as a schema into plain JSON Schema, within the limits on its size."""

import json
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from nano.decoding.schemas.cost import check_cost
from nano.errors import InputError
from nano.json_schema import walk
from nano.nesting import MAX_DEPTH

_MAX_CHAINED_DEPTH = 2000
"""The limit on the summed depths of all `$ref`s.

llguidance follows them by recursion, and at about 8,000 it overflows an 8 MB stack.
"""
_MAX_OBJECTS = 5000
"""llguidance's compile time grows with the square of the number of properties, and this many take a second."""

_WRAPPER_KEYS = {"name", "description", "strict", "schema"}


def _objects(value: Any, depth: int = 1) -> Iterator[tuple[Mapping[str, Any], int]]:
    """Yields every JSON object in the value, with its depth."""
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_DEPTH:
            raise InputError(f"The schema is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(value, Mapping):
            yield value, depth
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _objects(member, depth + 1)


def _check_size(schema: Mapping[str, Any]) -> None:
    chained = 0
    for count, (member, depth) in enumerate(_objects(schema), 1):
        if "$ref" in member:
            chained += depth
        if chained > _MAX_CHAINED_DEPTH:
            raise InputError("The schema has too many $refs, or has them too deep. A few hundred is the limit.")
        if count > _MAX_OBJECTS:
            raise InputError(f"The schema has more than {_MAX_OBJECTS} objects.")


def _check_integers(value: Any) -> None:
    """Refuses a listed integer that llguidance, which keeps numbers as floats, would write as another."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            _check_integers(member)
    elif isinstance(value, int) and (abs(value) > sys.float_info.max or Decimal(repr(float(value))) != value):
        raise InputError(f"The schema lists the number {value}, which has too many digits. Make it a string.")


def _unwrapped(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """Removes OpenAI's `response_format` from around a schema, in its nested form or its flat one."""
    wrapper = schema
    if schema.get("type") == "json_schema":
        wrapper = schema.get("json_schema", {key: value for key, value in schema.items() if key != "type"})
    if isinstance(wrapper, Mapping) and wrapper.keys() <= _WRAPPER_KEYS:
        inner = wrapper.get("schema")
        if isinstance(inner, Mapping):
            return inner
    return schema


def as_json_schema(schema: Any) -> dict[str, Any]:
    """Returns a new copy of the plain JSON Schema that a dict, an OpenAI wrapper or a pydantic model stands for."""
    if hasattr(schema, "model_json_schema"):
        from nano.decoding.schemas.pydantic_models import model_schema  # pydantic is slow to import

        schema = model_schema(schema)
    if not isinstance(schema, Mapping):
        raise InputError(f"schema must be a JSON Schema as a dict, or a pydantic model, not {type(schema).__name__}.")
    schema = _unwrapped(schema)
    _check_size(schema)
    try:
        plain = dict(json.loads(json.dumps(dict(schema), allow_nan=False, ensure_ascii=False).encode()))
    except UnicodeEncodeError:
        raise InputError("The schema holds half of a surrogate pair, which is no character. Remove it.") from None
    except (TypeError, ValueError) as cause:
        raise InputError(f"The schema is not JSON: {cause}.") from None
    for _, node in walk(plain):
        _check_integers([node.get("const"), node.get("enum")])
    check_cost(plain)
    return plain
