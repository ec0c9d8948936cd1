"""A plugin's incoming edges. They take turns, so that no sender can starve another."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from nano.errors import NanoError
from nano.graph.edge import CAPACITY, DISCONNECTED, INTERRUPTED, STOPPED, Edge, ReceiverState
from nano.graph.lock import graph_lock
from nano.graph.messages import Message

_RECHECK_SECONDS = 0.1
"""How often a waiting sender looks again, since the rules of a full edge depend on time."""

_waiting_for: dict[threading.Thread, "Inbox"] = {}
"""The inbox in which each blocked sender waits for room. Following it finds a cycle that would deadlock."""


class Inbox:
    """The messages that wait for one plugin, and the threads that wait to send or take them."""

    def __init__(self, describe_receiver: Callable[[], ReceiverState]) -> None:
        self.edges: deque[Edge] = deque()
        self.reader: threading.Thread | None = None
        self.busy = False
        self.closed = False
        self.failing = False
        self.unfinished = False
        """Whether the plugin has work left outside `process`, such as events in a queue of its own."""
        self.refusal: str | None = None
        """The reason for which all messages are dropped for now."""
        self.turn = 0
        """The turn of the last interrupt that reached the plugin."""
        self.received = 0
        self.drops: Counter[str] = Counter()
        self._describe_receiver = describe_receiver
        self._taken_at = 0.0

    @property
    def idle(self) -> bool:
        with graph_lock:
            return not (self.busy or self.unfinished) and not any(edge.queue for edge in self.edges)

    @property
    def is_filling_up(self) -> bool:
        """Whether an edge is half full of answers about live frames. A full one would drop them."""
        with graph_lock:
            answers = (sum(each.live and not each.replaceable for each in edge.queue) for edge in self.edges)
            return any(count >= CAPACITY // 2 for count in answers)

    def add_edge(self, policy: str) -> Edge:
        edge = Edge(policy, self.drops)
        with graph_lock:
            self.edges.append(edge)
        return edge

    def remove_edge(self, edge: Edge) -> None:
        with graph_lock:
            self.edges.remove(edge)
            edge.connected = False
            for message in list(edge.queue):
                edge.drop(message, DISCONNECTED)
            graph_lock.notify_all()

    def admits(self, edge: Edge, message: Message) -> bool:
        """Returns whether the plugin should still get the message. If not, that counts as a drop."""
        if not edge.connected:
            edge.drop(message, DISCONNECTED)
        elif self.closed:
            edge.drop(message, STOPPED)
        elif self.refusal:
            edge.drop(message, self.refusal)
        elif message.turn < self.turn and not message.survives_interrupt:
            edge.drop(message, INTERRUPTED)
        else:
            return True
        return False

    def put(self, edge: Edge, message: Message) -> None:
        """Queues a message, and waits for room if the edge's rules say so."""
        with graph_lock:
            while self.admits(edge, message) and not edge.offer(message, self._receiver()):
                self._wait_for_room()
            self.received += 1
            graph_lock.notify_all()

    def _receiver(self) -> ReceiverState:
        receiver = self._describe_receiver()
        receiver.failing = self.failing
        receiver.busy_seconds = time.monotonic() - self._taken_at if self.busy else 0.0
        return receiver

    def _wait_for_room(self) -> None:
        if self.reader is None:
            raise NanoError(f"{CAPACITY} inputs are waiting for a plugin that has not been started.")
        sender = threading.current_thread()
        if self._waits_for(sender):
            raise NanoError(
                "A cycle of plugins is full, and waiting would never end. Give one of its edges the policy latest."
            )
        _waiting_for[sender] = self
        try:
            graph_lock.wait(_RECHECK_SECONDS)
        finally:
            del _waiting_for[sender]

    def _waits_for(self, thread: threading.Thread) -> bool:
        """Returns whether this inbox's reader is that thread, or waits for it through a chain of full edges."""
        reader = self.reader
        while reader is not thread and reader in _waiting_for:
            reader = _waiting_for[reader].reader
        return reader is thread

    def take(self) -> Message | None:
        """Waits for the next message, or returns None once closed. The inbox is busy until `finish`."""
        with graph_lock:
            graph_lock.wait_for(lambda: self.closed or any(edge.queue for edge in self.edges))
            if self.closed:
                return None
            while not self.edges[0].queue:
                self.edges.rotate(-1)
            edge = self.edges[0]
            self.edges.rotate(-1)
            edge.drop_stale_answers(self._receiver())
            self.busy = True
            self._taken_at = time.monotonic()
            graph_lock.notify_all()
            return edge.take()

    def finish(self) -> None:
        with graph_lock:
            self.busy = False
            graph_lock.notify_all()

    def set_unfinished(self, unfinished: bool) -> None:
        with graph_lock:
            if unfinished != self.unfinished:
                self.unfinished = unfinished
                graph_lock.notify_all()

    def set_failing(self, failing: bool) -> None:
        """While a plugin is failing, its full edges drop their oldest message, so that it cannot hold up the rest."""
        with graph_lock:
            self.failing = failing
            graph_lock.notify_all()

    def begin_turn(self, turn: int) -> None:
        """Drops the messages of earlier turns: those that wait now, and those that are still on their way."""
        with graph_lock:
            self.turn = turn
            self._drop_waiting(INTERRUPTED, lambda message: not message.survives_interrupt)

    def clear(self) -> None:
        self._drop_waiting(INTERRUPTED, lambda message: True)

    def close(self) -> None:
        with graph_lock:
            self.closed = True
            self._drop_waiting(STOPPED, lambda message: True)

    def _drop_waiting(self, reason: str, is_dropped: Callable[[Message], bool]) -> None:
        with graph_lock:
            for edge in self.edges:
                for message in list(filter(is_dropped, edge.queue)):
                    edge.drop(message, reason)
            graph_lock.notify_all()
