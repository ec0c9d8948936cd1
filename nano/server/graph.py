"""The server's side of the Graph view: it pushes rates and problems, and takes changes to parameters."""

import asyncio
import logging
import threading
import time
from collections.abc import Hashable, Iterable
from typing import Any

from nano.errors import InputError, NanoError
from nano.graph.file import GraphFile
from nano.graph.plugin import Plugin
from nano.graph.topology import origins
from nano.model.facade import shared_models
from nano.server.appliance import Appliance
from nano.server.health import node_problem
from nano.server.hub import Call, Json

logger = logging.getLogger(__name__)

_RATE_SECONDS = 5


class _Rates:
    """Turns counters into rates. They span a few seconds, since a model may answer less than once a second."""

    def __init__(self) -> None:
        self._counts: dict[Hashable, list[tuple[float, int]]] = {}

    def of(self, counter: Hashable, count: int) -> float:
        now = time.monotonic()
        recent = [each for each in self._counts.get(counter, ()) if now - each[0] <= _RATE_SECONDS + 0.5]
        self._counts[counter] = [*recent, (now, count)]
        if not recent:
            return 0.0
        first_time, first_count = recent[0]
        return round((count - first_count) / max(now - first_time, 1), 2)


def _state(plugin: Plugin, problem: str | None) -> str:
    if problem:
        return "failing"
    if plugin.runner.finished:
        return "finished"
    return "busy" if plugin.runner.busy_since else "idle"


def is_working(appliance: Appliance) -> bool:
    """Returns whether a node or a language model has work at this moment."""
    has_busy_node = any(node.runner.busy_since is not None for node in appliance.nodes.values())
    return has_busy_node or any(sum(model.backend.jobs) for model in shared_models())


def _find_mismatches(plugins: Iterable[Plugin]) -> dict[str, list[str]]:
    """Returns, by node, what keeps a node from working with its senders. Each sentence is listed for them too."""
    found: dict[str, list[str]] = {}
    for plugin in plugins:
        senders = [(sender, sender.output_names[channel]) for sender, channel in origins(plugin)]
        try:
            plugin.check_senders(senders)
        except NanoError as error:
            for name in {plugin.name, *(sender.name for sender, _ in senders)}:
                found.setdefault(name, []).append(str(error))
    return found


class _GraphView:
    """Describes the graph to the browsers, and handles their `graph.set` and `graph.save`."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._rates = _Rates()
        self._warnings: dict[str, list[str]] = {}
        self._changing = threading.Lock()

    def check_graph(self) -> None:
        self._warnings = _find_mismatches(self._appliance.nodes.values())

    def _node(self, plugin: Plugin) -> Json:
        runner = plugin.runner
        problem = node_problem(plugin, self._appliance.stall_seconds)
        return {
            "name": plugin.name,
            "type": type(plugin).__name__,
            "state": _state(plugin, problem),
            "rate": self._rates.of(plugin, runner.outputs if plugin.output_names else runner.inputs),
            "errors": runner.errors,
            "problem": problem,
            "warnings": self._warnings.get(plugin.name, []),
            "parameters": plugin.settings(),
        }

    def _edges(self, plugin: Plugin) -> list[Json]:
        return [
            {"from": plugin.name, "output": plugin.output_names[channel], "to": receiver.name, "policy": edge.policy}
            | {"rate": self._rates.of(edge, edge.sent), "waiting": len(edge.queue), "dropped": edge.dropped}
            for channel, receiver, edge in plugin.connections
            if receiver.name in self._appliance.nodes
        ]

    def push(self) -> None:
        graph = self._appliance.graph
        plugins = self._appliance.nodes.values()
        message = {
            "type": "graph",
            "file": graph.path.name if graph else None,
            "unsaved": bool(graph and graph.unsaved),
            "nodes": [self._node(plugin) for plugin in plugins],
            "edges": [edge for plugin in plugins for edge in self._edges(plugin)],
        }
        self._appliance.hub.push("graph", message, "graph")

    async def keep_pushing(self) -> None:
        while True:
            self.push()
            await asyncio.sleep(1 if self._appliance.ready else 0.1)

    def _graph(self) -> GraphFile:
        if not self._appliance.graph:
            raise InputError("No graph is running.")
        return self._appliance.graph

    def _tune(self, node: str, parameters: dict[str, Any]) -> None:
        """Changes a node. A mismatch that this makes is only a warning, since the next change may be its other half."""
        with self._changing:
            self._graph().tune(node, parameters)
            earlier = self._warnings.get(node, [])
            self.check_graph()
            for warning in self._warnings.get(node, []):
                if warning not in earlier:
                    logger.warning("%s", warning)

    async def set(self, call: Call, node: str, parameters: dict[str, Any]) -> Json:
        graph = self._graph()
        await self._appliance.workers.run(lambda: self._tune(node, parameters))
        self.push()
        return {"parameters": graph.nodes[node].settings(), "warnings": self._warnings.get(node, [])}

    async def save(self, call: Call) -> None:
        await self._appliance.workers.run(self._graph().save)
        self.push()


def install(appliance: Appliance) -> None:
    view = _GraphView(appliance)
    appliance.hub.add_topic("graph")
    appliance.hub.handle("graph.set", view.set)
    appliance.hub.handle("graph.save", view.save)
    appliance.preparations.append(view.check_graph)
    appliance.chores.append(view.keep_pushing)
