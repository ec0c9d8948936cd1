"""Typed answers from a remote server. Each kind is asked for as a JSON Schema, and what comes back is checked."""

import json
from typing import Any

from nano.decoding.grammar import Lark, matches, without_anchors
from nano.decoding.options import Options
from nano.decoding.schemas import as_json_schema
from nano.decoding.schemas.narrowing import narrowed
from nano.errors import InputError


def schema_for(options: Options) -> dict[str, Any]:
    """Returns the schema to send. Choices and a regex become a string's, since the API has no other way to ask."""
    if options.choices:
        return {"type": "string", "enum": list(options.choices)}
    if isinstance(options.regex, Lark):
        raise InputError("A remote server cannot follow a Lark grammar. Give a schema, or use a local model.")
    if options.regex is not None:
        return {"type": "string", "pattern": f"^({without_anchors(options.regex)})$"}
    return narrowed(as_json_schema(options.schema))


def read_answer(options: Options, text: str) -> Any:
    """Parses a typed answer, or raises ValueError. A server may ignore a schema, or some of its keywords."""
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
    validator = Draft202012Validator(schema, registry=Registry())
    error = next(validator.iter_errors(value), None)
    if error:
        raise ValueError(error.message)
    return value
