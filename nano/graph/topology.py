"""The nodes and edges of a graph. Nothing here starts or stops a plugin.

Every plugin is in exactly one topology, at first its own. An edge between two topologies merges them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from nano.errors import InputError
from nano.graph.edge import Edge
from nano.graph.lock import graph_lock
from nano.graph.messages import Interrupt
from nano.graph.ports import ANY, Ports, Types, can_feed, describe_types
from nano.graph.runner import Runner


class Node(Protocol):
    """What a graph needs of a plugin."""

    name: str
    input_names: list[str]
    output_names: list[str]
    relay: bool
    drop_inputs: bool
    interrupted: bool
    runner: Runner
    _topology: "Topology"
    _declared_ports: ClassVar[Ports]

    def start(self) -> Any: ...

    def handle_interrupt(self, interrupt: Interrupt) -> None: ...


N = TypeVar("N", bound=Node)


class Connection(NamedTuple):
    """An edge as its sender sees it."""

    channel: int
    receiver: Any
    edge: Edge


@dataclass(eq=False)
class Topology:
    """The state behind a `Graph`. Hold `graph_lock` to use it."""

    connections: dict[Any, list[Connection]] = field(default_factory=dict)
    """Every node, with its outgoing edges. A list is replaced and never changed, so a sender can go through it."""
    added: dict[Any, None] = field(default_factory=dict)
    """The nodes that belong to the graph even if no edge reaches them, as an ordered set."""
    last_sender: dict[Any, Any] = field(default_factory=dict)
    """The sender that each node was disconnected from. Until it gets another, the node stops when that one does."""
    running: bool = False
    merged_into: "Topology | None" = None

    def current(self) -> "Topology":
        """Returns the topology that holds this one's nodes."""
        topology = self
        while topology.merged_into:
            topology = topology.merged_into
        return topology

    def include(self, node: Node) -> None:
        """Takes in a node, with everything else in its topology."""
        other = node._topology
        if other is self:
            return
        for member in other.connections:
            member._topology = self
        self.connections |= other.connections
        self.added |= other.added
        self.last_sender |= other.last_sender
        self.running |= other.running
        for members in (other.connections, other.added, other.last_sender):
            members.clear()
        other.merged_into = self

    def senders(self, node: Node) -> list[tuple[Any, Connection]]:
        return [
            (sender, connection)
            for sender, connections in self.connections.items()
            for connection in connections
            if connection.receiver is node
        ]

    def add_edge(self, sender: Node, channel: int, receiver: Node, policy: str) -> None:
        self.include(receiver)
        connection = Connection(channel, receiver, receiver.runner.inbox.add_edge(policy))
        self.connections[sender] = [*self.connections[sender], connection]
        if sender.runner.running and sender not in downstream([receiver]):  # An edge within a cycle is no new sender.
            self.last_sender.pop(receiver, None)

    def remove_edge(self, sender: Node, connection: Connection) -> None:
        receiver = connection.receiver
        self.connections[sender] = [other for other in self.connections[sender] if other is not connection]
        receiver.runner.inbox.remove_edge(connection.edge)
        if receiver.runner.started:
            self.last_sender[receiver] = sender

    def remove_node(self, node: Node) -> None:
        """Removes a node and its edges. The nodes that depended on it stay, as if they had been added."""
        for sender, connection in self.senders(node):
            self.remove_edge(sender, connection)
        for connection in self.connections[node]:
            self.added[connection.receiver] = None
            self.remove_edge(node, connection)
        for orphan in [orphan for orphan, sender in self.last_sender.items() if sender is node]:
            del self.last_sender[orphan]
            self.added[orphan] = None
        del self.connections[node]
        self.added.pop(node, None)
        self.last_sender.pop(node, None)
        node._topology = Topology({node: []})

    def split_off(self, nodes: list[Any]) -> None:
        """Gives the nodes a topology of their own again, unless an edge joins them to the rest."""
        for sender, connections in self.connections.items():
            if any((sender in nodes) != (connection.receiver in nodes) for connection in connections):
                return
        self.last_sender = {orphan: sender for orphan, sender in self.last_sender.items() if sender not in nodes}
        separate = Topology()
        for node in nodes:
            separate.connections[node] = self.connections.pop(node)
            self.added.pop(node, None)
            self.last_sender.pop(node, None)
            node._topology = separate

    def forget_stopped(self) -> None:
        """Lets go of the stopped nodes that have no edges, so that a graph that is often rewired does not grow."""
        in_use = {connection.receiver for connections in self.connections.values() for connection in connections}
        in_use |= {*self.added, *self.last_sender.values()}
        for node, connections in list(self.connections.items()):
            if node.runner.stopping.is_set() and not connections and node not in in_use:
                self.remove_node(node)


