"""A connection to a broker that reconnects for ever. paho runs on its thread, so no node waits for the network."""

import math
import threading
import time
from contextlib import suppress
from typing import Any

from nano import Plugin
from nano.backoff import LONGEST_PAUSE, Backoff
from nano.deadline import Deadline
from nano.errors import RemoteError
from nano_plugins.nodes.mqtt.broker import Broker
from nano_plugins.nodes.outbox import Outbox
from nano_vision.outage import Outage

KEEPALIVE_SECONDS = 10
ANSWER_SECONDS = 10
"""The deadline for a connection, from the look-up of the host to the broker's answer, and for each confirmation."""
AT_LEAST_ONCE = 1
_POLL_SECONDS = 0.05
_CLOSE_SECONDS = 0.5


def _refuse_socket(*arguments: Any) -> None:
    """Ends a connection that was made too late, before it sends a last will that would undo a newer one's status."""
    raise TimeoutError


class Link:
    """Keeps a node connected to its broker. Subclasses override `prepare`, `greet` and `work`.

    Each connection has a new client, so that paho keeps no queue of its own.
    """

    def __init__(self, broker: Broker, node: Plugin) -> None:
        self.broker = broker
        self.report = node.report_problem
        self.outage = Outage(broker.name, self.on_outage, "use")
        self._clear_problem = node.clear_problem
        self.connected = False
        self.largest_packet = math.inf
        """The most bytes that the broker takes in one packet. It hangs up on more."""
        self._deadline = Deadline()
        self._answer_due = math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._reconnect_for_ever, name=broker.name, daemon=True)

    def prepare(self, client: Any) -> None:
        """Sets up a client before it connects."""

    def greet(self, client: Any) -> None:
        """Runs once the broker has accepted the connection. It calls `working` when all is well."""

    def work(self, client: Any) -> None:
        """Runs again and again while connected."""

    def working(self) -> None:
        """Notes that the broker has given the answer that was due."""
        self._answer_due = math.inf
        self.outage.end()

    def expect_answer(self) -> None:
        """Has the connection given up unless `working` is called in time. A broker that only trickles is not alive."""
        self._answer_due = time.monotonic() + ANSWER_SECONDS

    def on_outage(self, problem: str | None) -> None:
        if problem:
            self.report(problem, lasting=True)
        else:
            self._clear_problem()

    def start(self) -> None:
        self._clear_problem()  # A node that restarts may still show the outage of its last link.
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)

    def _on_connect(self, client: Any, userdata: None, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            advice = "It must speak MQTT 5" if "protocol" in str(reason).lower() else "Check username and password"
            raise RemoteError(f"it refused the connection ({reason}). {advice}")
        self.connected = True
        self.largest_packet = getattr(properties, "MaximumPacketSize", math.inf)
        self.greet(client)

    def _run_connection(self, client: Any) -> None:
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.reasoncodes import ReasonCode

        client.on_connect = self._on_connect
        self.prepare(client)
        self.expect_answer()
        self._deadline.run(
            lambda: client.connect(self.broker.host, self.broker.port, KEEPALIVE_SECONDS),
            ANSWER_SECONDS,
            cancel=lambda: setattr(client, "on_socket_open", _refuse_socket),
        )
        while not self._closing.is_set():
            if time.monotonic() > self._answer_due:
                raise RemoteError(f"it did not answer within {ANSWER_SECONDS:g} s")
            if client.loop(_POLL_SECONDS) or client.socket() is None:
                raise RemoteError(
                    "the connection was lost" if self.connected else "it did not answer. Check the port, and mqtts://"
                )
            if self.connected:
                self.work(client)
        client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def _reconnect_for_ever(self) -> None:
        backoff = Backoff()
        while not self._closing.is_set():
            client = self.broker.client()
            began = time.monotonic()
            try:
                self._run_connection(client)
            except Exception as error:  # paho may raise anything when it reads what a stranger sends.
                self.outage.begin(getattr(error, "strerror", None) or str(error) or type(error).__name__)
            finally:
                self.connected = False
                with suppress(OSError, AttributeError):
                    client.socket().close()
            if time.monotonic() - began > LONGEST_PAUSE:  # A broker that accepts us only to hang up earns no reset.
                backoff.reset()
            self._closing.wait(backoff.next_pause())


class SendingLink(Link):
    """A link with a queue of events, which wait while the broker is away."""

    def __init__(self, broker: Broker, node: Plugin, most_events: int) -> None:
        super().__init__(broker, node)
        self.outbox = Outbox(node, broker.name, most_events)

    def close(self) -> None:
        self.outbox.close()
        super().close()

    def on_outage(self, problem: str | None) -> None:
        if problem:
            self.outbox.put_back()
            self.outbox.stalled(problem, is_away=True)
        else:
            self.outbox.working()
