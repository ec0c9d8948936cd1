"""Has a model with a tool template write its calls again, under their schemas, if one of them is malformed."""

import json
from collections.abc import Callable, Sequence

from nano.chat.tools.calling.schemas import Function, call_schema
from nano.decoding.grammar import Lark, json_rule
from nano.prompt.calls import ToolCall


def repair_grammar(calls: Sequence[ToolCall], malformed: Callable[[ToolCall], Function | None]) -> Lark | None:
    """Returns the grammar of the same calls, a line of JSON each, in which only the malformed arguments can change.

    `malformed` returns a call's tool if its arguments have the wrong names or types. The result is None if no call
    is malformed, or if one could not be parsed.
    """
    functions = list(map(malformed, calls))
    if not any(functions) or any(call.problem for call in calls):
        return None
    lines = []
    for call, function in zip(calls, functions, strict=True):
        if function:
            lines.append(json_rule(call_schema(function, bounded=False)))
        else:
            text = json.dumps({"name": call.name, "arguments": call.arguments})
            lines.append(json.dumps(text))  # a Lark string literal
    return Lark("reply: " + ' "\\n" '.join(lines))
