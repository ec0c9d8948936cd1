"""Walks the subschemas of a JSON Schema, and follows its `$ref`s."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
"""The keywords that map names to subschemas."""
COMBINATORS = ("allOf", "anyOf", "oneOf")
LISTED = (*COMBINATORS, "prefixItems")
"""The keywords that hold a list of subschemas."""
SINGLE = (
    *("items", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else", "contentSchema"),
)
"""The keywords that hold one subschema. In older drafts, `items` may hold a list."""


def children(schema: Schema) -> Iterator[tuple[str, Any]]:
    """Yields whatever stands where a subschema belongs, with its path from this schema."""
    for keyword, value in schema.items():
        if keyword in NAMED and isinstance(value, dict):
            yield from ((f"{keyword}/{name}", member) for name, member in value.items())
        elif keyword in (*LISTED, "items") and isinstance(value, list):
            yield from ((f"{keyword}/{index}", member) for index, member in enumerate(value))
        elif keyword in SINGLE:
            yield keyword, value


def walk(schema: Any, path: str = "") -> Iterator[tuple[str, Schema]]:
    """Yields the schema and every subschema that is an object, each with its path."""
    if isinstance(schema, dict):
        yield path, schema
        for step, child in children(schema):
            yield from walk(child, f"{path}/{step}")


def properties(schema: Schema) -> dict[str, Any]:
    """Returns the declared properties, or none if the keyword is malformed."""
    declared = schema.get("properties")
    return declared if isinstance(declared, dict) else {}


def list_at(schema: Schema, keyword: str) -> list[Any]:
    """Returns the list that a keyword holds, or an empty one if the keyword is absent or malformed."""
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def required(schema: Schema) -> list[str]:
    """Returns the required names, or none if the keyword is malformed."""
    return [name for name in list_at(schema, "required") if isinstance(name, str)]


def _follow_pointer(value: Any, pointer: str) -> Any:
    for step in pointer.split("/")[1:]:
        name = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(value, list):
            value = {str(index): member for index, member in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value


class Tree:
    """A schema whose `$ref`s have been looked up. One that leads outside it is left for llguidance to refuse."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.nodes: list[Schema] = []
        self._resources: dict[int, Schema] = {}
        """Maps the `id()` of each node to the nearest schema around it that has an `$id`."""
        self._targets: dict[int, Schema] = {}
        """Maps the `id()` of each node with a `$ref` to the schema that it refers to."""
        self._add(root, root)
        self._named = {node["$id"]: node for node in self.nodes if isinstance(node.get("$id"), str)}
        for node in self.nodes:  # the list grows if a target lies under a key that is no keyword
            if isinstance(node.get("$ref"), str):
                self._resolve(node)

    def _add(self, node: Any, resource: Schema) -> None:
        if isinstance(node, dict) and id(node) not in self._resources:
            resource = node if "$id" in node else resource
            self.nodes.append(node)
            self._resources[id(node)] = resource
            for _, child in children(node):
                self._add(child, resource)

    def _resolve(self, node: Schema) -> None:
        address, _, fragment = node["$ref"].partition("#")
        resource = self._named.get(address) if address else self._resources[id(node)]
        if not fragment or fragment.startswith("/"):
            target = _follow_pointer(resource, fragment)
        else:
            target = next((each for _, each in walk(resource) if each.get("$anchor") == fragment), None)
        if resource is not None and isinstance(target, dict):
            self._targets[id(node)] = target
            self._add(target, resource)

    def parts(self, schemas: Iterable[Any], combinators: tuple[str, ...] = COMBINATORS) -> list[Schema]:
        """Returns the schemas, and all that describe the same value through `$ref` or these combinators."""
        found: dict[int, Schema] = {}
        queue = list(schemas)
        for node in queue:
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                queue.append(self._targets.get(id(node)))
                for keyword in combinators:
                    queue += list_at(node, keyword)
        return list(found.values())

    def reaches(self, start: Any, goal: Schema) -> bool:
        """Returns whether `goal`, a schema around `start`, occurs again inside it. Only a `$ref` can make it so."""
        seen: set[int] = set()
        queue = [start] if self._targets else []
        for node in queue:
            if node is goal:
                return True
            if isinstance(node, dict) and id(node) not in seen:
                seen.add(id(node))
                queue.append(self._targets.get(id(node)))
                queue += [child for _, child in children(node)]
        return False
