"""Follows a JSON reply as it is written, to notice a repeat among a set's items or an object's keys."""

import json
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from nano.json_schema import Schema, Tree, properties

MAX_NEAR_REPEATS = 3
"""A model that may not repeat "cat" writes "cats", "cat." and so on. A set or a dict ends once a run of its
entries has this many more such near repeats than new ones."""

_QUOTE, _BACKSLASH, _COMMA = b'"\\,'


def has_free_keys(schema: Schema) -> bool:
    """Returns whether the schema asks for a dict, whose keys the model chooses."""
    return schema.get("additionalProperties", False) is not False or "patternProperties" in schema


def _comparable(value: Any) -> Hashable:
    """Returns a key that compares as JSON Schema compares values: 1 equals 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(member)) for key, member in value.items())
    if isinstance(value, list):
        return "array", *map(_comparable, value)
    return isinstance(value, bool), value


class _Container(NamedTuple):
    """An array or an object that is still open. Its entries are an array's items, or an object's keys."""

    is_object: bool
    schemas: list[Schema]
    """The schemas that may apply to it."""
    unique: bool
    start: int | None
    """Where the current entry begins in the text. It is None within the value of a key."""
    key: str = ""
    length: int = 0
    values: frozenset[Hashable] = frozenset()
    """The entries so far, if they must be unique."""
    spellings: tuple[bytes, ...] = ()
    """The text of each of those entries, with the space that follows a comma."""
    near_repeats: int = 0

    def member_schemas(self) -> list[Any]:
        """Returns the schemas that the current item or value may follow."""
        found = []
        for schema in self.schemas:
            if not self.is_object:
                items = schema.get("items")
                first = items if isinstance(items, list) else schema.get("prefixItems", [])
                rest = schema.get("additionalItems") if isinstance(items, list) else items
                found.append(first[self.length] if self.length < len(first) else rest)
            elif self.key in properties(schema):
                found.append(properties(schema)[self.key])
            else:
                found += [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
        return found

    @property
    def must_close(self) -> bool:
        """Whether it has too many near repeats, and enough entries to end."""
        keyword = "minProperties" if self.is_object else "minItems"
        return self.near_repeats >= MAX_NEAR_REPEATS and all(
            self.length >= schema.get(keyword, 0) and "prefixItems" not in schema for schema in self.schemas
        )


class Scanner(NamedTuple):
    """An immutable position in a reply. It is fed only what the grammar allows, so it checks no syntax."""

    tree: Tree
    text: bytes = b""
    stack: tuple[_Container, ...] = ()
    in_string: bool = False
    escaped: bool = False

    @property
    def is_watching(self) -> bool:
        """Whether any open container must have unique entries."""
        return any(container.unique for container in self.stack)

    def remainders(self) -> list[bytes]:
        """Returns each text that would make a current entry the same as an earlier one."""
        found = []
        for container in self.stack:
            if container.start is not None and container.spellings:
                entry = self.text[container.start :]
                found += [spelling[len(entry) :] for spelling in container.spellings if spelling.startswith(entry)]
        return found

    def after(self, data: bytes) -> "Scanner | None":
        """Returns the position after these bytes, or None if they complete a repeat."""
        text = self.text + data
        stack = list(self.stack)
        in_string = self.in_string
        escaped = self.escaped
        for position, byte in enumerate(data, len(self.text)):
            if in_string:
                in_string = escaped or byte != _QUOTE
                escaped = not escaped and byte == _BACKSLASH
            elif byte == _QUOTE:
                in_string = True
            elif byte in b"[{":
                stack.append(self._new_container(stack, byte in b"{", position + 1))
            elif stack and byte in b",:]}":
                container = self._after_punctuation(stack.pop(), text, position)
                if container is None:
                    return None
                if byte in b",:":
                    stack.append(container)
        return Scanner(self.tree, text, tuple(stack), in_string, escaped)

    def _new_container(self, stack: list[_Container], is_object: bool, start: int) -> _Container:
        schemas = self.tree.parts(stack[-1].member_schemas() if stack else [self.tree.root])
        unique = any(has_free_keys(schema) if is_object else schema.get("uniqueItems") for schema in schemas)
        return _Container(is_object, schemas, unique, start)

    def _after_punctuation(self, container: _Container, text: bytes, position: int) -> _Container | None:
        """Returns the container after its comma, colon or closing bracket, or None if that is not allowed."""
        if container.start is not None and container.start < position:
            added = self._with_entry(container, text[container.start : position])
            if added is None:
                return None
            container = added
        if text[position] != _COMMA:
            return container._replace(start=None)
        return None if container.must_close else container._replace(start=position + 1)

    def _with_entry(self, container: _Container, entry: bytes) -> _Container | None:
        """Returns the container with one more entry, or None if that is a repeat."""
        if container.is_object:
            container = container._replace(key=json.loads(entry))
        if container.unique:
            value = json.loads(entry)
            if _comparable(value) in container.values:
                return None
            change = 1 if self._is_near_repeat(container, entry) else -1
            spellings = (b" 0", b" -0") if entry.strip() in (b"0", b"-0") else (b" " + entry.strip(),)
            container = container._replace(
                values=container.values | {_comparable(value)},
                spellings=container.spellings + spellings,
                near_repeats=max(container.near_repeats + change, 0),
            )
        return container._replace(length=container.length + 1)

    def _is_near_repeat(self, container: _Container, entry: bytes) -> bool:
        """Returns whether free text only adds to an earlier entry. A longer number, as in "bay 12", is new."""
        entry = b" " + entry.strip()
        stems = [spelling[:-1] for spelling in container.spellings if re.fullmatch(rb' ".+"', spelling)]
        longer_numbers = [stem for stem in stems if entry[len(stem) - 1 : len(stem) + 1].isdigit()]
        if not any(entry.startswith(stem) for stem in stems if stem not in longer_numbers):
            return False
        if container.is_object:
            return not any(container.key in properties(schema) for schema in container.schemas)
        return not any(part.keys() & {"enum", "const"} for part in self.tree.parts(container.member_schemas()))
