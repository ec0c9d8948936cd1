"""A node that publishes events to a broker, and buffers them while it is away."""

from typing import Any

from nano import Plugin
from nano.arguments import check_integer
from nano.errors import RemoteError
from nano_plugins.nodes.mqtt.broker import Broker, check_topic
from nano_plugins.nodes.mqtt.link import AT_LEAST_ONCE, SendingLink
from nano_plugins.nodes.outbox import Parcel
from nano_plugins.nodes.sinks import queue_as_json

_MOST_SENDS = 5
_REFUSED = "refused by the broker"


class _Publisher(SendingLink):
    """Sends one event at a time, and keeps it until the broker has confirmed it."""

    def __init__(self, node: "MqttOutput") -> None:
        super().__init__(node.broker, node, node.buffer)
        self._node = node
        self._sent: tuple[int, Parcel] | None = None
        """The event that awaits its confirmation, after its message id."""

    def prepare(self, client: Any) -> None:
        client.on_publish = self._on_confirmed
        if self._node.status_topic:
            client.will_set(self._node.status_topic, "offline", AT_LEAST_ONCE, retain=True)

    def greet(self, client: Any) -> None:
        if not self._sent:  # A broker that left an event unconfirmed is back only once it confirms one.
            self.working()
        self._sent = None
        if self._node.status_topic:
            client.publish(self._node.status_topic, "online", AT_LEAST_ONCE, retain=True)

    def work(self, client: Any) -> None:
        if self._sent:
            return
        event = self.outbox.take()
        if not event:
            self.working()
        elif event.attempts == _MOST_SENDS:  # To go on trying would keep all later events out for ever.
            problem = f"hangs up on an event of {event.size} bytes, or does not confirm it, so it is dropped"
            self.report(RemoteError(f"{self.broker.name} {problem}."))
            self.outbox.lose(event, _REFUSED)
        else:
            event.attempts += 1
            self.expect_answer()
            published = client.publish(self._node.topic, event.payload, AT_LEAST_ONCE, self._node.retain)
            self._sent = (published.mid, event)

    def _on_confirmed(self, client: Any, userdata: None, number: int, reason: Any, properties: Any) -> None:
        event = self._sent[1] if self._sent and self._sent[0] == number else None
        if event:
            self._sent = None
            self.working()
        if reason.is_failure:
            topic = self._node.topic if event else self._node.status_topic
            self.report(RemoteError(f"{self.broker.name} refused a message to {topic}: {reason}."))
        if event and reason.is_failure:
            self.outbox.lose(event, _REFUSED)
        elif event:
            self.outbox.delivered(event)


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

    def largest_frame_side(self) -> int:
        return 0

    def open(self) -> None:
        self._link = _Publisher(self)
        self._link.start()

    def close(self) -> None:
        self._link.close()

    def process(self, input: Any, **metadata: Any) -> None:
        queue_as_json(self, self._link.outbox, input, metadata)
