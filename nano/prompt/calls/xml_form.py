"""Reads Qwen3.5's calls, which are XML with no escapes. Only a tool's schema tells the string "1" from the number."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from nano.json_schema import Tree, properties
from nano.prompt.call_text import CLOSE
from nano.prompt.calls.call import ToolCall, check_value, checked_call, unreadable
from nano.prompt.calls.literals import Literals
from nano.prompt.calls.markers import end_of_block

XML_START = re.compile(r"\s*<function=")

_FORM = "<function=tool><parameter=argument>its value</parameter></function>"
_TAG_NAME = re.compile(r"[^<>\n]+")
_VALUE_END = re.compile(r"</parameter>(?=\s*(?:<parameter=|</function>))|\n<(?:parameter|function)=")
_TYPE_NAMES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def _parameters(specs: Sequence[Mapping[str, Any]], tool: str) -> Tree:
    functions = (spec.get("function", spec) for spec in specs)
    return Tree(next((each.get("parameters") or {} for each in functions if each.get("name") == tool), {}))


def _allowed_types(parameters: Tree, name: str, written: str) -> set[str]:
    """Returns the JSON types that an argument may have, or none if its tool does not say."""
    objects = parameters.parts([parameters.root])
    declared = [properties(each).get(name, each.get("additionalProperties")) for each in objects]
    types: set[str] = set()
    for schema in parameters.parts(declared):
        members = [schema["const"]] if "const" in schema else schema.get("enum")
        if isinstance(members, list):
            if written in members:
                return {"string"}
            types.update(*(_TYPE_NAMES.get(type(member), ()) for member in members))
        kind = schema.get("type", [])
        types.update(map(str, kind if isinstance(kind, list) else [kind]))
    return types


def _typed(written: str, types: set[str]) -> Any:
    """Returns the value that the text stands for. Where the type is open, text that is a literal is read as one."""
    if types == {"string"}:
        return written
    reader = Literals(written)
    try:
        value = reader.value()
        check_value(value)
        if not reader.at_end():
            raise reader.missing("the end of the value")
    except ValueError:
        if types and "string" not in types:
            raise
        return written
    if isinstance(value, str) or ("string" in types and not types & _TYPE_NAMES[type(value)]):
        return written
    return value


def _tag_name(reader: Literals) -> str:
    if (name := reader.match(_TAG_NAME)) is None:
        raise reader.missing("a name")
    reader.expect(">")
    return name.rstrip()


def _function(reader: Literals, specs: Sequence[Mapping[str, Any]]) -> ToolCall:
    tool = _tag_name(reader)
    parameters = _parameters(specs, tool)
    arguments: dict[str, Any] = {}
    while reader.take("<parameter="):
        name = _tag_name(reader)
        if name in arguments:
            raise ValueError(f"{name!r} is given twice")
        end = _VALUE_END.search(reader.text, reader.position)
        if not end or end[0] != "</parameter>":
            raise ValueError(f"the parameter {name!r} is not closed")
        written = reader.text[reader.position : end.start()].removeprefix("\n").removesuffix("\n")
        arguments[name] = _typed(written, _allowed_types(parameters, name, written))
        reader.position = end.end()
    reader.expect("</function>")
    return checked_call(tool, arguments)


def read_xml(text: str, start: int, specs: Sequence[Mapping[str, Any]]) -> tuple[list[ToolCall], int]:
    """Reads the functions in one `<tool_call>` block."""
    reader = Literals(text, start)
    calls: list[ToolCall] = []
    try:
        while reader.take("<function="):
            calls.append(_function(reader, specs))
            start = reader.position
    except ValueError as cause:
        calls.append(unreadable(f"The call cannot be read: {cause}.", _FORM))
    else:
        if not (reader.at_end() or reader.take(CLOSE) or end_of_block(text, reader.position) == reader.position):
            calls.append(unreadable(f"The call cannot be read: {reader.missing('the end of the call')}.", _FORM))
    return calls, end_of_block(text, start)
