"""The settings and tools that a NanoLLM plugin declares."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

from nano_llm.functions import BotFunction
from nano_llm.options import logger

_REFERENCE = re.compile(r"\$\{(?:(\w+)\.)?([A-Za-z]\w*)\}")


class Parameters:
    """The part of NanoLLM's plugin that lists its parameters and tools."""

    name: str

    def __init__(self) -> None:
        self.parameters: dict[str, dict[str, Any]] = {}
        self.tools: dict[str, BotFunction] = {}

    @classmethod
    def type_hints(cls) -> dict[str, dict[str, Any]]:
        return {}

    def add_parameter(
        self,
        attribute: str,
        name: str | None = None,
        type: Any = None,
        default: Any = None,
        read_only: bool = False,
        controls: bool = True,
        help: str | None = None,
        kwarg: str | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Sets the attribute to `default`, and lists it for `set_parameters` and `state_dict`."""
        constructor = self.__class__.__init__
        hint = type or getattr(constructor, "__annotations__", {}).get(kwarg or attribute)
        if hint is None:
            hint = default.__class__
        note = re.search(rf"^\s*{kwarg or attribute}(?: \(.*?\))?:(.*)", inspect.getdoc(constructor) or "", re.M)
        self.parameters[attribute] = {
            "display_name": name or attribute.replace("_", " ").title(),
            "type": getattr(hint, "__name__", str(hint)),
            "default": default,
            "read_only": read_only,
            "controls": controls,
            "help": help or (note and note[1].strip()),
            **self.type_hints().get(attribute, {}),
            **kwargs,
        }
        if not read_only:
            setattr(self, attribute, default)
        return self.parameters[attribute]

    def add_parameters(self, **defaults: Any) -> None:
        for attribute, default in defaults.items():
            self.add_parameter(attribute, default=default)

    def set_parameters(self, **values: Any) -> None:
        for attribute, value in values.items():
            parameter = self.parameters.get(attribute)
            if parameter is None or parameter["read_only"]:
                logger.warning("%s has no parameter %s that can be set.", self.name, attribute)
                continue
            is_switch = parameter["type"] == "bool" and isinstance(value, str)
            setattr(self, attribute, value.lower() in ("true", "1") if is_switch else value)

    def add_tool(self, function: Any, enabled: bool = True, **kwargs: Any) -> BotFunction:
        """Offers a function, or the method of that name, as a tool."""
        tool = BotFunction(getattr(self, function) if isinstance(function, str) else function, enabled=enabled)
        vars(tool)["class_name"] = self.name
        self.tools[tool.name] = tool
        return tool


def substitute(text: str, plugins: Iterable[Parameters], functions: Iterable[BotFunction]) -> str:
    """Fills in each `${Plugin.name}` or `${name}`. Of methods, only tools are called."""

    def value(reference: re.Match[str]) -> str:
        owner = (reference[1] or "").lower()
        name = reference[2]
        owners = [plugin for plugin in plugins if owner in ("", plugin.name.lower())]
        for found in (getattr(plugin, each, None) for plugin in owners for each in (name, name.lower())):
            if found is not None and not callable(found):
                return str(found)
        tools = [tool for plugin in owners for tool in plugin.tools.values()]
        if not owner:
            tools += functions
        return next((str(tool.function()) for tool in tools if tool.name.lower() == name.lower()), reference[0])

    return _REFERENCE.sub(value, text)
