"""A node that publishes events to a broker, and buffers them while it is away."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from nano import Plugin
from nano.arguments import check_integer
from nano.errors import InputError, NanoError, RemoteError
from nano_plugins.nodes.mqtt.broker import Broker, check_topic
from nano_plugins.nodes.mqtt.link import AT_LEAST_ONCE, Link
from nano_plugins.nodes.sinks import as_event, to_json

_FLUSH_SECONDS = 2
_MOST_SENDS = 5


@dataclass(eq=False)
class _Event:
    payload: bytes
    sends: int = 0


class _Publisher(Link):
    """Sends one event at a time, and keeps it until the broker has confirmed it."""

    def __init__(self, node: "MqttOutput") -> None:
        super().__init__(node.broker, node)
        self._node = node
        self._changed = threading.Condition()
        self._waiting: deque[_Event] = deque()
        self._sent: tuple[int, _Event] | None = None
        """The event that awaits its confirmation, after its message id."""
        self._overflowing = False

    def put(self, payload: bytes) -> None:
        with self._changed:
            while len(self._waiting) >= self._node.buffer and self.connected and not self._node.stopping.is_set():
                self._changed.wait(0.1)  # A broker that is only slow loses nothing.
            full = len(self._waiting) >= self._node.buffer
            if full:
                self._waiting.popleft()
                self._node.report_drop("the buffer is full")
            self._waiting.append(_Event(payload))
        if full and not self._overflowing:
            self.report(NanoError(f"{self._node.buffer} events wait for {self.broker.name}. The oldest are now lost."))
        self._overflowing = full

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _FLUSH_SECONDS)
        super().close()
        for _ in range(len(self._waiting)):
            self._node.report_drop("stopped")
        if self._waiting:
            self.report(NanoError(f"Events that were not delivered to {self.broker.name}: {len(self._waiting)}."))

    def prepare(self, client: Any) -> None:
        self._sent = None
        client.on_publish = self._on_confirmed
        if self._node.status_topic:
            client.will_set(self._node.status_topic, "offline", AT_LEAST_ONCE, retain=True)

    def greet(self, client: Any) -> None:
        self.working()
        if self._node.status_topic:
            client.publish(self._node.status_topic, "online", AT_LEAST_ONCE, retain=True)

    def work(self, client: Any) -> None:
        with self._changed:
            if self._sent or not self._waiting:
                return
            event = self._waiting[0]
        if event.sends == _MOST_SENDS:  # To go on trying would keep all later events out for ever.
            self._forget(event)
            self._node.report_drop("refused by the broker")
            size = len(event.payload)
            self.report(RemoteError(f"{self.broker.name} hangs up on an event of {size} bytes, so it is dropped."))
            return
        event.sends += 1
        published = client.publish(self._node.topic, event.payload, AT_LEAST_ONCE, self._node.retain)
        self._sent = (published.mid, event)

    def _forget(self, event: _Event) -> None:
        with self._changed:
            if self._waiting and self._waiting[0] is event:
                self._waiting.popleft()
            self._changed.notify_all()

    def _on_confirmed(self, client: Any, userdata: None, number: int, reason: Any, properties: Any) -> None:
        event = self._sent[1] if self._sent and self._sent[0] == number else None
        if reason.is_failure:
            topic = self._node.topic if event else self._node.status_topic
            self.report(RemoteError(f"{self.broker.name} refused a message to {topic}: {reason}."))
        if event:
            if reason.is_failure:
                self._node.report_drop("refused by the broker")
            self._sent = None
            self._forget(event)


class MqttOutput(Plugin):
    """Publishes each event as JSON, in order and at least once."""

    def __init__(
        self,
        broker: str,
        topic: str,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | None = None,
        status_topic: str | None = None,
        retain: bool = False,
        buffer: int = 1000,
    ) -> None:
        super().__init__(outputs=0)
        self.broker = Broker(broker, username, password, ca_file)
        self.topic = check_topic(topic)
        self.status_topic = None if status_topic is None else check_topic(status_topic)
        self.retain = retain
        self.buffer = check_integer("buffer", buffer, 1)

    def open(self) -> None:
        self._link = _Publisher(self)
        self._link.start()

    def close(self) -> None:
        self._link.close()

    def process(self, input: Any, **metadata: Any) -> None:
        try:
            self._link.put(to_json(as_event(input, metadata)))
        except (TypeError, ValueError) as cause:  # To raise would restart the node, which empties the buffer.
            self.report_drop("not JSON")
            self.report_problem(InputError(f"An event cannot be written as JSON: {cause}."))
