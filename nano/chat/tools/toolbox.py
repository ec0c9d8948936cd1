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
from nano.prompt.calls import FORM, Call, parse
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
"""In words, since a small model copies any tag that it sees into its reply."""

Confirm = Callable[[str, dict[str, Any]], object]
"""Is given a tool's name and the checked arguments, and returns whether the call may run."""


def describe(specs: Iterable[dict[str, Any]], prologue: bool = True, epilogue: bool = True) -> str:
    lines = [json.dumps(spec["function"], ensure_ascii=False) for spec in specs]
    return "\n".join([_PROLOGUE] * prologue + lines + [_EPILOGUE] * epilogue)


def _with_calls(part: Part, template: Template, specs: Tools) -> Part:
    """A reply's calls as data, for the template to write its own way. What it cannot take stays as it was written."""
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
    """A conversation with calls and results as this template needs it, and the tools to pass to it."""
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
    at = next((n for n, part in enumerate(parts) if part.role != "system"), len(parts))
    role = "system" if at or template.takes_system else "user"
    return [*parts[:at], Part(role, "\n" * bool(at) + describe(specs)), *parts[at:]], []


def check_confirm(confirm: Any) -> Confirm | None:
    if confirm is not None and (not callable(confirm) or inspect.iscoroutinefunction(confirm)):
        raise InputError("confirm must be a plain function that takes a tool's name and its arguments.")
    checked: Confirm | None = confirm
    return checked


class ToolChoice(NamedTuple):
    """Which tools a turn may use."""

    names: frozenset[str] | None = None
    """None stands for all of them."""
    must_call: bool = False


class Toolbox:
    def __init__(self, tools: Sequence[Tool], limit: int = MAX_TOOL_CALLS) -> None:
        self.tools, self.limit = list(tools), check_integer("max_tool_calls", limit, 1)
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

    def malformed(self, call: Call) -> Function | None:
        """Returns the call's tool if its arguments have the wrong names or types."""
        tool = self.enabled.get(call.name)
        return tool.openai["function"] if tool and tool.is_malformed(call.arguments) else None

    def is_repeat(self, call: Call, made: Iterable[Call]) -> bool:
        """Whether the call means the same as one of those, and its tool does not allow that."""
        tool = self.enabled.get(call.name)
        if tool is None or tool.repeatable or (arguments := tool.normalized(call.arguments)) is None:
            return False
        return any(each.name == call.name and tool.normalized(each.arguments) == arguments for each in made)

    def answer(self, call: Call, earlier: int, made: Iterable[Call] = (), confirm: Confirm | None = None) -> str:
        """Runs the call if it may run, and returns the result for the model.

        `earlier` counts the turn's calls so far, bad ones too. `made` are those of its earlier rounds.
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
        return present(parts, template, specs) if (specs := self.specs) else (parts, [])
