"""Starts, stops, rewires and interrupts plugins. `Graph`, `Agent` and `Plugin` are all fronts for these functions.

A plugin's own code (`open`, `close`, `start`) may take minutes, so it never runs under the lock. Each function
therefore looks again afterwards at what other threads have done meanwhile.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from nano.errors import InputError, choose
from nano.graph.edge import POLICIES
from nano.graph.lock import graph_lock
from nano.graph.messages import Interrupt
from nano.graph.topology import Connection, Node, check_wire, connections_of, downstream
from nano.graph.turns import latest_turn, start_turn

logger = logging.getLogger(__name__)

WAIT_SECONDS = 5


def start(roots: Sequence[Node]) -> None:
    """Opens the roots and all downstream, and then starts their threads.

    If one cannot open, those that were opened here are closed again, and those that were running run on.
    """
    opened: list[Node] = []
    nodes: list[Node] = []
    try:
        while True:
            with graph_lock:
                nodes = sorted(downstream(roots), key=lambda node: not node.input_names)  # Sources come last.
                pending = [node for node in nodes if node not in opened]
                if not pending:
                    for node in opened:
                        node.runner.launch()
                    return
            reserve_memory(pending)
            for node in pending:
                node.runner.open()
                opened.append(node)
    except BaseException:
        for node in reversed(opened):
            node.runner.undo_open()
        for node in nodes:
            if not node.runner.started:
                node.runner.memory.release()
        raise


def reserve_memory(nodes: Iterable[Node]) -> None:
    """Puts the nodes' shares into the memory plan. It comes before any model loads, so that those leave room."""
    for node in nodes:
        if not node.runner.started and not node.runner.stopping.is_set():
            node.runner.memory.reserve()


def start_node(node: Node) -> None:
    """Starts a node that joins a running graph, through its own `start`, which a subclass may have overridden."""
    node.start()
    if not node.runner.running:
        start([node])  # This raises if the node has been stopped.


def start_or_stop(nodes: Sequence[Node]) -> None:
    """Starts a whole graph. If that fails, the nodes that were not already running are stopped for good."""
    try:
        start(nodes)
    except BaseException:
        stop(lambda: [node for node in nodes if not node.runner.started], WAIT_SECONDS)
        raise


def stop(select: Callable[[], Iterable[Node]], timeout: float) -> list[Node]:
    """Stops the selected nodes for good, and returns those that were still busy when the time ran out.

    `select` runs under the lock, so that no node can be connected between the choice and the stop.
    """
    deadline = time.monotonic() + timeout
    with graph_lock:
        nodes = list(select())
        for node in nodes:
            node.runner.request_stop()
    for node in nodes:
        node.runner.close_if_unused()
    return [node for node in nodes if not node.runner.join(max(deadline - time.monotonic(), 0))]


def stop_or_warn(select: Callable[[], Iterable[Node]], timeout: float) -> None:
    """Stops the selected nodes. One that will not stop is left behind, and does not keep the process alive."""
    for node in stop(select, timeout):
        logger.warning("%s did not stop within %g s, and was left behind.", node.name, timeout)


def wait(select: Callable[[], Iterable[Node]], timeout: float | None) -> bool:
    """Waits until the selected nodes have nothing left to do. Returns whether that came in time."""
    with graph_lock:
        return graph_lock.wait_for(lambda: all(node.runner.inbox.idle for node in select()), timeout)


def find_connection(sender: Node, channel: int, receiver: object) -> Connection | None:
    """Returns the edge to a plugin, or to the plugin that wraps a function."""
    for connection in connections_of(sender):
        wraps_it = callable(receiver) and getattr(connection.receiver, "function", None) == receiver
        if connection.channel == channel and (connection.receiver is receiver or wraps_it):
            return connection
    return None


def connect(sender: Node, channel: int, receiver: Node, policy: str | None) -> None:
    """Adds an edge, or sets the policy of one that is there. A sender that is running starts the receiver first."""
    if policy:
        policy = choose("policy", policy, POLICIES)
    started_here: list[Node] = []
    try:
        while not _try_to_connect(sender, channel, receiver, policy):
            started_here = [node for node in downstream([receiver]) if not node.runner.started]
            start_node(receiver)
    except BaseException:
        stop(lambda: [node for node in started_here if node.runner.started], WAIT_SECONDS)
        raise
    if sender.runner.stopping.is_set():  # A stop that came while the receiver was opening could not see it.
        stop(lambda: started_here, WAIT_SECONDS)


def _try_to_connect(sender: Node, channel: int, receiver: Node, policy: str | None) -> bool:
    """Returns False if the receiver must be started first."""
    with graph_lock:
        existing = find_connection(sender, channel, receiver)
        if existing:
            existing.edge.policy = policy or existing.edge.policy
            graph_lock.notify_all()
            return True
        check_wire(sender, channel, receiver)
        if sender.runner.running and not receiver.runner.running:
            return False
        default_policy = "latest" if receiver.drop_inputs else "auto"
        sender._topology.add_edge(sender, channel, receiver, policy or default_policy)
        return True


def disconnect(sender: Node, channel: int, receiver: object) -> None:
    """Removes an edge, and drops what waits on it. A plugin runs on, but a function's wrapper is stopped."""
    with graph_lock:
        connection = find_connection(sender, channel, receiver)
        if connection is None:
            raise InputError(f"That is not connected to channel {channel} of {sender.name}.")
        sender._topology.remove_edge(sender, connection)
        wrapper = connection.receiver
        is_unused_wrapper = wrapper is not receiver and not sender._topology.senders(wrapper)
    if is_unused_wrapper and not connections_of(wrapper):
        stop(lambda: [wrapper], 0)
    with graph_lock:
        sender._topology.forget_stopped()


def interrupt(select: Callable[[], Iterable[Node]], clear_inputs: bool = True, block: bool = False) -> Interrupt:
    """Interrupts all the selected nodes at one instant, and returns the message that they were given."""
    with graph_lock:
        nodes = list(select())
        message = Interrupt(start_turn() if clear_inputs else latest_turn())
        busy = [node for node in nodes if _is_busy_on_another_thread(node)]
        for node in nodes:
            node.interrupted = True
            if clear_inputs:
                node.runner.inbox.begin_turn(message.turn)
    for node in nodes:
        try:
            if not node.runner.stopping.is_set():
                node.handle_interrupt(message)
        except Exception as error:
            node.runner.report(error)
    if block:
        with graph_lock:
            graph_lock.wait_for(lambda: not any(map(_is_on_interrupted_input, busy)), WAIT_SECONDS)
    return message


def _is_on_interrupted_input(node: Node) -> bool:
    return node.interrupted and node.runner.inbox.busy


def _is_busy_on_another_thread(node: Node) -> bool:
    inbox = node.runner.inbox
    return bool(node.input_names) and inbox.busy and inbox.reader is not threading.current_thread()
