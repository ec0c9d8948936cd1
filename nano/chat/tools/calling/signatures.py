"""Tools as Python signatures, and the grammar of calls to them. Small models know this form better than JSON."""

import json
from collections.abc import Sequence
from typing import Any

from nano.chat.tools.calling.schemas import Function, arguments_schema
from nano.decoding.grammar import check_grammar, json_rule
from nano.errors import InputError
from nano.json_schema import Schema, properties, required, walk
from nano.prompt.calls import Call

_TYPE_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_DEEPEST_TYPE = 4


def _literal(value: Any) -> str:
    return repr(value) if isinstance(value, bool | None) else json.dumps(value, ensure_ascii=False)


def call_text(call: Call) -> str:
    return f"{call.name}({', '.join(f'{name}={_literal(value)}' for name, value in call.arguments.items())})"


def _type_text(schema: Any, root: Schema, depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > _DEEPEST_TYPE:
        return "Any"
    if isinstance(reference := schema.get("$ref"), str):
        targets = root.get("$defs") or root.get("definitions")
        target = targets.get(reference.rpartition("/")[2]) if isinstance(targets, dict) else None
        return _type_text(target, root, depth + 1)
    if isinstance(values := [schema["const"]] if "const" in schema else schema.get("enum"), list):
        return " | ".join(map(_literal, values))
    if isinstance(members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"), list):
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
    schema, notes, arguments = function["parameters"], [function["description"]], []
    for name, member, is_required in _arguments(schema):
        details = member if isinstance(member, dict) else {}
        default = "" if is_required else f" = {_literal(details.get('default'))}"
        arguments.append(f"{name}: {_type_text(member, schema)}{default}")
        if details.get("description"):
            notes.append(f"{name}: {details['description']}")
    return f"- {' '.join(' '.join(notes).split())} -> {function['name']}({', '.join(arguments)})"


def _value_rule(member: Any, schema: Schema) -> str:
    if isinstance(member, dict) and member.get("type") == "boolean" and not member.keys() & {"enum", "const"}:
        return '("True" | "False")'
    value = member if isinstance(member, dict) else {}
    if any("$ref" in node for _, node in walk(value)):
        value = value | {keyword: schema[keyword] for keyword in ("$defs", "definitions") if keyword in schema}
    value = {key: each for key, each in value.items() if key not in ("title", "description", "default")}
    check_grammar(rule := json_rule(value), "schema")
    return rule


def _arguments_rule(schema: Schema) -> str:
    """Every argument but the first has a comma before it, and any optional one may be the first."""
    arguments = [
        (f"{json.dumps(f'{name}=')} {_value_rule(member, schema)}", is_required)
        for name, member, is_required in _arguments(schema)
    ]

    def starting_at(first: int) -> str:
        rest = (f'(", " {rule}){"" if is_required else "?"}' for rule, is_required in arguments[first + 1 :])
        return " ".join([arguments[first][0], *rest])

    if not arguments or arguments[0][1]:
        return starting_at(0) if arguments else ""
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
