"""Chooses the language model that the server runs, and has a graph's nodes share it."""

import inspect
import os
import typing
from dataclasses import dataclass
from typing import Any

from nano.graph.file import GraphFile
from nano.graph.node_types import parameter_hint
from nano.graph.plugin import Plugin
from nano.model import NanoLLM
from nano.model.clip import ClipModel
from nano.model.detector import DetectorModel
from nano.model.options import LoadTrait, check_model, load_options_with
from nano.speech.recognition import SpeechRecognizer
from nano.speech.synthesis import Voice

Arguments = dict[str, Any]

_MACHINE_OPTIONS = load_options_with(LoadTrait.MACHINE)
_MODEL_CLASSES = (NanoLLM, ClipModel, DetectorModel, SpeechRecognizer)


def _takes(kind: type[Plugin], model: type, parameter: str = "model") -> bool:
    """Returns whether a node class takes this class of model as that parameter, and takes load options for it."""
    has_options = _load_parameter(parameter) in inspect.signature(kind).parameters
    return has_options and model in typing.get_args(parameter_hint(kind, parameter))


def _takes_voice(kind: type[Plugin]) -> bool:
    """Returns whether a node class takes a voice, and `threads`, which is a voice's only load option."""
    parameters = inspect.signature(kind).parameters
    return {"voice", "threads"} <= parameters.keys() and Voice in typing.get_args(parameter_hint(kind, "voice"))


def _load_parameter(parameter: str) -> str:
    """Returns the parameter for a model's load options: `load` for `model`, and `detector_load` for `detector`."""
    return "load" if parameter == "model" else f"{parameter}_load"


def _without_none(options: Arguments) -> Arguments:
    return {name: value for name, value in options.items() if value is not None}


def _machine_options(options: Arguments) -> Arguments:
    return {name: options[name] for name in _MACHINE_OPTIONS if name in options}


def _combine(own: Arguments, flags: Arguments) -> tuple[Arguments, Arguments]:
    """Merges a node's load options with the command's, which win. Returns those for the model and for the machine.

    An api_token beside a base_url is that server's key, and any other is the Hub's. Neither may reach the other host.
    """
    merged = own | flags
    if not merged.get("base_url"):
        return merged, _machine_options(merged)
    remote = {name: value for name, value in merged.items() if name not in _MACHINE_OPTIONS}
    machine: Arguments = {}
    for given in (own, flags):
        machine |= _machine_options(given)
        if given.get("base_url") and "api_token" in given:
            server_key = machine.pop("api_token")
            if given["base_url"] == merged["base_url"]:
                remote["api_token"] = server_key
    return remote, machine


@dataclass(frozen=True)
class ModelChoice:
    """The language model that the server runs, with its load options."""

    name: str
    options: Arguments
    machine_options: Arguments
    """The load options that apply to every model that runs in this process."""

    @staticmethod
    def make(name: str | None, options: Arguments, graph: str | None, default: str) -> "ModelChoice":
        """Chooses the model called `name`, or else the first that the graph names, or else `default`.

        It checks the choice, so that a mistake shows before anything loads.
        """
        named: list[Arguments] = []

        def collect(kind: type[Plugin], arguments: Arguments) -> Arguments:
            if _takes(kind, NanoLLM) and "model" in arguments and name in (None, arguments["model"]):
                named.append(arguments)
            return arguments

        if graph is not None:
            GraphFile(graph, collect)
        first: Arguments = named[0] if named else {"model": default if name is None else name}
        options, machine = _combine(first.get("load") or {}, _without_none(options))
        check_model(first["model"], options)
        return ModelChoice(first["model"], options, machine)

    def _adapt(self, kind: type[Plugin], arguments: Arguments) -> Arguments:
        """Returns a node's arguments, changed so that it shares the server's model or at least its machine options."""
        adapted = arguments | self._machine_loads(kind, arguments)
        if _takes_voice(kind) and arguments.get("threads") is None:
            adapted["threads"] = self.machine_options.get("threads")
        own = arguments.get("load") or {}
        same_name = arguments.get("model", self.name) == self.name
        same_server = own.get("base_url") in (None, self.options.get("base_url"))
        if _takes(kind, NanoLLM) and same_name and same_server:
            combined, _ = _combine(own, self.options)
            return adapted | {"model": self.name, "load": combined | self.options}
        return adapted

    def _machine_loads(self, kind: type[Plugin], arguments: Arguments) -> Arguments:
        """Returns the load options of each model that a node runs in this process, with the machine's added."""
        loads = {}
        for parameter, declared in inspect.signature(kind).parameters.items():
            if parameter != "model" and arguments.get(parameter, declared.default) is None:
                continue  # It is a further model that the node can do without.
            own = arguments.get(_load_parameter(parameter)) or {}
            is_model = any(_takes(kind, model, parameter) for model in _MODEL_CLASSES)
            if is_model and not own.get("base_url"):
                loads[_load_parameter(parameter)] = self.machine_options | own
        return loads

    def open_graph(self, path: str | os.PathLike[str]) -> GraphFile:
        """Reads a graph file, with its nodes' arguments adapted to this choice."""
        return GraphFile(path, self._adapt)
