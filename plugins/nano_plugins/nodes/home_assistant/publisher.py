"""The connection that keeps a broker's topics equal to the state of the rules, and takes the switches' commands."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from nano import Plugin
from nano_plugins.nodes.alerts.status import RuleStatus
from nano_plugins.nodes.home_assistant.discovery import EXPIRY_SECONDS, Announcer, Device, Message, entities_of
from nano_plugins.nodes.home_assistant.states import States
from nano_plugins.nodes.mqtt.broker import Broker
from nano_plugins.nodes.mqtt.link import AT_LEAST_ONCE, SendingLink
from nano_plugins.nodes.outbox import Parcel
from nano_plugins.nodes.sinks import to_json

POLL_SECONDS = 0.25
HEARTBEAT_SECONDS = EXPIRY_SECONDS / 3
DISCOVERY_SECONDS = 2.0
"""How long events wait after an announcement. They are not retained, so Home Assistant must subscribe first."""
RECONNECT_SECONDS = 15.0
"""How long they wait for Home Assistant after a lost connection. If it lost its own too, it tries every 10 s."""
_RESTART_SECONDS = 300.0
"""How long they wait after it has said that it is offline."""
_MOST_EVENTS = 100
_PACKET_OVERHEAD = 16
_ONLINE = b"online"
_OFFLINE = b"offline"


class Publisher(SendingLink):
    """Works in rounds: it finds the topics that are out of date, and sends them one confirmed message at a time.

    So nothing piles up while the broker is away, except a bounded queue of events.
    """

    def __init__(
        self,
        broker: Broker,
        node: Plugin,
        device: Device,
        announcer: Announcer,
        states: States,
        rules: Callable[[], list[RuleStatus] | None],
        commands: dict[str, bool],
    ) -> None:
        """`rules` gives None while they are not running. `commands` is where it leaves what each switch was set to."""
        super().__init__(broker, node, _MOST_EVENTS)
        self._device = device
        self._announcer = announcer
        self._states = states
        self._rules = rules
        self._commands = commands
        self._birth_topic = f"{device.discovery_prefix}/status"
        self._rules_by_command: dict[str, str] = {}
        self._published: dict[str, bytes] = {}
        self._refused: set[str] = set()
        self._round: deque[Message] = deque()
        self._event: Parcel | None = None
        """The event that is the round's last message."""
        self._unconfirmed: int | None = None
        """The id of the round's first message, once it is sent."""
        self._has_connected = False
        self._is_heard = False
        """Whether Home Assistant has said on this connection that it is online."""
        self._next_round = 0.0
        self._next_heartbeat = 0.0
        self._events_from = 0.0

    def close(self) -> None:
        self._events_from = 0.0
        super().close()

    def prepare(self, client: Any) -> None:
        client.on_publish = self._on_confirmed
        client.on_subscribe = self._on_subscribed
        client.on_message = self._on_message
        client.will_set(self._device.status_topic, _OFFLINE, AT_LEAST_ONCE, retain=True)

    def greet(self, client: Any) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        # A retained command is an old one, which would undo what has been done since.
        new_only = SubscribeOptions(AT_LEAST_ONCE, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        device = self._device
        topics = (f"{device.root}/rule/+/arm", self._birth_topic, device.status_topic, device.config_topic)
        client.subscribe([(topic, new_only) for topic in topics])
        self._round.clear()
        self._refused.clear()
        self._event = None
        self._unconfirmed = None
        self._is_heard = False
        self._start_over()
        if self._has_connected or self.outage.problem:
            self._events_from = time.monotonic() + RECONNECT_SECONDS
        self._has_connected = True

    def _start_over(self) -> None:
        self._announcer.start_over()
        self._published.clear()
        self._next_round = 0.0

    def _on_subscribed(self, client: Any, userdata: None, number: int, reasons: list[Any], properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self.report(f"{self.broker.name} refused a subscription, so switches and restarts may go unnoticed.")

    def _on_message(self, client: Any, userdata: None, message: Any) -> None:
        topic, payload = message.topic, message.payload
        if topic == self._birth_topic and payload == _ONLINE:
            self._is_heard = True
            self._events_from = 0.0
            self._start_over()
        elif topic == self._birth_topic and payload == _OFFLINE:
            self._is_heard = False
            self._events_from = time.monotonic() + _RESTART_SECONDS
        elif topic == self._device.status_topic and payload == _OFFLINE:  # It is the will of an earlier connection.
            self._published.pop(topic, None)
        elif topic == self._device.config_topic and payload:
            self.report(f"Another program is the Home Assistant device {self._device.name!r} too. Give each a name.")
        elif topic in self._rules_by_command and payload in (b"ON", b"OFF"):
            self._commands[self._rules_by_command[topic]] = payload == b"ON"

    def work(self, client: Any) -> None:
        if self._unconfirmed is not None:
            return
        if not self._round:
            self._plan_round(time.monotonic())
        if not self._round:
            return
        topic, payload, retain = self._round[0]
        if len(topic.encode()) + len(payload) + _PACKET_OVERHEAD > self.largest_packet:
            self._finish_message(f"it takes at most {self.largest_packet:,} bytes")
            return
        self.expect_answer()
        self._unconfirmed = client.publish(topic, payload, AT_LEAST_ONCE, retain).mid

    def _plan_round(self, now: float) -> None:
        """Lines up the announcement, the states and one event, so that an event finds its picture in place."""
        has_event = len(self.outbox) > 0
        if now < self._next_round and not (has_event and now >= self._events_from):
            return
        self._next_round = now + POLL_SECONDS
        rules = self._rules()
        if rules is not None:
            self._plan_announcement(rules, now)
            states = self._states.of(rules) | {self._device.status_topic: _ONLINE}
        else:  # The last events go first, since an entity that is unavailable would not show them.
            states = {self._device.status_topic: _ONLINE if has_event else _OFFLINE}
        is_heartbeat = now >= self._next_heartbeat
        if is_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_SECONDS
        for topic, payload in states.items():
            is_repeated = is_heartbeat and (payload in (b"ON", b"OFF") or topic in self._refused)
            if is_repeated or payload != self._published.get(topic, b""):
                self._round.append(Message(topic, payload))
        self._published = states
        self._event = self.outbox.take() if has_event and now >= self._events_from else None
        if self._event:
            topic, event, queued = self._event.payload
            self._round.append(Message(topic, to_json(event | {"delay": round(now - queued, 1)}), retain=False))

    def _plan_announcement(self, rules: list[RuleStatus], now: float) -> None:
        self._rules_by_command = {self._device.rule_topic(each.rule.name, "arm"): each.rule.name for each in rules}
        if messages := self._announcer.messages(entities_of(self._device, rules)):
            self._round += messages
            self._events_from = max(self._events_from, now + DISCOVERY_SECONDS)
        elif self._is_heard:
            self._announcer.forget_removed()

    def _on_confirmed(self, client: Any, userdata: None, number: int, reason: Any, properties: Any) -> None:
        if number == self._unconfirmed:
            self._unconfirmed = None
            self._finish_message(str(reason) if reason.is_failure else None)

    def _finish_message(self, refusal: str | None) -> None:
        """Takes the first message off the round. A refusal shows as a problem until its topic has taken another."""
        topic = self._round.popleft().topic
        self.working()
        if refusal and not self._refused:
            self.outbox.stalled(f"{self.broker.name} refused a message to {topic}: {refusal}.")
        if refusal:
            self._refused.add(topic)
        else:
            self._refused.discard(topic)
        if not self._refused:
            self.outbox.working()
        if self._event and not self._round and refusal:
            self.outbox.lose(self._event, "refused by the broker")
        elif self._event and not self._round:
            self.outbox.delivered(self._event)
