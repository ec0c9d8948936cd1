"""Graph files. docs/graph.md describes the format.

A plugin's constructor only checks and stores its parameters, and `open` does the costly work. So making every node is
what checks a file, and loads no model.
"""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from nano.errors import InputError, NanoError, choose, unknown
from nano.files import user_path
from nano.graph.agent import Agent
from nano.graph.document import Item, read_document
from nano.graph.edge import POLICIES
from nano.graph.editing import save_entries, save_parameters
from nano.graph.environment import substitute
from nano.graph.hiding import hide_values
from nano.graph.node_types import (
    check_methods,
    check_parameter_name,
    checked_value,
    find_node_class,
    required_parameters,
)
from nano.graph.plugin import Plugin
from nano.graph.topology import downstream, origins
from nano.safe_text import error_with_lines

logger = logging.getLogger(__name__)

Adapter = Callable[[type[Plugin], dict[str, Any]], dict[str, Any]]
Findings = list[tuple[int, str]]
"""Messages, each with its line."""

VERSION = 1


class _Reader:
    """Makes a file's nodes and edges, and collects all its mistakes."""

    def __init__(self, path: Path, adapt: Adapter | None) -> None:
        self.mistakes: Findings = []
        self.warnings: Findings = []
        """What keeps one part of the graph from doing its job, while the rest can run."""
        self.nodes: dict[str, Plugin | None] = {}
        """A node with a mistake is None, so that its edges are still checked as far as they can be."""
        self._path = path
        self._adapt = adapt
        self._secrets: dict[str, str] = {}
        self._policies: dict[tuple[Plugin, int, Plugin], str] = {}

    def read(self, root: Item) -> None:
        with self._at(root):
            top = self._mapping(root, "A graph file", ("version", "nodes", "edges"))
            self._check_version(top.get("version", Item(1, None)))
            nodes = self._mapping(top.get("nodes", Item(1, {})), "nodes")
            for name, item in nodes.items():
                with self._at(item):
                    self._read_node(name, item)
            edges = top.get("edges", Item(1, []))
            for item in edges.value if isinstance(edges.value, list) else [edges]:
                with self._at(item):
                    self._read_edge(item)
            if not self.mistakes:
                self._check_whole_graph(nodes)

    @contextmanager
    def _at(self, item: Item, findings: Findings | None = None) -> Iterator[None]:
        """Notes a NanoError as a mistake on the item's line, and goes on to look for more."""
        try:
            yield
        except NanoError as error:
            message = hide_values(str(error), self._secrets)
            (self.mistakes if findings is None else findings).append((item.line, message))

    def _mapping(self, item: Item, what: str, keys: tuple[str, ...] = ()) -> dict[str, Item]:
        if not isinstance(item.value, dict):
            raise InputError(f"{what} must be a mapping of names to values.")
        for key, member in item.value.items():
            with self._at(member):
                if keys and key not in keys:
                    raise unknown("key", key, keys)
        return item.value

    def _check_version(self, version: Item) -> None:
        with self._at(version):
            if isinstance(version.value, int) and version.value > VERSION:
                raise InputError("This file is for a newer nano.")
            if version.value == str(VERSION):
                raise InputError(f"The version is a number, so leave out its quotes: version: {VERSION}")
            if version.value != VERSION:
                raise InputError(f"The file must say: version: {VERSION}")

    def _read_node(self, name: str, item: Item) -> None:
        self.nodes[name] = None
        mistakes_before = len(self.mistakes)
        fields = dict(self._mapping(item, f"The node {name}"))
        if not re.fullmatch(r"[\w-]+", name):
            raise InputError(f"The name {name!r} may have only letters, digits, _ and -.")
        if "type" not in fields:
            raise InputError(f"The node {name} needs a type.")
        type_name = fields.pop("type")
        with self._at(type_name):
            kind = find_node_class(str(type_name.value), self._path.parent)
        if len(self.mistakes) > mistakes_before:
            return

        arguments = {}
        last_with_value = None
        for key, value in fields.items():
            has_value = value.plain() is not None
            last_with_value = key if has_value else last_with_value
            with self._at(value):
                check_parameter_name(kind, key, loose_after=None if has_value else last_with_value)
                arguments[key] = checked_value(kind, key, substitute(value.plain(), self._secrets))
        for key in required_parameters(kind):
            if key not in fields:
                raise InputError(f"The node {name} needs {key}.")
        if len(self.mistakes) == mistakes_before:
            self.nodes[name] = self._make_node(name, kind, arguments)

    def _make_node(self, name: str, kind: type[Plugin], arguments: dict[str, Any]) -> Plugin:
        if self._adapt:
            arguments = self._adapt(kind, arguments)
        try:
            plugin = kind(**arguments)
        except Exception as error:  # A user's own node may raise anything.
            raise InputError(str(error) if isinstance(error, NanoError) else f"{name}: {error!r}") from None
        if not hasattr(plugin, "runner"):
            raise InputError(f"The constructor of {kind.__name__} must call super().__init__().")
        plugin.name = name
        check_methods(plugin)
        return plugin

    def _read_edge(self, item: Item) -> None:
        fields = self._mapping(item, "An edge", ("path", "policy")) if isinstance(item.value, dict) else {}
        stops = [stop.strip().partition(".") for stop in str(fields.get("path", item).value).split("->")]
        last_output = stops[-1][2]
        if len(stops) < 2 or last_output:
            raise InputError("An edge is written as: sender -> receiver, or sender.output -> receiver.")
        for name, _, _ in stops:
            if name not in self.nodes:
                raise unknown("node", name, self.nodes)
        policy = fields["policy"].value if "policy" in fields else None
        if policy:
            policy = choose("policy", policy, POLICIES)
        for (sender_name, _, output), (receiver_name, _, _) in pairwise(stops):
            sender = self.nodes[sender_name]
            receiver = self.nodes[receiver_name]
            if sender and receiver:
                channel = int(output) if output.isdecimal() else (output or 0)
                with self._at(item):
                    self._connect(sender, sender._channel(channel), receiver, policy, item.line)

    def _connect(self, sender: Plugin, channel: int, receiver: Plugin, policy: str | None, line: int) -> None:
        if not policy:
            sender.connect(receiver, channel)
            return
        sender.connect(receiver, channel, policy=policy)
        earlier = self._policies.get((sender, channel, receiver), policy)
        self._policies[sender, channel, receiver] = policy
        if earlier != policy:
            edge = f"{sender.name} -> {receiver.name}"
            self.warnings.append((line, f"{edge} has the policy {policy} here, and {earlier} above. Remove one."))

    def _check_whole_graph(self, items: dict[str, Item]) -> None:
        plugins = {name: plugin for name, plugin in self.nodes.items() if plugin}
        if not plugins:
            raise InputError("The graph has no nodes.")
        reached = downstream(plugin for plugin in plugins.values() if not plugin.input_names)
        for name, plugin in plugins.items():
            if plugin not in reached:
                self.mistakes.append((items[name].line, f"Nothing reaches the node {name}. Add an edge from a source."))
                continue
            senders = [(sender, sender.output_names[channel]) for sender, channel in origins(plugin)]
            with self._at(items[name], self.warnings):
                plugin.check_senders(senders)


