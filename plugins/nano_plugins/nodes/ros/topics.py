"""Nodes that read and write topics."""

import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

from nano import Plugin
from nano.errors import InputError
from nano_plugins.nodes.event_fields import TEXT_FIELDS, Fields
from nano_plugins.nodes.events import field_at
from nano_plugins.nodes.outbox import Outbox, Parcel
from nano_plugins.nodes.ros.messages import MessageForm
from nano_plugins.nodes.sinks import as_event, to_json
from nano_vision.frame import Frame, Header
from nano_vision.ros.node import message_type, open_node, subscribe, topic_name

_TEXT = "std_msgs/String"
_DEPTH = 64
_FLUSH_SECONDS = 1
_CONFIRM_SECONDS = 10
"""How long subscribers may leave an event unconfirmed. Fast DDS asks them for a confirmation every 3 s."""


class RosPrompt(Plugin, produces=str):
    """Puts out the text of each std_msgs/String on a topic."""

    def __init__(self, topic: str) -> None:
        super().__init__(inputs=0)
        self.topic = topic_name(topic)
        self._kind = message_type(_TEXT)

    def event_fields(self, output: str) -> Fields:
        return TEXT_FIELDS

    def run(self) -> None:
        with open_node() as node, subscribe(node, self._kind, self.topic, _DEPTH) as subscription:
            while not self.stopping.is_set():
                message = subscription.take()
                if message is not None and message.data.strip():
                    self.output(message.data, source=self.topic)


class RosOutput(Plugin):
    """Publishes each event: as JSON in a std_msgs/String, or as a `message` whose `fields` are taken from it."""

    def __init__(self, topic: str, message: str = _TEXT, fields: dict[str, str] | None = None) -> None:
        super().__init__(outputs=0)
        self.topic = topic_name(topic)
        self._fields = fields
        if not fields and message_type(message) is not message_type(_TEXT):
            raise InputError(f"Say what goes into a {message} with fields, such as {{data: probabilities.yes}}.")
        self._form = MessageForm(message, fields or ["data"])
        self._stack = ExitStack()

    def largest_frame_side(self) -> int:
        return 0

    def open(self) -> None:
        self._publisher = self._stack.enter_context(open_node()).create_publisher(self._form.kind, self.topic, _DEPTH)
        self._unconfirmed_since: float | None = None
        self._outbox = Outbox(self, self.topic)
        self._sender = self._outbox.start(self._publish, when_idle=self._check_subscribers)

    def close(self) -> None:
        self._outbox.close()
        self._sender.join()  # It must be done with the publisher before that is destroyed.
        with self._stack:
            self._is_all_confirmed(_FLUSH_SECONDS)

    def _is_all_confirmed(self, seconds: float = 0) -> bool:
        from rclpy.duration import Duration

        with suppress(NotImplementedError):  # Some middlewares cannot tell.
            return bool(self._publisher.wait_for_all_acked(Duration(seconds=seconds)))
        return True

    def _check_subscribers(self) -> None:
        """Reports a subscriber that has stalled. Events still go out, since others may be waiting for them."""
        if self._unconfirmed_since is None:
            return
        if self._is_all_confirmed():
            self._unconfirmed_since = None
            self._outbox.working()
        elif time.monotonic() - self._unconfirmed_since > _CONFIRM_SECONDS:
            self._outbox.stalled(f"A subscriber of {self.topic} has stalled. ROS keeps {_DEPTH} events for it.")

    def _publish(self, parcel: Parcel) -> None:
        self._check_subscribers()
        problem = f"ROS has not taken an event for {self.topic} within {_CONFIRM_SECONDS:g} s."
        alarm = threading.Timer(_CONFIRM_SECONDS, self._outbox.stalled, [problem, True])
        alarm.daemon = True
        alarm.start()
        try:
            self._publisher.publish(parcel.payload)
        finally:
            alarm.cancel()
        self._unconfirmed_since = self._unconfirmed_since or time.monotonic()
        self._outbox.delivered(parcel)

    def process(self, input: Any, frame: Frame | None = None, **metadata: Any) -> None:
        event = as_event(input, metadata | {"frame": frame})
        values = {target: field_at(event, path) for target, path in (self._fields or {}).items()}
        header = (frame and frame.header) or Header.at(metadata["timestamp"])
        values = values or {"data": to_json(event).decode()}
        try:
            message = self._form.fill(values, header)
        except InputError as error:  # A restart would lose the next events too, while subscribers look for us again.
            self.report_drop("does not fit the message")
            self.report_problem(error)
        else:
            size = sum(len(str(value)) for value in values.values())
            self._outbox.put(Parcel(message, size, metadata.get("live") is True))
