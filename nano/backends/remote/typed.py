"""Typed answers from a remote server. Each kind is asked for as a JSON Schema, and what comes back is checked."""

import json
from typing import Any

from nano.decoding.grammar import Lark, matches, without_anchors
from nano.decoding.options import Options
from nano.decoding.schemas import as_json_schema
from nano.decoding.schemas.narrowing import narrowed
from nano.errors import InputError


def schema_for(options: Options) -> dict[str, Any]:
    """A choice or a match comes as a JSON string, since the API has no other way to ask for one."""
    if options.choices:
        return {"type": "string", "enum": list(options.choices)}
    if isinstance(options.regex, Lark):
        raise InputError("A remote server cannot follow a Lark grammar. Give a schema, or use a local model.")
    if options.regex is not None:
        return {"type": "string", "pattern": f"^({without_anchors(options.regex)})$"}
    return narrowed(as_json_schema(options.schema))


def read_answer(options: Options, text: str) -> Any:
    """Raises ValueError unless it is of the type: a server may ignore a schema, or some of its keywords."""
    from jsonschema import Draft202012Validator
    from referencing import Registry

    if hasattr(options.schema, "model_validate_json"):
        return options.schema.model_validate_json(text)
    value = json.loads(text)
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # Python's reader lets NaN and lone surrogates in
    if options.regex is not None:
        if not (isinstance(value, str) and matches(options.regex, value)):
            raise ValueError(f"{value!r} does not match the regex")
        return value
    schema = schema_for(options) if options.choices else as_json_schema(options.schema)
    # An empty registry, so that no `$ref` is ever fetched.
    if error := next(Draft202012Validator(schema, registry=Registry()).iter_errors(value), None):
        raise ValueError(error.message)
    return value
