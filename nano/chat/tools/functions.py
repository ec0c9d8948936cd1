"""`@bot_function`, and NanoLLM's list of the functions that have it. A chat uses only the tools that it is given."""

import builtins
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar, TypeVar, overload

from nano.arguments import as_list
from nano.chat.tools.tool import Tool
from nano.chat.tools.toolbox import Toolbox, describe
from nano.errors import InputError, unknown
from nano.prompt.calls import parse

F = TypeVar("F", bound=Callable[..., Any])


def _time() -> str:
    """Returns the local time."""
    return datetime.now().strftime("%H:%M")


def _date() -> str:
    """Returns today's date."""
    return datetime.now().strftime("%A, %Y-%m-%d")


class BotFunctions:
    """The registry of tools. Calling the class returns a plain list of them."""

    _registered: ClassVar[dict[str, Tool]] = {}

    def __new__(cls, all: bool = False, load: bool = True) -> Any:
        if load:
            cls.load()
        return cls.list(all)

    @classmethod
    def register(
        cls,
        function: F,
        name: str | None = None,
        docs: str | None = None,
        enabled: bool = True,
        repeatable: bool = False,
    ) -> F:
        """Registers a function as a tool, replacing any tool of the same name."""
        tool = Tool(function, name, docs, enabled, repeatable)
        cls._registered[tool.name] = tool
        with suppress(AttributeError):  # which a bound method raises
            function._nano_tool = tool  # type: ignore[attr-defined]
        return function

    @classmethod
    def load(cls) -> None:
        """Adds the built-in tools, unless their names are taken."""
        for name, function in (("time", _time), ("date", _date)):
            if name not in cls._registered:
                cls.register(function, name)

    @classmethod
    def list(cls, all: bool = False) -> builtins.list[Tool]:
        return [tool for tool in cls._registered.values() if all or tool.enabled]

    @classmethod
    def len(cls) -> int:
        return len(cls.list())

    @classmethod
    def find(cls, name: str) -> Tool | None:
        return cls._registered.get(name)

    @classmethod
    def filter(cls, names: str | Iterable[str]) -> builtins.list[Tool]:
        """Enables the tools with these names, and disables the rest."""
        wanted = {names} if isinstance(names, str) else set(names)
        if missing := wanted - cls._registered.keys():
            raise unknown("tool", min(missing), cls._registered)
        for name, tool in cls._registered.items():
            tool.enabled = name in wanted
        return cls.list()

    @classmethod
    def generate_docs(
        cls, prologue: bool = True, epilogue: bool = True, spec: str = "openai", functions: Any = None
    ) -> str:
        """Returns the text that describes the tools in a system prompt."""
        if spec != "openai":
            raise InputError(f"Calls are JSON and are never evaluated, so spec must be 'openai', not {spec!r}.")
        return describe(cls._toolbox(functions).specs, prologue, epilogue)

    @classmethod
    def run(cls, text: str, template: Any = None, functions: Any = None) -> str | None:
        """Runs the calls in `text`, and returns their results one to a line, or None. `template` is ignored."""
        toolbox = cls._toolbox(functions)
        calls = parse(text, specs=toolbox.specs).calls
        results = [toolbox.answer(call, index) for index, call in enumerate(calls)]
        return "\n".join(results) or None

    @classmethod
    def _toolbox(cls, functions: Any) -> Toolbox:
        return Toolbox(cls.list() if functions is None else as_tools(functions))


def as_tools(functions: Any) -> list[Tool]:
    """Returns the tools for one or several functions, decorated or not, or members of `BotFunctions()`."""

    def as_tool(function: Any) -> Tool:
        if isinstance(function, Tool):
            return function
        # A function keeps its settings even when another has since taken its name.
        known = [getattr(function, "_nano_tool", None), *BotFunctions.list(all=True)]
        return next((tool for tool in known if tool and tool.function == function), None) or Tool(function)

    return [as_tool(function) for function in as_list(functions)]


@overload
def bot_function(
    function: F, *, name: str | None = None, docs: str | None = None, enabled: bool = True, repeatable: bool = False
) -> F: ...
@overload
def bot_function(
    *, name: str | None = None, docs: str | None = None, enabled: bool = True, repeatable: bool = False
) -> Callable[[F], F]: ...
def bot_function(
    function: Any = None,
    *,
    name: str | None = None,
    docs: str | None = None,
    enabled: bool = True,
    repeatable: bool = False,
) -> Any:
    """Registers a typed function as a tool, and returns the function unchanged."""
    if function is None:
        return lambda later: BotFunctions.register(later, name, docs, enabled, repeatable)
    return BotFunctions.register(function, name, docs, enabled, repeatable)
