"""The types that a plugin's input accepts and that its outputs produce."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Union, get_args, get_origin

from nano.errors import InputError
from nano.graph.messages import Interrupt

Types = tuple[type, ...]

ANY: Types = (object,)
_NAMES: dict[type, str] = {str: "text", dict: "answers (dict)", list: "lists", tuple: "tuples"}
_MOST_NAMES = 4


def _as_types(keyword: str, declared: Any) -> Types:
    if declared is None or declared is Any:
        return ANY
    members = get_args(declared) if get_origin(declared) in (Union, UnionType) else (declared,)
    types = tuple(get_origin(member) or member for member in members)  # list[Frame] is checked as list.
    if not all(isinstance(member, type) for member in types):
        raise InputError(f"{keyword} must be a class, or a union such as str | dict, not {declared!r}.")
    return types


@dataclass(frozen=True)
class Ports:
    """The types that a plugin class declares."""

    accepts: Types = ANY
    produces: Types = ANY
    produces_by_name: Mapping[str, Types] = field(default_factory=dict)
    forwards: bool = False
    """Whether it puts out its inputs unchanged, so that its output has the types of its senders."""

    @staticmethod
    def declare(accepts: Any, produces: Any) -> "Ports":
        accepted = _as_types("accepts", accepts)
        if produces == "input":
            return Ports(accepted, forwards=True)
        if isinstance(produces, Mapping):
            by_name = {name: _as_types("produces", declared) for name, declared in produces.items()}
            return Ports(accepted, produces_by_name=by_name)
        return Ports(accepted, _as_types("produces", produces))

    def output(self, name: str) -> Types:
        return self.produces_by_name.get(name, self.produces)


def can_feed(produced: Types, accepted: Types) -> bool:
    """Returns whether some value of the first types is also of the second. Every plugin takes an Interrupt."""
    data_types = [kind for kind in produced if kind is not Interrupt]
    if not data_types:
        return True
    return any(issubclass(given, taken) or issubclass(taken, given) for given in data_types for taken in accepted)


def describe_types(types: Types) -> str:
    names = [_NAMES.get(kind, kind.__name__) for kind in types]
    if len(names) > _MOST_NAMES:
        return ", ".join(names[:_MOST_NAMES]) + " and the like"
    return " or ".join(names)
