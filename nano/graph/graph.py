"""The owner of a graph's nodes and edges."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nano.errors import InputError
from nano.graph import control
from nano.graph.lock import graph_lock
from nano.graph.plugin import Plugin, as_plugin
from nano.graph.stats import NodeStats, stats_of
from nano.graph.topology import Topology, downstream

P = TypeVar("P", bound=Plugin)

STOP_SECONDS = 3


class EdgeInfo(NamedTuple):
    """An edge, as `Graph.edges` lists it."""

    sender: Plugin
    channel: int
    receiver: Plugin
    policy: str


class Graph:
    """Owns nodes and edges. Each method is safe while the graph runs, and a change that fails changes nothing.

    A plugin is in one graph at a time, so an edge between two graphs makes them one.
    """

    def __init__(self) -> None:
        self._last_topology = Topology()

    @property
    def _topology(self) -> Topology:
        self._last_topology = self._last_topology.current()
        return self._last_topology

    @property
    def nodes(self) -> list[Plugin]:
        with graph_lock:
            return list(self._topology.connections)

    @property
    def edges(self) -> list[EdgeInfo]:
        with graph_lock:
            return [
                EdgeInfo(sender, channel, receiver, edge.policy)
                for sender in self.nodes
                for channel, receiver, edge in sender.connections
            ]

    def add(self, plugin: P) -> P:
        """Adds a plugin, with all that it is connected to, and returns it. In a running graph it starts at once."""
        if not isinstance(plugin, Plugin):
            raise InputError(f"Expected a plugin, not {plugin!r}. A function joins a graph through connect.")
        started_here: list[Plugin] = []
        # Opening a plugin happens outside the lock, so the graph may have been started or stopped meanwhile.
        while not self._include_if_ready(plugin):
            started_here = [node for node in downstream([plugin]) if not node.runner.started]
            control.start_node(plugin)
        if not self._topology.running:
            control.stop(lambda: started_here, STOP_SECONDS)
        return plugin

    def _include_if_ready(self, plugin: Plugin) -> bool:
        """Takes the plugin in, unless the graph is running and the plugin has yet to be started."""
        with graph_lock:
            topology = self._topology
            if topology.running and not plugin.runner.running:
                return False
            topology.include(plugin)
            topology.added[plugin] = None
            return True

    def remove(self, plugin: Plugin, timeout: float = STOP_SECONDS) -> None:
        """Removes a plugin and its edges, and stops it for good. All other nodes run on."""

        def take_out() -> list[Plugin]:
            if plugin not in self._topology.connections:
                raise InputError(f"{getattr(plugin, 'name', plugin)} is not in this graph.")
            self._topology.remove_node(plugin)
            return [plugin]

        control.stop_or_warn(take_out, timeout)

    def connect(
        self, sender: Plugin, receiver: Plugin | Callable[..., Any], channel: int | str = 0, policy: str | None = None
    ) -> None:
        """Adds an edge, and any end of it that is new. A new sender starts only then, so it loses no output."""
        number = sender._channel(channel)
        existing = control.find_connection(sender, number, receiver)
        node = existing.receiver if existing else as_plugin(receiver)
        with graph_lock:
            is_new = sender not in self._topology.connections
            new_nodes = list(sender._topology.connections) if is_new else []
        control.connect(sender, number, node, policy)
        try:
            self.add(sender)
        except BaseException:
            if not existing:
                self._undo_connect(sender, number, node, new_nodes)
            raise
        if isinstance(receiver, Plugin):
            with graph_lock:
                if receiver in self._topology.connections:
                    self._topology.added[receiver] = None

    def _undo_connect(self, sender: Plugin, channel: int, receiver: Plugin, new_nodes: list[Plugin]) -> None:
        with graph_lock:
            connection = control.find_connection(sender, channel, receiver)
            if connection:
                sender._topology.remove_edge(sender, connection)
                sender._topology.split_off(new_nodes)

    def disconnect(self, sender: Plugin, receiver: Plugin | Callable[..., Any], channel: int | str = 0) -> None:
        """Removes an edge, and drops the messages that wait on it. Both plugins stay in the graph."""
        control.disconnect(sender, sender._channel(channel), receiver)

    def start(self) -> "Graph":
        """Starts every node. If one cannot open, the graph is stopped and the error is raised."""
        with graph_lock:
            self._topology.running = True
            nodes = self.nodes
        try:
            control.start_or_stop(nodes)
        except BaseException:
            self._topology.running = False
            raise
        return self

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until every source has ended and every input has been processed. Returns whether that came in time."""
        return control.wait(lambda: self.nodes, timeout)

    def stop(self, timeout: float = STOP_SECONDS) -> None:
        """Stops and closes every node, for good."""

        def all_nodes() -> list[Plugin]:
            self._topology.running = False
            return self.nodes

        control.stop_or_warn(all_nodes, timeout)

    def stats(self) -> list[NodeStats]:
        """Returns each node's counts of what came in, went out and was dropped."""
        with graph_lock:
            return [stats_of(node) for node in self.nodes]
