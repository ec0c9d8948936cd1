"""Finds the mistakes that JSON Schema lets pass, such as a misspelt keyword, which it would simply ignore."""

import json
import logging
import os
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from nano.decoding.schemas.source import as_json_schema
from nano.errors import InputError
from nano.files import read_json_object, user_path
from nano.json_schema import LISTED, NAMED, SINGLE, Schema, Tree, children, properties, required, walk

log = logging.getLogger(__name__)

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_APPLIES_TO = {
    "object": ("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
    "array": ("items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
    "string": ("minLength", "maxLength", "pattern"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_ANNOTATIONS = {
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$comment", "$vocabulary", "$defs", "definitions"),
    *("contentEncoding", "contentMediaType"),
    *("discriminator", "example", "nullable", "externalDocs", "propertyOrdering"),  # OpenAPI's and Gemini's
}
_KEYWORDS = {
    *_ANNOTATIONS,
    *NAMED,
    *LISTED,
    *SINGLE,
    *(keyword for keywords in _APPLIES_TO.values() for keyword in keywords),
    *("type", "enum", "const", "format", "$ref", "$dynamicRef", "dependentRequired", "dependencies"),
    *("minProperties", "maxProperties", "minContains", "maxContains"),
}
_COMMON_MISTAKES = {"min": "minimum", "max": "maximum", "choices": "enum", "options": "enum", "regex": "pattern"}


def _as_property(name: str, value: Any) -> str:
    """Writes the schema that was probably meant by an object with this name and value."""
    return json.dumps({"type": "object", "properties": {name: _as_schema(value)}}, ensure_ascii=False)


def _as_schema(value: Any) -> Schema:
    """Guesses the schema that was meant by a type's name or by an example."""
    if isinstance(value, dict) and value.get("type") in _TYPES:
        return {"type": value["type"]}
    kinds = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
    return {"type": value if value in _TYPES else kinds.get(type(value), "string")}


def _unknown_keyword(schema: Schema, key: str) -> str:
    problem = f"{key!r} is not a JSON Schema keyword, so it constrains nothing."
    close = get_close_matches(key, sorted(_KEYWORDS), n=1, cutoff=0.75)
    meant = _COMMON_MISTAKES.get(key, close[0] if close else None)
    if meant:
        return f"{problem} Did you mean {meant!r}?"
    if schema.get("type", "object") == "object":
        return f"{problem} If it is a field of the reply, write {_as_property(key, schema[key])}."
    return f"{problem} Remove it, or name it 'x-{key}' if it is a note."


def _keyword_problems(schema: Schema) -> Iterator[str]:
    for key in schema:
        if key not in _KEYWORDS and not key.startswith("x-"):
            yield _unknown_keyword(schema, key)
    for step, child in children(schema):
        if not isinstance(child, dict | bool):
            yield f"{step} must be a schema, not {child!r:.40}. Write {json.dumps(_as_schema(child))}."
    if not isinstance(schema.get("properties", {}), dict):
        yield f"'properties' must map each name to a schema. Write {_as_property('name', 'string')}."
    if schema.get("required", []) != required(schema):
        yield "'required' must be a list of names, beside the 'properties' that it names."


def _type_problems(schema: Schema) -> Iterator[str]:
    if "type" not in schema:
        return
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    for kind in kinds:
        if kind not in _TYPES:
            close = get_close_matches(str(kind).lower(), _TYPES, n=1, cutoff=0.5)
            advice = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(_TYPES)}."
            yield f"{kind!r:.40} is not a type. {advice}"
    for kind, keywords in _APPLIES_TO.items():
        if kind in kinds or (kind == "number" and "integer" in kinds):
            continue
        for keyword in filter(schema.__contains__, keywords):
            yield f"{keyword!r} applies only to the type {kind!r}, not {schema['type']!r}. Change one of the two."


def _undeclared(schema: Schema, declared: set[str]) -> Iterator[str]:
    """Yields a problem for each required name that has no schema."""
    if not declared or schema.get("additionalProperties") or schema.get("patternProperties"):
        return
    for name in required(schema):
        if name not in declared:
            close = get_close_matches(name, sorted(declared), n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "Add it there, or remove it."
            yield f"'required' names {name!r}, which is not in 'properties'. {advice}"


def _problems(schema: Schema) -> Iterator[str]:
    """Yields a message for each mistake, with its place in the schema."""
    tree = Tree(schema)
    declared: dict[int, set[str]] = {}  # one part of a combination may require what another declares
    for node in tree.nodes:
        parts = tree.parts([node])
        names = {name for part in parts for name in properties(part)}
        for part in parts:
            declared.setdefault(id(part), set()).update(names)
    for path, node in walk(schema):
        place = f"In the schema at {path}" if path else "At the top of the schema"
        for problem in (*_keyword_problems(node), *_type_problems(node), *_undeclared(node, declared[id(node)])):
            yield f"{place}, {problem}"
    if schema and schema.keys() <= _ANNOTATIONS:
        name, value = next(iter(schema.items()))
        yield f"The schema has only annotations, so it allows any reply. For fields, write {_as_property(name, value)}."


def check_meaning(schema: Any) -> None:
    """Raises InputError, with the place and the fix, if the schema cannot mean what its writer wants."""
    if problem := next(_problems(as_json_schema(schema)), None):
        raise InputError(problem)


@lru_cache(maxsize=256)
def _warn_once(problem: str) -> None:
    log.warning("%s", problem)


def warn_of_meaning(schema: Schema) -> None:
    """Logs, once, what `check_meaning` would raise. Programs that pass such a schema must keep running."""
    if problem := next(_problems(schema), None):
        _warn_once(problem)


def read_schema_file(path: str | os.PathLike[str]) -> Schema:
    """Reads a schema that a user named, unwraps it, and refuses it if it cannot mean what they want."""
    file = user_path(path)
    content = read_json_object(file)
    try:
        check_meaning(content)
    except InputError as cause:
        raise InputError(f"{file}: {cause}") from None
    return as_json_schema(content)
