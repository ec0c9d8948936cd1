"""Finds the class that a graph file's `type` names, and checks values against its constructor."""

import importlib
import inspect
import re
import sys
import typing
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import GenericAlias
from typing import Any

import pydantic

from nano.errors import InputError, choose, unknown
from nano.expanded_text import ExpandedText
from nano.graph.plugin import Callback, Plugin

_SECRET_PARAMETER = re.compile("pass|token|key|secret|url|input|broker")
_LENIENT = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


@cache
def _installed_nodes() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="nano.nodes")}


def find_node_class(name: str, folder: Path) -> type[Plugin]:
    """Returns an installed node's class, or that of `module:Class`, whose module may lie in `folder`."""
    module, _, attribute = name.partition(":")
    if not attribute:
        found = _installed_nodes()[choose("node type", name, _installed_nodes())].load()
    else:
        sys.path.insert(0, str(folder))
        try:
            found = getattr(importlib.import_module(module), attribute)
        except Exception as cause:  # The user's own code may raise anything.
            raise InputError(f"Cannot import {name}: {str(cause).rstrip('.')}.") from cause
        finally:
            sys.path.remove(str(folder))
    if not (isinstance(found, type) and issubclass(found, Plugin)):
        raise InputError(f"{name} is not a subclass of nano.Plugin.")
    return found


def parameter_hint(kind: type[Plugin], name: str) -> Any:
    return typing.get_type_hints(kind.__init__).get(name, Any)


def required_parameters(kind: type[Plugin]) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [each.name for each in parameters if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]


def check_parameter_name(kind: type[Plugin], name: str, loose_after: str | None = None) -> None:
    """A constructor with `**options` takes any name, unless the class lists its `keyword_options`.

    For a key with no value, `loose_after` is the parameter before it, whose text a comma may have cut short.
    """
    parameters = inspect.signature(kind).parameters.values()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters) and not kind.keyword_options
    known = [*(each.name for each in parameters if each.kind is not each.VAR_KEYWORD), *kind.keyword_options]
    if name not in known and not takes_any:
        advice = "In braces, put a text with a comma in quotes."
        if loose_after and _SECRET_PARAMETER.search(loose_after):  # The key may be the rest of a password.
            raise InputError(f"What follows {loose_after} is not a parameter of {kind.__name__}. {advice}")
        if " " in name:
            raise InputError(f"{name[:40]!r} is not a parameter of {kind.__name__}. {advice}")
        error = unknown(f"{kind.__name__} parameter", name, known)
        raise InputError(f"{error} {advice}") if loose_after else error


def checked_value(kind: type[Plugin], name: str, value: Any) -> Any:
    """Returns the value converted to the parameter's type hint."""
    # It is checked inside a list, because a hint that is itself a pydantic model would refuse our config.
    in_list: Any = GenericAlias(list, parameter_hint(kind, name))
    try:
        checked = pydantic.TypeAdapter(in_list, config=_LENIENT).validate_python([value])[0]
    except pydantic.ValidationError as cause:
        raise InputError(f"{name}: {cause.errors()[0]['msg']}.") from None
    # pydantic returns a plain string, which no longer says which of its parts came from the environment.
    return value if isinstance(value, ExpandedText) and type(checked) is str and checked == value else checked


def check_methods(plugin: Plugin) -> None:
    """Refuses a plugin that lacks the method that the graph would call, or whose method cannot take that call."""
    if isinstance(plugin, Callback):
        return
    if plugin.input_names:
        name, arguments, signature = "process", [None], "process(self, input)"
    else:
        name, arguments, signature = "run", [], "run(self)"
    method = getattr(plugin, name)
    kind = type(plugin).__name__
    if getattr(method, "__func__", None) is getattr(Plugin, name):
        advice = "" if name == "run" else " A source passes inputs=0 to Plugin's constructor, and has a run method."
        raise InputError(f"{kind} has no {name} method. Add {signature}.{advice}")
    if inspect.iscoroutinefunction(method):
        raise InputError(f"{kind}.{name} is async, so it would never run. Make it a plain method.")
    try:
        inspect.signature(method).bind_partial(*arguments)
    except TypeError:
        raise InputError(f"{kind}.{name} must be a method of the form {signature}.") from None
    except ValueError:  # Some built-ins have no signature.
        pass
