"""A node that makes the rules of the Alerts nodes before it a device in Home Assistant."""

from typing import Any

from nano import Plugin
from nano.arguments import is_valid_unicode
from nano.errors import InputError
from nano_plugins.nodes.alerts.node import Alerts
from nano_plugins.nodes.alerts.rules import MOST_RULES
from nano_plugins.nodes.home_assistant.discovery import Device
from nano_plugins.nodes.home_assistant.history import MOST_PICTURE_BYTES
from nano_plugins.nodes.home_assistant.identity import device_id
from nano_plugins.nodes.home_assistant.session import Session
from nano_plugins.nodes.mqtt.broker import Broker, check_topic, split_login
from nano_plugins.nodes.sinks import PICTURE_SIDE, picture_of

_LONGEST_NAME = 100
_INCIDENT_EVENTS = ("start", "end", "crossing")
_CAMERA_EVENTS = ("camera_lost", "camera_back")


class HomeAssistant(Plugin):
    """Announces each rule's sensor, picture, sentence, counts and switch by MQTT discovery, and keeps them current.

    `broker` may hold the login, for the sake of a command line. `name` is the device's. Programs on one
    machine need different ones.
    """

    def __init__(
        self,
        broker: str,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | None = None,
        name: str = "nano",
        discovery_prefix: str = "homeassistant",
    ) -> None:
        super().__init__(outputs=0)
        url, url_username, url_password = split_login(broker)
        if (url_username and username) or (url_password and password):
            raise InputError("Give the broker's login in its URL or as username and password, but not in both.")
        self.broker = Broker(url, url_username or username, url_password or password, ca_file)
        if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME or not is_valid_unicode(name):
            raise InputError(f"name must be some text of at most {_LONGEST_NAME} characters.")
        self.device_name = name.strip()
        self.discovery_prefix = check_topic(discovery_prefix.rstrip("/"))
        self.claim_memory(MOST_RULES * MOST_PICTURE_BYTES)

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        if not self.find_upstream(Alerts):
            raise InputError(f"{self.name} shows the rules of an Alerts node, so it needs an edge from one.")

    def largest_frame_side(self) -> int:
        return PICTURE_SIDE

    def open(self) -> None:
        device = Device(device_id(self.device_name), self.device_name, self.discovery_prefix)
        self._session = Session(self, self.broker, device)

    def close(self) -> None:
        self._session.close()

    def process(self, input: Any, **metadata: Any) -> None:
        kind = input.get("event") if isinstance(input, dict) else None
        if kind in _INCIDENT_EVENTS and all(isinstance(input.get(key), str) for key in ("rule", "incident")):
            self._session.add(input, picture_of(self, metadata), metadata.get("live") is True)
        elif kind in _CAMERA_EVENTS:
            self._session.note_camera(str(input.get("source")), is_lost=kind == "camera_lost")
        else:
            self.report_drop("not an alert")
            self.report_problem(InputError(f"{self.name} takes only the events of an Alerts node."))
