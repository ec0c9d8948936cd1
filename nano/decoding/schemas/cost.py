"""Refuses small schemas over which llguidance would take minutes or gigabytes."""

import json
import math
import re
from decimal import MAX_PREC, Context, Decimal

from nano.errors import InputError
from nano.json_schema import COMBINATORS, Schema, Tree, list_at, properties, required

_MAX_REMAINDERS = 2**20
"""llguidance may visit every remainder of a `multipleOf`, and this many take seconds."""
_MAX_DICTATED = 100_000
"""llguidance writes out all the text that a schema dictates, and tokenizes it again for each token of the reply."""
_REPEAT_COUNT = re.compile(r"\{(\d{1,9})[,}]")

_Members = list[tuple[int, Schema]]
"""Subschemas, each with the number of values that it must describe."""


def _without_point(number: float) -> int:
    decimal = Decimal(repr(number)).normalize()
    return abs(int(decimal.scaleb(max(-int(decimal.as_tuple().exponent), 0))))


def _is_round(number: int) -> bool:
    """Returns whether it has at most two significant digits, which llguidance is quick with at any size."""
    return len(Decimal(number).normalize(Context(MAX_PREC)).as_tuple().digits) <= 2


def _check_multiples(nodes: list[Schema]) -> None:
    """Checks each `multipleOf`. Several that describe one value act as their least common multiple."""
    divisors = [_without_point(node["multipleOf"]) for node in nodes if type(node.get("multipleOf")) in (int, float)]
    if any(node.keys() & {*COMBINATORS, "$ref"} for node in nodes):
        divisors.append(math.lcm(*divisors))
    if any(divisor > _MAX_REMAINDERS and not _is_round(divisor) for divisor in divisors):
        raise InputError("The schema's multipleOf has too many digits to enforce. Ask for the number of steps.")


def _own_length(schema: Schema) -> int:
    """Estimates the characters that a schema dictates by itself, without those of its subschemas."""
    values = [schema["const"]] if "const" in schema else list_at(schema, "enum")
    shortest_value = min((len(json.dumps(value, ensure_ascii=False)) for value in values), default=1)
    pattern = str(schema.get("pattern", ""))
    repeats = max(map(int, _REPEAT_COUNT.findall(pattern)), default=0)
    return max(shortest_value, repeats, sum(map(len, required(schema))))


def _needed_members(parts: list[Schema]) -> _Members:
    """Returns the properties and items that a value must have, according to all the parts together."""
    names = {name for part in parts for name in required(part)}
    items = max((int(part["minItems"]) for part in parts if type(part.get("minItems")) in (int, float)), default=0)
    members = []
    for part in parts:
        members += [(1, member) for name, member in properties(part).items() if name in names]
        first_items = list_at(part, "prefixItems")[:items]
        members += [(1, member) for member in first_items]
        members.append((items - len(first_items), part.get("items")))
    return [(count, member) for count, member in members if count > 0 and isinstance(member, dict)]


def _check_dictated_text(tree: Tree) -> None:
    """Works out the shortest text for each subschema, members first. `$ref`s nest too deeply for recursion."""
    lengths: dict[int, int] = {}
    stack = [(node, False) for node in tree.nodes]
    while stack:
        node, has_members = stack.pop()
        if id(node) in lengths and not has_members:
            continue
        parts = tree.parts([node], ("allOf",))
        members = _needed_members(parts)
        choices = [options for part in parts for key in ("anyOf", "oneOf") if (options := list_at(part, key))]
        if not has_members:
            lengths[id(node)] = 0  # This stands in for it, if it contains itself.
            stack.append((node, True))
            stack += [(member, False) for _, member in members]
            stack += [(option, False) for options in choices for option in options if isinstance(option, dict)]
            continue
        in_members = sum(count * lengths[id(member)] for count, member in members)
        in_choices = [min(lengths.get(id(option), 0) for option in options) for options in choices]
        lengths[id(node)] = max(in_members, *in_choices, *map(_own_length, parts))
        if lengths[id(node)] > _MAX_DICTATED:
            raise InputError(f"A value of the schema cannot be written in {_MAX_DICTATED:,} characters. Ask for less.")


def check_cost(schema: Schema) -> None:
    """Raises InputError if the schema would be too costly to enforce."""
    tree = Tree(schema)
    _check_multiples(tree.nodes)
    _check_dictated_text(tree)
