"""Narrows a schema to the replies that its writer wants. A value that is valid for the result is for the original."""

from copy import deepcopy
from typing import Any

from nano.arguments import as_list
from nano.json_schema import COMBINATORS, Schema, Tree, list_at, properties, required, walk

_KEY_ANNOTATIONS = {"type", "title", "description", "default", "examples", "$ref", "allOf"}
_KEY_FORMATS = {"uuid": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"}


def _key_pattern(rules: Schema) -> str | None:
    """Returns the regex for the keys that these rules allow, or None if one regex cannot state them."""
    if rules.keys() == {"pattern"}:
        return str(rules["pattern"])
    if rules.keys() == {"format"}:
        return _KEY_FORMATS.get(str(rules["format"]))
    if rules.keys() <= {"minLength", "maxLength"}:
        return f"^.{{{rules.get('minLength', 0)},{rules.get('maxLength', '')}}}$"
    return None


def _expand_property_names(tree: Tree, node: Schema) -> None:
    """Restates `propertyNames`, which llguidance lacks. What cannot be restated stays, and llguidance refuses it."""
    if not isinstance(node.get("propertyNames"), dict) or properties(node) or "patternProperties" in node:
        return
    parts = tree.parts([node["propertyNames"]], ("allOf",))
    if any("string" not in as_list(part.get("type", "string")) for part in parts):
        return
    pairs = [(key, value) for part in parts for key, value in part.items() if key not in _KEY_ANNOTATIONS]
    rules = dict(pairs)
    if len(rules) < len(pairs):
        return
    values = node.get("additionalProperties", True)
    names = None
    if rules.keys() == {"const"}:
        names = [rules["const"]]
    elif rules.keys() == {"enum"}:
        names = rules["enum"]
    if not rules:
        node["additionalProperties"] = values
    elif isinstance(names, list) and all(isinstance(name, str) for name in names):
        node["properties"] = dict.fromkeys(names, values)
        node["additionalProperties"] = False
    elif pattern := _key_pattern(rules):
        node["patternProperties"] = {pattern: values}
        node["additionalProperties"] = False
    else:
        return
    del node["propertyNames"]


def _imply_type(node: Schema) -> None:
    """Adds the type that the keywords imply. Without it, a value of any other type would be valid."""
    if node.keys() & {"type", "enum", "const"}:
        return
    if node.keys() & {"properties", "patternProperties"}:
        node["type"] = "object"
    elif node.keys() & {"items", "prefixItems"}:
        node["type"] = "array"


def _is_intersection(tree: Tree, node: Schema) -> bool:
    """Returns whether several schemas at once say which keys this value has."""
    members = list_at(node, "allOf")
    count = len(members) + sum(keyword in node for keyword in ("$ref", "anyOf", "oneOf"))
    if node.keys() & {"properties", "patternProperties", "required", "minProperties", "maxProperties"}:
        count += 1
    return count > 1 and any("properties" in part for part in tree.parts([node]))


def _fragments(tree: Tree) -> set[int]:
    """Returns the identities of the schemas that describe only part of an object, and so cannot be closed."""
    found: set[int] = set()
    for node in filter(lambda node: _is_intersection(tree, node), tree.nodes):
        parts = tree.parts([node])
        found.update(map(id, parts[1:]))
        by_name: dict[str, list[Any]] = {}
        for part in parts:
            for name, member in properties(part).items():
                by_name.setdefault(name, []).append(member)
        shared = tree.parts(member for members in by_name.values() if len(members) > 1 for member in members)
        # A property that several parts declare is an intersection too, and so is everything inside it.
        found.update(id(inner) for member in shared for _, each in walk(member) for inner in tree.parts([each]))
    return found


def _require_all(tree: Tree, node: Schema, parts: list[Schema]) -> None:
    """Requires every property if the schema requires none, except a recursive one, which might never end."""
    if any(part.keys() & {"required", "maxProperties"} for part in parts):
        return
    members = [pair for part in tree.parts([node], ("allOf",)) for pair in properties(part).items()]
    optional = {name for name, member in members if member is False or tree.reaches(member, node)}
    if members:
        node["required"] = list(dict.fromkeys(name for name, _ in members if name not in optional))


def _close(node: Schema, parts: list[Schema]) -> None:
    """Forbids keys that the schema does not name, unless it has rules of its own for them."""
    if any(part.keys() & {"additionalProperties", "unevaluatedProperties"} for part in parts):
        return
    if any("patternProperties" in part for part in parts[1:]):
        return
    declared = [name for part in parts for name in properties(part)]
    if not (declared or node.get("patternProperties") or ("properties" in node and node.get("required") == [])):
        return
    names = dict.fromkeys([*declared, *(name for part in parts for name in required(part))])
    if any(isinstance(part.get("minProperties"), int) and part["minProperties"] > len(names) for part in parts):
        return
    if isinstance(node.get("properties", {}), dict):
        node["properties"] = {name: properties(node).get(name, {}) for name in names}
        node["additionalProperties"] = False


def narrowed(schema: Schema) -> Schema:
    """Returns a copy in which objects have all their properties, unless `required` says which, and no others."""
    tree = Tree(deepcopy(schema))
    for node in tree.nodes:
        _expand_property_names(tree, node)
        _imply_type(node)
    fragments = _fragments(tree)
    for node in tree.nodes:
        only_refers = node.keys() & {"$ref", *COMBINATORS} and not _is_intersection(tree, node)
        if id(node) not in fragments and not only_refers:
            parts = tree.parts([node])
            _require_all(tree, node, parts)
            _close(node, parts)
    return tree.root


def without_unique_items(schema: Schema) -> Schema:
    """Returns a copy without `uniqueItems`, which no context-free grammar can express."""
    tree = Tree(deepcopy(schema))
    for node in tree.nodes:
        node.pop("uniqueItems", None)
    return tree.root
