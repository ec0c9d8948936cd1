"""Checks and compiles a JSON Schema, writes a random reply under it, and has jsonschema judge that reply."""

import json
import zlib
from pathlib import Path
from typing import Any

import jsonschema
import llguidance  # noqa: F401  (nano imports it late, which would count as an input's time.)
import numpy as np
import referencing
from referencing.exceptions import Unresolvable

from benchmarks.fuzz import harvest
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import expect, may_refuse
from nano.chat.tools.calling.schemas import call_schema
from nano.chat.tools.calling.signatures import call_rule, signature
from nano.decoding.grammar import ConstraintFactory
from nano.decoding.options import Options
from nano.decoding.schemas import as_json_schema, read_schema_file
from nano.files import read_json_object
from nano.prompt.calls import parse
from nano.prompt.tokenizer import Tokenizer
from nano_plugins.nodes.event_fields import reply_fields

WORDS = [
    *harvest.keywords("nano/decoding/schemas/*.py", "nano/json_schema.py"),
    *("#", "#/$defs/a", "#/properties/a", "#a", "a", "b", "^[ab]+$", "(a*)*", "a{999}", "date", "x-guidance"),
]
_MOST_TOKENS = 60
_NOT_COMPARABLE = ('"pattern', '"multipleOf"', '"$schema"', '"x-guidance"')
"""Keywords that jsonschema reads in another way: in Python's regexes, in binary fractions, or by an older draft."""

_TOKENIZER = Tokenizer(harvest.ROOT / "tests/data/release-0.1/vlm")
_SIZE = max(read_json_object(harvest.ROOT / "tests/data/release-0.1/vlm/tokenizer.json")["model"]["vocab"].values()) + 1
_CONSTRAINTS = ConstraintFactory(_TOKENIZER, _SIZE, _TOKENIZER.end_tokens)
_CONSTRAINTS.constrain({"type": "null"}, None, "")
_LIKING = np.array([300.0 if set(_TOKENIZER.token_bytes(each)) <= set(b'ab01",]}') else 1.0 for each in range(_SIZE)])
"""A liking for few letters and for closing brackets makes replies short, and repeats likely."""


def seeds() -> list[bytes]:
    marks = {"properties", "items", "enum", "anyOf", "oneOf", "allOf", "$ref", "additionalProperties", "minimum"}
    schemas = [each for each in harvest.dicts("tests/**/*.py", "benchmarks/*.py") if each.keys() & marks]
    flag = {"type": "boolean"}
    schemas += [
        {"$defs": {"a": {"properties": {"a": flag, "b": {"$ref": "#/$defs/a"}}}}, "$ref": "#/$defs/a"},
        {"allOf": [{"properties": {"a": flag}}, {"properties": {"b": {"anyOf": [flag, {"type": "null"}]}}}]},
        {"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": True, "minItems": 1, "maxItems": 3},
        {"type": "object", "propertyNames": {"maxLength": 2}, "additionalProperties": flag, "minProperties": 1},
        {"type": "json_schema", "json_schema": {"name": "a", "schema": {"prefixItems": [flag], "items": False}}},
    ]
    return [*sorted({json.dumps(each, default=str).encode() for each in schemas}), b'{"maximum": %b}' % (b"9" * 5000)]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    return json.dumps(mutator.value(json.loads(data))).encode()


def _check_a_reply(schema: dict[str, Any], seed: int) -> None:
    random = np.random.default_rng(seed)
    constraint = _CONSTRAINTS.constrain(schema, None, "")
    for _ in range(_MOST_TOKENS):
        weights = _LIKING * np.unpackbits(constraint.mask().view(np.uint8), count=_SIZE, bitorder="little")
        expect(weights.any(), "No token is allowed, and there is no error")
        if constraint.accept(int(random.choice(_SIZE, p=weights / weights.sum()))):
            break
    else:
        return
    reply = constraint.data()
    plain = as_json_schema(schema)
    if any(keyword in json.dumps(plain) for keyword in _NOT_COMPARABLE):
        return
    try:
        validator = jsonschema.Draft202012Validator(plain, registry=referencing.Registry())  # It fetches nothing.
        error = next(validator.iter_errors(reply), None)
        if error:
            validator.check_schema(plain)
    except (jsonschema.SchemaError, Unresolvable, RecursionError, TypeError, AttributeError, ValueError):
        return
    except jsonschema.exceptions.UnknownType:
        return
    expect(error is None, "A reply breaks its schema", (reply, error and error.message))


def _check_as_a_tool(schema: dict[str, Any]) -> None:
    function = {"name": "a", "description": "", "parameters": as_json_schema(schema)}
    parse("<tool_call><function=a><parameter=a>1</parameter></function></tool_call>", specs=[function])
    call_schema(function)
    signature(function)
    call_rule([function], bounded=False)


def check(data: bytes) -> None:
    path = Path("schema.json")
    path.write_bytes(data)
    with may_refuse():
        read_schema_file(path)
    with may_refuse():
        _check_as_a_tool(read_json_object(path))
    with may_refuse():  # From Python and over HTTP, a schema with a doubtful meaning gets only a warning.
        schema = read_json_object(path)
        before = json.dumps(schema)
        Options.parse({"schema": schema})
        reply_fields({"schema": schema}, is_remote=False)
        _check_a_reply(schema, zlib.crc32(data))
        expect(json.dumps(schema) == before, "The caller's schema is changed")
