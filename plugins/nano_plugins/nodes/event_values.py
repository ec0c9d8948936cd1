"""Knows in advance which values the fields of a node's events can take, where they are few enough to list."""

from collections.abc import Mapping
from typing import Any

from nano import Plugin
from nano.arguments import as_list
from nano.chat.fields import layout
from nano.decoding.schemas import as_json_schema
from nano_plugins.nodes.event_fields import fields_of, may_have

Values = dict[str, list[Any]]
"""All the values that a field can take, by its dotted path. A field that is not listed may take any."""


def values_of(sender: Plugin, output: str) -> Values:
    """Returns the values of a node's output, as its method `event_values` gives them, if it has one."""
    fields = fields_of(sender, output)
    describe = getattr(sender, "event_values", None)
    # Only an output with a `prompt` or `data` has whole answers. ChatQuery's others have pieces of them.
    if fields is None or not callable(describe) or not (may_have(fields, "prompt") or may_have(fields, "data")):
        return {}
    values: Values = describe(output)
    return values


def reply_values(options: Mapping[str, Any]) -> Values:
    """Returns the values that these generation options leave to a model's reply."""
    if choices := as_list(options.get("choices")):
        return {"text": choices, "data": choices}
    schema = options.get("schema")
    if schema is None or isinstance(schema, type):  # A pydantic model's data holds its own types.
        return {}
    laid_out = layout.lay_out(as_json_schema(schema))
    values: Values = {}
    for field in [] if laid_out is None else layout.fields_of(laid_out):
        if field.kind in ("boolean", "enum"):
            values[".".join(("data", *field.path))] = field.values or [True, False]
    return values
