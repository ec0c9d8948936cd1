"""The tools of one chat: how they appear in its prompt, and which calls to them may run."""

import inspect
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nano.arguments import check_integer
from nano.chat.tools.calling.schemas import Function
from nano.chat.tools.tool import Tool
from nano.errors import InputError, unknown
from nano.prompt.call_text import CLOSE, OPEN
from nano.prompt.calls import FORM, ToolCall, parse
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools

logger = logging.getLogger(__name__)

MAX_TOOL_CALLS = 8
CANCELLED = "Error: the call was cancelled."
DECLINED = "Error: the user did not allow the call."
_REPEATED = "Error: this call has been made already in this turn, and is not run again. Answer with what you have."

_PROLOGUE = "You can call these tools:"
_EPILOGUE = (
    f"To call a tool, reply with only:\n{OPEN}{FORM}{CLOSE}\n"
    "When you have its result, or if no tool is needed, answer in plain words."
)
_RESULT = "The tool returned: {}"
"""Wraps a result in words and not in tags, since a small model copies any tag that it sees into its reply."""

Confirm = Callable[[str, dict[str, Any]], object]
"""A callback that takes a tool's name and the checked arguments, and returns whether the call may run."""


def describe(specs: Iterable[dict[str, Any]], prologue: bool = True, epilogue: bool = True) -> str:
    """Returns the text that describes the tools in a system prompt."""
    lines = [json.dumps(spec["function"], ensure_ascii=False) for spec in specs]
    if prologue:
        lines.insert(0, _PROLOGUE)
    if epilogue:
        lines.append(_EPILOGUE)
    return "\n".join(lines)


def _with_calls(part: Part, template: Template, specs: Tools) -> Part:
    """Moves a reply's calls from its text to `tool_calls`, for the template to write in its own form.

    A reply whose calls the template cannot take is returned unchanged.
    """
    if part.role != "assistant" or not isinstance(part.content, str):
        return part
    text, calls = parse(part.content, specs=specs)
    if not calls or any(call.problem for call in calls) or len(calls) > template.calls_per_turn:
        return part
    data = [{"type": "function", "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
    return part._replace(content=text, tool_calls=data)


def present(
    parts: list[Part], template: Template, specs: list[dict[str, Any]]
) -> tuple[list[Part], list[dict[str, Any]]]:
    """Adapts a conversation with calls and results to a template. Returns it with the tools to pass to the template.

    If the template takes no tools, they are described in the system prompt.
    """
    if template.takes_tools:
        return [_with_calls(part, template, specs) for part in parts], specs
    if not template.wraps_results:  # a model that was not trained on tools has never seen their role
        parts = [
            Part("user", _RESULT.format(part.content))
            if part.role == "tool" and isinstance(part.content, str)
            else part
            for part in parts
        ]
    if not specs:
        return parts, []
    system_end = next((index for index, part in enumerate(parts) if part.role != "system"), len(parts))
    if system_end:
        listing = Part("system", "\n" + describe(specs))
    else:
        listing = Part("system" if template.takes_system else "user", describe(specs))
    return [*parts[:system_end], listing, *parts[system_end:]], []


def check_confirm(confirm: Any) -> Confirm | None:
    if confirm is not None and (not callable(confirm) or inspect.iscoroutinefunction(confirm)):
        raise InputError("confirm must be a plain function that takes a tool's name and its arguments.")
    checked: Confirm | None = confirm
    return checked


class ToolChoice(NamedTuple):
    """Which tools a turn may use."""

    names: frozenset[str] | None = None
    """The tools' names, or None for all of them."""
    must_call: bool = False


class Toolbox:
    """A chat's tools, and the limit on the number of calls in a turn."""

    def __init__(self, tools: Sequence[Tool], limit: int = MAX_TOOL_CALLS) -> None:
        self.tools = list(tools)
        self.limit = check_integer("max_tool_calls", limit, 1)
        names = [tool.name for tool in tools]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two tools are called {repeated[0]!r}. Rename one with @bot_function(name=...).")

    @property
    def enabled(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools if tool.enabled}

    @property
    def specs(self) -> list[dict[str, Any]]:
        return [tool.openai for tool in self.enabled.values()]

    def read_choice(self, given: Any) -> ToolChoice:
        """Checks a `tool_choice`: "auto", "none", "required", or a tool by its name, its function or OpenAI's dict."""
        if given is None or given == "auto":
            return ToolChoice()
        if given == "none":
            return ToolChoice(frozenset())
        if not self.enabled:
            raise InputError(f"tool_choice is {given!r}, but this chat has no tools. Pass tools= to it.")
        if given == "required":
            return ToolChoice(must_call=True)
        if isinstance(given, Mapping) and isinstance(given.get("function"), Mapping):
            given = given["function"].get("name")
        for name, tool in self.enabled.items():
            if given in (name, tool, tool.function):
                return ToolChoice(frozenset([name]), must_call=True)
        raise unknown("tool_choice", given, ["auto", "none", "required", *self.enabled])

    def narrowed(self, choice: ToolChoice) -> "Toolbox":
        return Toolbox([tool for tool in self.tools if choice.names is None or tool.name in choice.names], self.limit)

    def malformed(self, call: ToolCall) -> Function | None:
        """Returns the call's tool if its arguments have the wrong names or types."""
        tool = self.enabled.get(call.name)
        return tool.openai["function"] if tool and tool.is_malformed(call.arguments) else None

    def is_repeat(self, call: ToolCall, made: Iterable[ToolCall]) -> bool:
        """Whether the call means the same as one in `made`, and its tool is not repeatable."""
        tool = self.enabled.get(call.name)
        if tool is None or tool.repeatable:
            return False
        arguments = tool.normalized(call.arguments)
        if arguments is None:
            return False
        return any(each.name == call.name and tool.normalized(each.arguments) == arguments for each in made)

    def answer(
        self, call: ToolCall, earlier: int, made: Iterable[ToolCall] = (), confirm: Confirm | None = None
    ) -> str:
        """Runs the call if it may run, and returns the result for the model.

        `earlier` counts the turn's calls so far, bad ones included. `made` has the calls of its earlier rounds.
        """
        enabled = self.enabled
        if earlier >= self.limit:
            logger.warning("A call of %r was not run: a turn has at most %d (max_tool_calls).", call.name, self.limit)
            return f"Error: the limit of {self.limit} tool calls a turn is reached. Answer with what you have."
        if call.problem:
            return f"Error: {call.problem}"
        if call.name not in enabled:
            return f"Error: {unknown('tool', call.name, enabled) if enabled else 'There are no tools.'}"
        if self.is_repeat(call, made):
            return _REPEATED
        arguments = enabled[call.name].normalized(call.arguments)
        if confirm and arguments is not None and not confirm(call.name, arguments):
            return DECLINED
        return enabled[call.name].run(call.arguments)

    def present(self, parts: list[Part], template: Template) -> tuple[list[Part], list[dict[str, Any]]]:
        specs = self.specs
        return present(parts, template, specs) if specs else (parts, [])
