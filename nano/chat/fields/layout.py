"""Splits a schema into fields that can each be answered alone."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from nano.decoding.schemas.narrowing import narrowed
from nano.json_schema import Schema, properties, walk

MAX_QUESTIONS = 128
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema", "$id"}
_DEFINITIONS = ("$defs", "definitions")
_OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
_STRING_KEYWORDS = {"type", "minLength", "maxLength"}
_LIST_KEYWORDS = {"type", "items", "uniqueItems", "minItems", "maxItems"}

Kind = Literal["boolean", "enum", "set", "integer", "number", "text", "words", "strings", "json"]
"""A field's type. "set" is a list of enum values, and "words" a list of free strings. "strings" is a list of strings
that have bounds on their lengths, or of which there must be several. "json" is any other value."""


@dataclass(frozen=True, eq=False)
class Field:
    """One value of the answer. Its path is empty if it is the whole answer."""

    path: tuple[str, ...]
    kind: Kind
    schema: Schema
    """The value's own schema, which includes the definitions that it refers to."""
    description: str = ""
    values: list[Any] = field(default_factory=list)
    """What an enum or a set chooses from."""
    nullable: bool = False


Layout = Field | dict[str, "Layout"]
"""The answer's objects, with a field wherever there is a value to ask for."""


class _Inseparable(Exception):
    """Raised for a schema that must be answered as a whole."""


def value_text(value: Any) -> str:
    """Spells a JSON value as `probabilities` does: a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def spoken(value: Any) -> str:
    """Spells an enum's value as a model would say it."""
    if value is None:
        return "none"
    return value.replace("_", " ").strip() if isinstance(value, str) else json.dumps(value)


def enum_choices(field: Field) -> list[Any]:
    """Returns an enum's values, with None if it may be null and has no other value that says so."""
    has_none = "none" in (spoken(value).lower() for value in field.values)
    return [*field.values, None] if field.nullable and not has_none else field.values


def keywords_of(schema: Schema) -> set[str]:
    """Returns the keywords that constrain a value, leaving out annotations, definitions and extensions."""
    return {key for key in schema if key not in (*_ANNOTATIONS, *_DEFINITIONS) and not key.startswith("x-")}


def _enum_values(schema: Schema) -> list[Any]:
    """Returns an enum's values if the schema only lists them and no two are spoken alike, and otherwise []."""
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    types = schema.get("type", [])
    if not keywords_of(schema) - {"type"} <= {"enum", "const"} or not isinstance(values, list):
        return []
    if types and not all(_has_type(value, types) for value in values):
        return []
    said = {spoken(value).lower() for value in values if not isinstance(value, dict | list)} - {""}
    return values if len(said) == len(values) else []


def _has_type(value: Any, types: str | list[str]) -> bool:
    names = {bool: {"boolean"}, int: {"integer", "number"}, float: {"number"}, str: {"string"}, type(None): {"null"}}
    return bool(names.get(type(value), set()) & ({types} if isinstance(types, str) else set(types)))


class _Splitter:
    """Splits one schema into a layout, following its references and counting the questions that it takes."""

    def __init__(self, root: Schema) -> None:
        self._definitions = {keyword: root[keyword] for keyword in _DEFINITIONS if isinstance(root.get(keyword), dict)}
        self._targets = {
            f"#/{keyword}/{name}": target
            for keyword, named in self._definitions.items()
            for name, target in named.items()
        }
        self._questions = 0
        if any(str(node["$ref"]) not in self._targets for _, node in walk(root) if "$ref" in node):
            raise _Inseparable

    def _unwrap(self, schema: Any, followed: frozenset[str]) -> tuple[Schema, frozenset[str], bool]:
        """Unwraps references, an `allOf` of one, and a union with null.

        Returns the inner schema, the references followed so far, and whether null is allowed.
        """
        if not isinstance(schema, dict):
            raise _Inseparable
        keywords = keywords_of(schema)
        types = schema.get("type")
        others = [each for each in schema.get("anyOf", []) if each != {"type": "null"}]
        nullable = False
        if keywords == {"$ref"} and schema["$ref"] not in followed:
            inner = self._targets[schema["$ref"]]
            followed = followed | {schema["$ref"]}
        elif keywords == {"allOf"} and len(schema["allOf"]) == 1:
            inner = schema["allOf"][0]
        elif keywords == {"anyOf"} and len(others) == 1:
            inner = others[0]
            nullable = len(schema["anyOf"]) > 1
        elif isinstance(types, list) and len(set(types) - {"null"}) == 1 and "enum" not in schema:
            inner = schema | {"type": next(each for each in types if each != "null")}
            nullable = "null" in types
        else:
            return schema, followed, False
        plain, followed, also_nullable = self._unwrap(inner, followed)
        notes = {key: schema[key] for key in schema.keys() & {"description"}}
        return plain | notes, followed, nullable or also_nullable

    def _kind(self, schema: Schema, followed: frozenset[str]) -> tuple[Kind, list[Any]]:
        """Returns a field's kind, and the values of an enum or a set."""
        keywords = keywords_of(schema)
        type_name = schema.get("type")
        if values := _enum_values(schema):
            is_boolean = len(values) == 2 and all(isinstance(value, bool) for value in values)
            return ("boolean" if is_boolean else "enum"), values
        if type_name == "boolean" and keywords == {"type"}:
            return "boolean", []
        if type_name in ("integer", "number"):
            return type_name, []
        if type_name == "string" and keywords <= _STRING_KEYWORDS:
            return "text", []
        if type_name == "array" and keywords <= _LIST_KEYWORDS and isinstance(schema.get("items"), dict):
            items = self._unwrap(schema["items"], followed)[0]
            values = _enum_values(items)
            if values and schema.get("minItems", 0) <= len(values):
                return "set", values
            if items.get("type") == "string" and keywords_of(items) == {"type"} and schema.get("minItems", 0) <= 1:
                return "words", []
            may_repeat = not schema.get("uniqueItems") or schema.get("minItems", 0) <= 1
            if items.get("type") == "string" and keywords_of(items) <= _STRING_KEYWORDS and may_repeat:
                return "strings", []
        return "json", []

    def split(self, given: Any, path: tuple[str, ...] = (), followed: frozenset[str] = frozenset()) -> Layout:
        schema, followed, nullable = self._unwrap(given, followed)
        is_closed = schema.get("type") == "object" and schema.get("additionalProperties") is False
        if is_closed and keywords_of(schema) <= _OBJECT_KEYWORDS and properties(schema) and not nullable:
            return {name: self.split(member, (*path, name), followed) for name, member in properties(schema).items()}
        kind, values = self._kind(schema, followed)
        self._questions += len(values) if kind == "set" else 1
        if self._questions > MAX_QUESTIONS or (kind == "json" and not path):
            raise _Inseparable
        own = given if kind == "json" else schema
        if kind == "strings":
            own = own | {"items": self._unwrap(schema["items"], followed)[0]}
        definitions = self._definitions if any("$ref" in node for _, node in walk(own)) else {}
        description = schema.get("description") if path else None  # a class's docstring is no question
        return Field(path, kind, own | definitions, str(description or ""), values, nullable)


def lay_out(schema: Schema) -> Layout | None:
    """Splits a schema into fields. Returns None if its values depend on each other, or take too many questions."""
    try:
        root = narrowed(schema)
        return _Splitter(root).split(root)
    except _Inseparable:
        return None


def fields_of(layout: Layout) -> list[Field]:
    if isinstance(layout, Field):
        return [layout]
    return [each for member in layout.values() for each in fields_of(member)]
