"""`@bot_function` and `BotFunctions`. A model calls them inline or in JSON, and nano's tools check the arguments."""

import builtins
import functools
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import nano
from nano.arguments import as_list
from nano.chat.tools.tool import Tool
from nano.chat.tools.toolbox import Toolbox, describe
from nano.errors import choose, unknown
from nano.prompt.calls import ToolCall, parse
from nano_llm.chat.stream import without_ending
from nano_llm.inline_calls import InlineCall, InlineCalls, find_calls
from nano_llm.options import GENERATION, logger, pick

_PROLOGUE = "\nWrite a call to one of these Python functions when you need it. Its result will appear after it.\n\n"
_EPILOGUE = "\n\nArguments must be plain values, such as numbers and quoted text."
_TRAILING = 2
"""How many characters may share a token with a call's closing bracket."""


def _as_tool(function: Callable[..., Any], name: str, docs: str | None) -> Tool:
    """Wraps a function as a tool whose result has NanoLLM's form. An argument with no type hint takes any value."""

    @functools.wraps(function)
    def reporting(**arguments: Any) -> dict[str, Any]:
        return {"name": name, "content": function(**arguments)}

    unhinted = dict.fromkeys(inspect.signature(function).parameters, Any)
    reporting.__annotations__ = unhinted | getattr(function, "__annotations__", {})
    return Tool(reporting, name, docs)


class BotFunction:
    """A registered function. Calling it with the reply so far runs the inline call that the reply ends in, if any."""

    def __init__(
        self, function: Callable[..., Any], name: str | None = None, docs: str | None = None, enabled: bool = True
    ) -> None:
        self.function = function
        self.name = name or function.__name__
        self.enabled = enabled
        self.tool = _as_tool(function, self.name, docs)
        self.signature = inspect.signature(function)
        self.docs = docs or f"`{self.name}({', '.join(self.signature.parameters)})` - {self.tool.docs}"
        self.openai = self.tool.openai
        self.regex = re.compile(rf"{re.escape(self.name)}\(.*?\)")

    def __repr__(self) -> str:
        return f"<bot function {self.name}>"

    def __call__(self, text: str) -> str | None:
        calls = [call for call in find_calls(text, {self.name: self}) if call.end >= len(text) - _TRAILING]
        return self.answer(calls[-1]) if calls else None

    def answer(self, call: InlineCall) -> str | None:
        """Runs an inline call, and returns the text to add to the reply: its result or its error."""
        try:
            result = self.tool.run(self.signature.bind(*call.args, **call.kwargs).arguments)
        except TypeError as cause:
            return f"Error: bad arguments for {self.name}: {cause}."
        content = result if result.startswith("Error") else json.loads(result)["content"]
        return None if content is None else str(content)


def _send_alert(message: str, level: str = "info") -> None:
    """Writes an urgent message to the operator's log."""
    logger.warning("Alert (%s): %s", level, message)


def _members(functions: Any) -> list[Any]:
    return list(functions.values()) if isinstance(functions, Mapping) else as_list(functions)


def _enabled(functions: Any) -> list[BotFunction]:
    """Returns the enabled functions of a list or a dict. None stands for all that are registered."""
    members = BotFunctions() if functions is None else _members(functions)
    return [each for each in members if each.enabled]


def generation_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns nano's generation options for one reply. Its bot functions are replaced by one new InlineCalls."""
    options = pick(given, GENERATION)
    functions = _members(options.pop("functions", None))
    others = [each for each in functions if not isinstance(each, BotFunction)]
    answers = {each.name: each.answer for each in functions if isinstance(each, BotFunction) and each.enabled}
    return options | {"functions": [InlineCalls(answers), *others] if answers else others}


def run_json_calls(text: str, template: Any, functions: Any, earlier: int = 0) -> list[str]:
    """Runs the JSON calls in a reply, and returns a result for each. `earlier` counts this turn's calls so far.

    It looks for calls where the template's `tool_call` pattern matches, and failing that in the whole text.
    """
    text = without_ending(text)
    toolbox = Toolbox([each.tool for each in _enabled(functions)])
    pattern = template.get("tool_call") if isinstance(template, Mapping) else getattr(template, "tool_call", None)
    marked = [match[1] for match in re.finditer(pattern, text, re.DOTALL) if match.lastindex] if pattern else []
    calls: list[ToolCall] = [call for part in marked for call in parse(part).calls]
    if not calls:
        calls = parse(text, specs=toolbox.specs).calls
    return [toolbox.answer(call, number) for number, call in enumerate(calls, earlier)]


