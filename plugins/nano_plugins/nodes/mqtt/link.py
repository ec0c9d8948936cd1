"""A connection that keeps coming back. All of paho runs on its thread, so no node ever waits for the network."""

import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from nano.backoff import LONGEST_PAUSE, Backoff
from nano.errors import RemoteError
from nano.graph.runner import Runner
from nano_plugins.nodes.mqtt.broker import Broker
from nano_vision.outage import Outage

KEEPALIVE_SECONDS = 10
AT_LEAST_ONCE = 1
_POLL_SECONDS, _CLOSE_SECONDS = 0.05, 0.5


class Link:
    """Each connection has a new client, so that paho keeps no queue of its own. Subclasses override the hooks."""

    def __init__(self, broker: Broker, runner: Runner) -> None:
        self.broker, self.report, self._runner = broker, runner.report, runner
        self.outage = Outage(broker.name, partial(setattr, runner, "problem"), "use")
        self.connected = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name=broker.name, daemon=True)

    def prepare(self, client: Any) -> None:
        """Before connecting."""

    def greet(self, client: Any) -> None:
        """Once the broker has accepted the connection. Call `working` when all is well."""

    def work(self, client: Any) -> None:
        """Again and again while connected."""

    def working(self) -> None:
        self.outage.end()
        self._runner.problem = None

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)

    def _on_connect(self, client: Any, userdata: None, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            advice = "It must speak MQTT 5" if "protocol" in str(reason).lower() else "Check username and password"
            raise RemoteError(f"it refused the connection ({reason}). {advice}")
        self.connected = True
        self.greet(client)

    def _converse(self, client: Any) -> None:
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.reasoncodes import ReasonCode

        client.on_connect = self._on_connect
        self.prepare(client)
        client.connect(self.broker.host, self.broker.port, KEEPALIVE_SECONDS)
        while not self._closing.is_set():
            if client.loop(_POLL_SECONDS) or client.socket() is None:
                raise RemoteError(
                    "the connection was lost" if self.connected else "it did not answer. Check the port, and mqtts://"
                )
            if self.connected:
                self.work(client)
        client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def _keep_up(self) -> None:
        backoff = Backoff()
        while not self._closing.is_set():
            client, began = self.broker.client(), time.monotonic()
            try:
                self._converse(client)
            except Exception as error:  # of any kind, from paho's reading of what a stranger sends
                self.outage.begin(getattr(error, "strerror", None) or str(error) or type(error).__name__)
            finally:
                self.connected = False
                with suppress(OSError, AttributeError):
                    client.socket().close()
            if time.monotonic() - began > LONGEST_PAUSE:  # and not for a broker that accepts us only to hang up
                backoff.reset()
            self._closing.wait(backoff.next_pause())