def connections_of(node: Node) -> list[Connection]:
    with graph_lock:
        return node._topology.connections[node]


def _reach(roots: Iterable[N], neighbours: Callable[[N], Iterable[N]]) -> list[N]:
    """Returns the roots and all that they reach, each once, breadth first."""
    with graph_lock:
        found = list(dict.fromkeys(roots))
        seen = set(found)
        for node in found:
            for neighbour in neighbours(node):
                if neighbour not in seen:
                    seen.add(neighbour)
                    found.append(neighbour)
        return found


def _receivers(node: Node) -> list[Any]:
    return [connection.receiver for connection in connections_of(node)]


def downstream(roots: Iterable[N]) -> list[N]:
    """Returns the roots and all that their edges reach."""
    return _reach(roots, _receivers)


def upstream(node: Node) -> list[Any]:
    """Returns the other nodes whose edges reach a node, nearest first."""
    return _reach([node], lambda receiver: [sender for sender, _ in receiver._topology.senders(receiver)])[1:]


def dependents(roots: Iterable[N]) -> list[N]:
    """Returns what stops with the roots: all downstream, and the running nodes that were disconnected from those."""

    def receivers_and_orphans(node: Node) -> list[Any]:
        orphans = [orphan for orphan, sender in node._topology.last_sender.items() if sender is node]
        return _receivers(node) + [orphan for orphan in orphans if not _is_fed_from_elsewhere(orphan)]

    return _reach(roots, receivers_and_orphans)


def _is_fed_from_elsewhere(node: Node) -> bool:
    """Returns whether a running node, other than those that this one feeds, still sends to it."""
    own = downstream([node])
    return any(sender.runner.running and sender not in own for sender, _ in node._topology.senders(node))


def origins(node: Node) -> list[tuple[Any, int]]:
    """Returns the nodes and channels that make what `node` receives, looking through nodes that only forward."""

    def forwarding_senders(receiver: Node) -> list[Any]:
        return [sender for sender, _ in receiver._topology.senders(receiver) if sender._declared_ports.forwards]

    with graph_lock:
        return [
            (sender, connection.channel)
            for receiver in _reach([node], forwarding_senders)
            for sender, connection in receiver._topology.senders(receiver)
            if not sender._declared_ports.forwards
        ]


def output_types(node: Node, channel: int) -> Types:
    if node.relay and channel == 0:
        return ANY
    return node._declared_ports.output(node.output_names[channel])


def check_wire(sender: Node, channel: int, receiver: Node) -> None:
    """Refuses an edge over which a node could be given only what it does not accept."""
    if not receiver.input_names:
        raise InputError(f"{receiver.name} is a source, and takes no input.")
    producers = origins(sender) if sender._declared_ports.forwards else [(sender, channel)]
    consumers = _reach([receiver], lambda node: _receivers(node) if node._declared_ports.forwards else [])
    for producer, number in producers:
        produced = output_types(producer, number)
        for consumer in consumers:
            accepted = consumer._declared_ports.accepts
            if not can_feed(produced, accepted):
                output = f".{producer.output_names[number]}" if len(producer.output_names) > 1 else ""
                raise InputError(
                    f"{producer.name}{output} puts out {describe_types(produced)}, but {consumer.name} takes "
                    f"{describe_types(accepted)}. Connect another node, or put one between them."
                )
