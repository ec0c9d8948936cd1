"""Tools as Python signatures, and the grammar of calls to them. Small models know this form better than JSON."""

import json
from collections.abc import Sequence
from typing import Any

from nano.chat.tools.calling.schemas import Function, arguments_schema
from nano.decoding.grammar import check_grammar, json_rule
from nano.errors import InputError
from nano.json_schema import Schema, properties, required, walk
from nano.prompt.calls import ToolCall

_TYPE_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_TYPE_DEPTH = 4


def _literal(value: Any) -> str:
    return repr(value) if isinstance(value, bool | None) else json.dumps(value, ensure_ascii=False)


def call_text(call: ToolCall) -> str:
    """Writes a call as Python."""
    arguments = ", ".join(f"{name}={_literal(value)}" for name, value in call.arguments.items())
    return f"{call.name}({arguments})"


def _type_text(schema: Any, root: Schema, depth: int = 0) -> str:
    """Writes a schema as a Python type hint. References are looked up in `root`."""
    if not isinstance(schema, dict) or depth > _MAX_TYPE_DEPTH:
        return "Any"
    reference = schema.get("$ref")
    if isinstance(reference, str):
        targets = root.get("$defs") or root.get("definitions")
        target = targets.get(reference.rpartition("/")[2]) if isinstance(targets, dict) else None
        return _type_text(target, root, depth + 1)
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        return " | ".join(map(_literal, values))
    members = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if isinstance(members, list):
        return " | ".join(_type_text(member, root, depth + 1) for member in members)
    if named := properties(schema):
        pairs = (f"{_literal(name)}: {_type_text(member, root, depth + 1)}" for name, member in named.items())
        return "{" + ", ".join(pairs) + "}"
    if schema.get("type") == "array":
        return f"list[{_type_text(schema.get('items'), root, depth + 1)}]"
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    return " | ".join("dict" if name == "object" else _TYPE_NAMES.get(str(name), "Any") for name in types)


def _arguments(schema: Schema) -> list[tuple[str, Any, bool]]:
    """Returns each argument's name and schema, and whether it is required. The required ones come first."""
    found = [(name, member, name in required(schema)) for name, member in properties(schema).items()]
    return sorted(found, key=lambda argument: not argument[2])


def signature(function: Function) -> str:
    """Returns a line for the prompt. A small model chooses better if what a tool does comes before its name."""
    schema = function["parameters"]
    notes = [function["description"]]
    arguments = []
    for name, member, is_required in _arguments(schema):
        details = member if isinstance(member, dict) else {}
        default = "" if is_required else f" = {_literal(details.get('default'))}"
        arguments.append(f"{name}: {_type_text(member, schema)}{default}")
        if details.get("description"):
            notes.append(f"{name}: {details['description']}")
    description = " ".join(" ".join(notes).split())  # on one line
    return f"- {description} -> {function['name']}({', '.join(arguments)})"


def _value_rule(member: Any, schema: Schema) -> str:
    """Returns the Lark expression for one argument's value. `schema` is that of all the arguments."""
    if isinstance(member, dict) and member.get("type") == "boolean" and not member.keys() & {"enum", "const"}:
        return '("True" | "False")'
    value = member if isinstance(member, dict) else {}
    if any("$ref" in node for _, node in walk(value)):
        value = value | {keyword: schema[keyword] for keyword in ("$defs", "definitions") if keyword in schema}
    value = {key: each for key, each in value.items() if key not in ("title", "description", "default")}
    rule = json_rule(value)
    check_grammar(rule, "schema")
    return rule


def _arguments_rule(schema: Schema) -> str:
    """Returns the Lark expression for an argument list. If none is required, any argument may be the first."""
    arguments = [
        (f"{json.dumps(f'{name}=')} {_value_rule(member, schema)}", is_required)
        for name, member, is_required in _arguments(schema)
    ]

    def starting_at(first: int) -> str:
        rest = (f'(", " {rule}){"" if is_required else "?"}' for rule, is_required in arguments[first + 1 :])
        return " ".join([arguments[first][0], *rest])

    if not arguments:
        return ""
    _, first_is_required = arguments[0]
    if first_is_required:
        return starting_at(0)
    return f"({' | '.join(map(starting_at, range(len(arguments))))})?"


def call_rule(functions: Sequence[Function], bounded: bool) -> str:
    """Returns the Lark expression for one call. Raises InputError for a tool that cannot be written in this form."""
    rules = []
    for function in functions:
        schema = arguments_schema(function, bounded or function.get("strict", False))
        is_flat = not schema.keys() & {"$ref", "anyOf", "oneOf", "allOf", "patternProperties"}
        has_plain_names = all(name.replace("-", "_").isidentifier() for name in properties(schema))
        if not (is_flat and has_plain_names and set(required(schema)) <= properties(schema).keys()):
            raise InputError(f"The arguments of {function['name']} are not a plain list of names.")
        rules.append(f'{json.dumps(function["name"] + "(")} {_arguments_rule(schema)} ")"')
    return " | ".join(rules)
