"""The JSON Schemas that constrain a model to a valid call. A function is a tool's spec without OpenAI's wrapper."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from nano.json_schema import Schema, walk

Function = Mapping[str, Any]

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxLength", "maxItems")


def nested(schema: Schema, name: str) -> Schema:
    """Gives a schema an `$id`, so that its `$ref`s still resolve against it inside another schema."""
    return {"$id": f"nano://schemas/{name}"} | schema


def arguments_schema(function: Function, bounded: bool = True) -> Schema:
    """Returns a schema in which optional arguments stay optional, and there are no unknown ones.

    Unless `bounded`, limits such as `maximum` are removed: under a maximum of 180, a model that is asked for 270
    writes 27. A call that the model chooses to make should say what was asked for, and the tool then refuses it.
    """
    schema: Schema = {"type": "object"} | deepcopy(function["parameters"])
    for _, node in walk(schema):
        if "properties" in node:
            node.setdefault("required", [])
        if not bounded:
            for keyword in _BOUNDS:
                node.pop(keyword, None)
    return schema


def call_schema(function: Function, bounded: bool = True) -> Schema:
    """Returns the schema of `{"name": ..., "arguments": ...}` for one tool."""
    arguments = nested(arguments_schema(function, bounded), f"tool/{function['name']}")
    properties = {"name": {"const": function["name"]}, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