class GraphFile:
    """A file's graph, not yet started. An InputError lists every mistake, each with its line."""

    def __init__(self, path: str | os.PathLike[str], adapt: Adapter | None = None, strict: bool = False) -> None:
        """`adapt` gets each node's class and checked arguments, and returns the arguments to use.

        What spoils only one part of the graph, such as a filter that can never match, is logged. With `strict` it is a
        mistake too.
        """
        self.path = user_path(path).absolute()
        reader = _Reader(user_path(path), adapt)
        reader.read(read_document(user_path(path)))
        if reader.mistakes or (strict and reader.warnings):
            findings = sorted({*reader.mistakes, *reader.warnings})
            raise error_with_lines(InputError, [f"{path}:{line}: {message}" for line, message in findings])
        for line, message in reader.warnings:
            logger.warning("%s:%d: %s", path, line, message)
        self.nodes = {name: plugin for name, plugin in reader.nodes.items() if plugin}
        self.agent = Agent([plugin for plugin in self.nodes.values() if not plugin.input_names])
        self.unsaved: dict[str, dict[str, Any]] = {}
        """The parameters that `tune` has changed since the last `save`, by node."""
        self._as_saved: dict[tuple[str, str], Any] = {}
        """The value that each unsaved parameter had before, by node and parameter."""
        self._lock = threading.RLock()

    def tune(self, name: str, values: Mapping[str, Any]) -> None:
        """Changes a node while it runs. The values are taken as they are, without a look at the environment."""
        if name not in self.nodes:
            raise unknown("node", name, self.nodes)
        plugin = self.nodes[name]
        for key in values:
            if key not in plugin.tunable:
                raise InputError(f"{key!r} of {name} can be changed only in the graph file.")
        checked = {key: checked_value(type(plugin), key, value) for key, value in values.items()}
        with self._lock:
            before = plugin.settings()
            plugin.tune(**before | checked)
            changed = {key: value for key, value in plugin.settings().items() if value != before[key]}
            for key in changed:
                self._as_saved.setdefault((name, key), before[key])
            if changed:
                self.unsaved = self.unsaved | {name: self.unsaved.get(name, {}) | changed}

    def tune_entry(self, name: str, parameter: str, key: str, edit: Callable[[Any], Any]) -> None:
        """Changes one entry of a parameter that is a mapping. No other change can come between reading and setting it.

        `edit` gets the entry's value and returns the new one. None stands for an entry that is absent.
        """
        with self._lock:
            entries = dict(self.nodes[name].settings()[parameter] or {})
            entries[key] = edit(entries.get(key))
            if entries[key] is None:
                del entries[key]
            self.tune(name, {parameter: entries})

    def save(self) -> None:
        """Writes the tuned parameters into the file."""
        with self._lock:
            if self.unsaved:
                save_parameters(self.path, self.unsaved)
                self.unsaved = {}
                self._as_saved = {}

    def save_entries(self, name: str, parameter: str) -> None:
        """Writes only the tuned entries of one mapping. The file's other entries stay, even those added by hand."""
        with self._lock:
            others = dict(self.unsaved.get(name, {}))
            if parameter not in others:
                return
            entries = others.pop(parameter) or {}
            save_entries(self.path, name, parameter, self._as_saved[name, parameter] or {}, entries)
            del self._as_saved[name, parameter]
            self.unsaved = {node: values for node, values in (self.unsaved | {name: others}).items() if values}


def load_graph(path: str | os.PathLike[str]) -> Agent:
    """Returns the agent of a graph file, not yet started."""
    return GraphFile(path).agent
