"""The fields of events: reading one by its dotted path, and knowing in advance which a node can put out."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from nano import Plugin
from nano.arguments import as_list
from nano.decoding.schemas import as_json_schema
from nano.json_schema import properties, required
from nano_plugins.nodes.answer_fields import answer_fields

Fields = dict[str, Any] | None
"""The keys that a value may have, each with its own Fields. {} is a value without keys, and None may have any."""

MISSING = object()
FRAME_FIELDS: dict[str, Fields] = {
    "source": {},
    "frame": {},
    "time": {},
    "header": {"stamp": {"sec": {}, "nanosec": {}}, "frame_id": {}},
}
"""The fields with which an answer describes its frame."""
CROP_FIELDS: dict[str, Fields] = {"detection": {"label": {}, "score": {}, "box": {}, "track": {}, "seconds": {}}}
"""The further fields of an answer about a detector's crop."""
TEXT_FIELDS: dict[str, Fields] = {"source": {}, "time": {}, "header": FRAME_FIELDS["header"], "text": {}}
"""The fields of the event that plain text becomes."""

_OPEN_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas")


def fields_of(sender: Plugin, output: str) -> Fields:
    """Returns the fields of a node's output, as its method `event_fields` gives them.

    They are unknown if it has no such method, or if a subclass has changed what it puts out.
    """
    kind = type(sender)
    describer: Any = next((base for base in kind.__mro__ if "event_fields" in vars(base)), None)
    if describer is None or not callable(describer.event_fields) or sender.relay:
        return None
    if any(getattr(kind, name) is not getattr(describer, name, None) for name in ("process", "run", "output")):
        return None
    fields: Fields = describer.event_fields(sender, output)
    return fields


def _walk(members: Mapping[str, Any], path: str) -> Iterator[tuple[Any, str]]:
    """Yields each member that the path may start with, and the rest of the path. A key may itself have dots."""
    keys = path.split(".")
    for count in range(1, len(keys) + 1):
        key = ".".join(keys[:count])
        if key in members:
            yield members[key], ".".join(keys[count:])


def look_up(value: Any, path: str) -> Any:
    """Returns the field at a dotted path, or MISSING."""
    members = dict(value) if isinstance(value, dict | BaseModel) else {}
    for member, rest in _walk(members, path):
        found = look_up(member, rest) if rest else member
        if found is not MISSING:
            return found
    return MISSING


def may_have(fields: Fields, path: str) -> bool:
    if fields is None:
        return True
    return any(not rest or may_have(member, rest) for member, rest in _walk(fields, path))


def paths_of(fields: Fields) -> list[str]:
    """Returns the dotted path of each field that has no fields of its own."""
    paths = []
    for key, member in (fields or {}).items():
        paths += [f"{key}.{path}" for path in paths_of(member)] or [key]
    return paths


def _schema_fields(schema: Any) -> Fields:
    """Returns None wherever the schema leaves a doubt, so that no filter that could match is refused."""
    if not isinstance(schema, dict) or any(keyword in schema for keyword in _OPEN_KEYWORDS):
        return None
    types = as_list(schema.get("type"))
    if types and "object" not in types:
        return {}
    if not properties(schema) or schema.get("additionalProperties", False) is not False:
        return None
    only_required: dict[str, Fields] = dict.fromkeys(required(schema))
    return only_required | {name: _schema_fields(member) for name, member in properties(schema).items()}


def reply_fields(options: Mapping[str, Any], is_remote: bool) -> dict[str, Fields]:
    """Returns the fields that a model's reply adds to an event, under these generation options."""
    fields: dict[str, Fields] = {"prompt": {}, "text": {}, "finish_reason": {}, "reasoning": {}}
    schema = options.get("schema")
    if isinstance(schema, type):  # A pydantic model's own names may differ from those in its schema.
        fields["data"] = None
    elif schema is not None:
        fields["data"] = _schema_fields(as_json_schema(schema))
    elif options.get("choices") is not None or options.get("regex") is not None:
        fields["data"] = {}

    probabilities: dict[str, Fields] = {}
    for field in answer_fields(options):
        shares: dict[str, Fields] = {value: {} for value in field.values}
        if field.kind == "choices":
            probabilities = shares
        elif schema is not None and not field.keys:  # The schema is not cut into fields.
            return fields if is_remote else fields | {"probabilities": shares or None}
        elif field.keys:
            probabilities[field.name] = shares or None
    if probabilities and not is_remote:
        fields["probabilities"] = probabilities
    return fields