class BotFunctions:
    """The registry of bot functions. Calling the class gives a plain list of those that are enabled."""

    functions: ClassVar[builtins.list[BotFunction]] = []

    def __new__(cls, all: bool = False, load: bool = True, test: bool = False) -> Any:
        if load:
            cls.load()
        if test:
            cls.test()
        return cls.list(all)

    def __class_getitem__(cls, index: int) -> BotFunction:
        return cls.functions[index]

    @classmethod
    def register(cls, func: Any, name: str | None = None, docs: str | None = None, enabled: bool = True) -> Any:
        """Registers a function, in place of any that has the same name."""
        new = BotFunction(func, name, docs, enabled)
        cls.functions[:] = [*(each for each in cls.functions if each.name != new.name), new]
        return func

    @classmethod
    def load(cls, test: bool = False) -> builtins.list[BotFunction]:
        """Adds the built-in functions, unless their names are taken in any letter case."""
        clock = {tool.name: tool.function for tool in nano.BotFunctions(all=True) if tool.name in ("time", "date")}
        for name, function in {"send_alert": _send_alert, **clock}.items():
            if name not in (each.name.lower() for each in cls.functions):
                cls.register(function, name)
        return cls.list(all=True)

    @classmethod
    def list(cls, all: bool = False) -> builtins.list[BotFunction]:
        return [each for each in cls.functions if all or each.enabled]

    @classmethod
    def len(cls) -> int:
        return len(cls.functions)

    @classmethod
    def find(cls, name: str, functions: Any = None) -> BotFunction | None:
        members = _members(cls.functions if functions is None else functions)
        return next((each for each in members if each.name == name), None)

    @classmethod
    def filter(cls, filters: str | Iterable[str], mode: str = "enable") -> builtins.list[BotFunction]:
        """Enables or disables the functions with these names, and leaves the rest."""
        known = {each.name.lower(): each for each in cls.load()}
        names = [filters] if isinstance(filters, str) else filters
        for name in names:
            if name.lower() not in known:
                raise unknown("function", name, (each.name for each in cls.functions))
            known[name.lower()].enabled = mode.startswith("enable")
        return cls.list()

    @classmethod
    def test(cls, disable_on_error: bool = True) -> bool:
        """Calls each enabled function that needs no arguments, and says whether all worked."""
        testable = [each for each in cls.list() if not each.openai["function"]["parameters"].get("required")]
        failed = [each for each in testable if each.tool.run({}).startswith("Error")]
        for each in failed:
            each.enabled = not disable_on_error
        return not failed

    @classmethod
    def generate_docs(
        cls, prologue: bool | str = True, epilogue: bool | str = True, spec: str = "python", functions: Any = None
    ) -> str:
        """Returns the text that describes the functions in a system prompt.

        `prologue` and `epilogue` are each True for the usual wording, False for none, or the caller's own text.
        """
        before = prologue if isinstance(prologue, str) else ""
        after = epilogue if isinstance(epilogue, str) else ""
        if choose("spec", spec, ("python", "openai")) == "openai":
            listing = describe((each.openai for each in _enabled(functions)), prologue is True, epilogue is True)
        else:
            listing = "\n".join(f"* {each.docs}" for each in _enabled(functions))
            if prologue is True:
                before = _PROLOGUE
            if epilogue is True:
                after = _EPILOGUE
        return before + listing + after

    @classmethod
    def run(cls, text: str, template: Any = None, functions: Any = None) -> str | None:
        """Runs the calls in `text`, and returns their results or None. They are JSON with a template, else inline."""
        if template is None:
            return InlineCalls({each.name: each.answer for each in _enabled(functions)})(text or "")
        return "\n".join(run_json_calls(text or "", template, functions)) or None


def bot_function(func: Any = None, name: str | None = None, docs: str | None = None, enabled: bool = True) -> Any:
    """Registers a function for the model to call, and returns it as it was."""
    if func is None:
        return lambda later: BotFunctions.register(later, name, docs, enabled)
    return BotFunctions.register(func, name, docs, enabled)
