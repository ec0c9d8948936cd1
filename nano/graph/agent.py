"""Runs a graph from the plugins at which it starts, to its end or to a signal."""

import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

from nano.errors import InputError
from nano.files import user_path, write_atomically
from nano.graph import control, late_start
from nano.graph.graph import STOP_SECONDS, Graph
from nano.graph.lock import graph_lock
from nano.graph.plugin import Plugin, as_plugin
from nano.graph.topology import Topology, dependents, downstream

_POLL_SECONDS = 0.05


def Pipeline(plugins: Sequence[Any]) -> list[Plugin]:
    """Chains plugins or functions on channel 0, and returns the first, in a list for `Agent`."""
    chain = [as_plugin(plugin) for plugin in plugins]
    for sender, receiver in pairwise(chain):
        sender.connect(receiver)
    return chain[:1]


@contextmanager
def _signals_caught() -> Iterator[list[int]]:
    """Yields a list that gets each SIGINT and SIGTERM. A handler may run under any lock, so it does no more."""
    caught: list[int] = []
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, lambda number, frame: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _mermaid_label(text: str) -> str:
    return '"' + re.sub(r"[^\w .:/-]", lambda match: f"#{ord(match[0])};", text) + '"'


class Agent:
    """A front for a `Graph` that names it by its first plugins. It runs those, and all that they reach."""

    _opens_late = False

    def __init__(self, pipeline: Plugin | Sequence[Plugin] = ()) -> None:
        """`pipeline` is the plugin, or the plugins, at which the graph starts."""
        self._ended = False
        self._own_graph = Graph()
        self._included_roots: set[Plugin] = set()
        roots = pipeline if isinstance(pipeline, Sequence) else [pipeline]
        self.pipeline = [as_plugin(root) for root in roots]

    @cached_property
    def graph(self) -> Graph:
        """The graph that holds the agent's plugins."""
        self._topology()
        return self._own_graph

    def _topology(self) -> Topology:
        """Returns the graph's topology, with any plugin that a subclass has put into `pipeline` since the last call."""
        with graph_lock:
            topology = self._own_graph._topology
            for root in self.pipeline:
                if root not in self._included_roots:
                    self._included_roots.add(root)
                    topology.include(root)
            return topology

    def _roots(self) -> list[Plugin]:
        """Returns the first plugins that have not been removed from the graph, and those that were added to it."""
        with graph_lock:
            topology = self._topology()
            return [*(root for root in self.pipeline if root in topology.connections), *topology.added]

    @property
    def plugins(self) -> list[Plugin]:
        return downstream(self._roots())

    @property
    def failed(self) -> bool:
        """Whether `run` reached the end of its input with something left undone."""
        runners = [plugin.runner for plugin in dependents(self.plugins)]
        return self._ended and any(runner.errors or runner.inbox.drops[late_start.NOT_OPEN] for runner in runners)

    def process(self, input: Any, channel: int = 0, **metadata: Any) -> Any:
        """Gives an input to one of the first plugins. `channel` is its place in `pipeline`."""
        if not 0 <= channel < len(self.pipeline):
            raise InputError(f"The agent starts at {len(self.pipeline)} plugins, so there is no channel {channel}.")
        return self.pipeline[channel].input(input, **metadata)

    __call__ = process

    def start(self) -> "Agent":
        start_nodes = late_start.start if self._opens_late else control.start_or_stop
        start_nodes(self.plugins)
        self._topology().running = True
        return self

    def stop(self, timeout: float = STOP_SECONDS) -> None:
        """Stops the agent's plugins, with any that were disconnected from them while they ran."""

        def own_plugins() -> list[Plugin]:
            self._topology().running = False
            return dependents(self.plugins)

        control.stop_or_warn(own_plugins, timeout)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until every source has ended and every input has been processed. Returns whether that came in time."""
        return control.wait(lambda: dependents(self.plugins), timeout)

    def run(self, timeout: float | None = None) -> "Agent":
        """Starts the graph, and stops it when its sources have ended, at a timeout, or on SIGTERM or Ctrl+C."""
        self.start()
        started = time.monotonic()
        with _signals_caught() as caught:
            try:
                while not caught and (timeout is None or time.monotonic() - started < timeout):
                    has_source = any(not plugin.input_names for plugin in self.plugins)
                    self._ended = has_source and self.wait(0)
                    if self._ended or all(root.stopping.is_set() for root in self._roots()):
                        break
                    time.sleep(_POLL_SECONDS)
            finally:
                self.stop()
        return self

    def to_mermaid(self, save: str | os.PathLike[str] | None = None) -> str:
        """Returns the graph as a Mermaid flowchart. An edge that keeps only the latest message is dotted."""
        lines = ["flowchart LR"]
        with graph_lock:
            plugins = self.plugins
            lines += [f"    n{number}[{_mermaid_label(plugin.name)}]" for number, plugin in enumerate(plugins)]
            for number, plugin in enumerate(plugins):
                for channel, receiver, edge in plugin.connections:
                    arrow = "-.->" if edge.policy == "latest" else "-->"
                    if len(plugin.output_names) > 1:
                        arrow += f"|{_mermaid_label(plugin.output_names[channel])}|"
                    lines.append(f"    n{number} {arrow} n{plugins.index(receiver)}")
        text = "\n".join(lines) + "\n"
        if save is not None:
            write_atomically(user_path(save), text.encode())
        return text


def allow_late_nodes(agent: Agent) -> None:
    """Lets the agent start without the nodes that cannot open for a passing reason. They join when they can."""
    agent._opens_late = True
