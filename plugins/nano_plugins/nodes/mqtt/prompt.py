"""A node that takes prompts from a broker."""

import queue
from contextlib import closing, suppress
from typing import Any

from nano import Plugin
from nano.errors import Busy, InputError, RemoteError
from nano_plugins.nodes.event_fields import TEXT_FIELDS, Fields
from nano_plugins.nodes.mqtt.broker import Broker, check_topic
from nano_plugins.nodes.mqtt.link import AT_LEAST_ONCE, Link

_MOST_WAITING = 64
_MOST_BYTES = 100_000
_POLL_SECONDS = 0.1


class _Subscriber(Link):
    """Subscribes to the node's topic, and queues each prompt with the topic that it came on."""

    def __init__(self, node: "MqttPrompt") -> None:
        super().__init__(node.broker, node)
        self._count_drop = node.report_drop
        self._topic = node.topic
        self.prompts: queue.Queue[tuple[str, str]] = queue.Queue(_MOST_WAITING)

    def prepare(self, client: Any) -> None:
        client.on_subscribe = self._on_subscribed
        client.on_message = self._on_message

    def greet(self, client: Any) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        # A retained prompt would be answered, and its tools run, again after every reconnection.
        new_only = SubscribeOptions(AT_LEAST_ONCE, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        client.subscribe(self._topic, options=new_only)

    def _on_subscribed(self, client: Any, userdata: None, number: int, reasons: list[Any], properties: Any) -> None:
        if reasons[0].is_failure:
            raise RemoteError(f"it refused the subscription to {self._topic} ({reasons[0]})")
        self.working()

    def _on_message(self, client: Any, userdata: None, message: Any) -> None:
        dropped = f"A prompt on {self._topic} was dropped"
        if len(message.payload) > _MOST_BYTES:
            self._count_drop("too long")
            self.report(InputError(f"{dropped}: it is over {_MOST_BYTES:,} bytes."))
            return
        try:
            text = message.payload.decode("utf-8-sig").strip()
            if text:
                self.prompts.put_nowait((message.topic, text))
        except UnicodeDecodeError:
            self._count_drop("not UTF-8")
            self.report(InputError(f"{dropped}: it is not UTF-8 text."))
        except queue.Full:
            self._count_drop("too many waiting")
            self.report(Busy(f"{dropped}: {_MOST_WAITING} are waiting already."))


class MqttPrompt(Plugin, produces=str):
    """Puts out the text of each new message on a topic."""

    def __init__(
        self,
        broker: str,
        topic: str,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        super().__init__(inputs=0)
        self.broker = Broker(broker, username, password, ca_file)
        self.topic = check_topic(topic, wildcards=True)

    def event_fields(self, output: str) -> Fields:
        return TEXT_FIELDS

    def run(self) -> None:
        with closing(_Subscriber(self)) as link:
            link.start()
            while not self.stopping.is_set():
                with suppress(queue.Empty):
                    topic, text = link.prompts.get(timeout=_POLL_SECONDS)
                    self.output(text, source=topic)
