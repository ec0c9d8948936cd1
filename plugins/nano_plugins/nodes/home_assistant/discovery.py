"""The device and its entities, in the form of Home Assistant's MQTT discovery."""

import json
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from nano import __version__
from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus
from nano_plugins.nodes.home_assistant.identity import digest

EXPIRY_SECONDS = 90
"""How long a binary sensor's state counts. A broker that was down when the machine died sends no last will."""
_MOST_REMOVED = 500
_UNNAMED_CAMERA = "VideoSource"

Entities = dict[str, dict[str, Any]]
"""Each entity's configuration, by its key in the device."""


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = True


def key_of(name: str) -> str:
    """Returns a rule's or a camera's name in the characters that an id may have. No two names give the same."""
    return "_".join([*re.findall("[a-z0-9]+", name.lower()), digest(name)[:8]])


class Device(NamedTuple):
    """A device in Home Assistant, and its topics."""

    id: str
    name: str
    discovery_prefix: str

    @property
    def config_topic(self) -> str:
        return f"{self.discovery_prefix}/device/nano_{self.id}/config"

    @property
    def root(self) -> str:
        return f"nano/{self.id}"

    @property
    def status_topic(self) -> str:
        return f"{self.root}/status"

    def rule_topic(self, rule: str, leaf: str) -> str:
        return f"{self.root}/rule/{key_of(rule)}/{leaf}"

    def camera_topic(self, camera: str) -> str:
        return f"{self.root}/camera/{key_of(camera)}"

    def config(self, entities: Entities) -> Message:
        config = {
            "device": {"identifiers": [f"nano_{self.id}"], "name": self.name, "model": "nano-edge"},
            "origin": {"name": "nano-edge", "sw_version": __version__},
            "qos": 1,
            "availability_mode": "all",
            "components": entities,
        }
        return Message(self.config_topic, json.dumps(config).encode())


def _rule_entities(device: Device, status: RuleStatus) -> Entities:
    """Returns a rule's entities. Those that tell of the past stay available while a camera is lost."""
    rule = status.rule

    def topic(leaf: str) -> str:
        return device.rule_topic(rule.name, leaf)

    def entity(platform: str, title: str, **options: Any) -> dict[str, Any]:
        return {"platform": platform, "name": f"{rule.name} {title}".rstrip(), **options}

    def daily_count(leaf: str, title: str) -> dict[str, Any]:
        return entity(
            "sensor",
            title,
            state_topic=topic(leaf),
            value_template="{{ value_json.count }}",
            last_reset_value_template="{{ value_json.since }}",
            state_class="total",
            icon="mdi:counter",
        )

    while_watched = [{"topic": device.status_topic}, {"topic": topic("watched")}]
    entities = {
        "state": entity(
            "binary_sensor",
            "",
            state_topic=topic("state"),
            device_class="occupancy",
            expire_after=EXPIRY_SECONDS,
            availability=while_watched,
        ),
        "picture": entity("image", "picture", image_topic=topic("picture"), content_type="image/jpeg"),
        "description": entity(
            "sensor",
            "description",
            state_topic=topic("description"),
            value_template="{{ value_json.text }}",
            icon="mdi:text",
        ),
        "event": entity(
            "event", "event", state_topic=topic("event"), event_types=["crossing"] if rule.line else ["start", "end"]
        ),
        "armed": entity("switch", "armed", state_topic=topic("armed"), command_topic=topic("arm"), icon="mdi:shield"),
    }
    if rule.line:
        entities |= {way: daily_count(way, f"{way} today") for way in rule.line.directions}
    else:
        entities["today"] = daily_count("today", "today")
    if rule.detect:
        entities["objects"] = entity(
            "sensor", "objects", state_topic=topic("objects"), state_class="measurement", availability=while_watched
        )
    return {f"rule_{key_of(rule.name)}_{leaf}": each for leaf, each in entities.items()}


def cameras_by_name(rules: list[RuleStatus]) -> dict[str, list[CameraStatus]]:
    """Returns each camera's state under every rule. It goes by its node's name, if it has a name of its own."""
    cameras = [camera for status in rules for camera in status.cameras]
    sources_of_node = Counter(node for node, _ in {(camera.node, camera.source) for camera in cameras})
    named = defaultdict(list)
    for camera in cameras:
        is_shared = sources_of_node[camera.node] > 1
        named[camera.source if is_shared or camera.node == _UNNAMED_CAMERA else camera.node].append(camera)
    return named


def entities_of(device: Device, rules: list[RuleStatus]) -> Entities:
    """Returns the entities of the rules and of their cameras."""
    entities: Entities = {}
    for status in rules:
        entities |= _rule_entities(device, status)
    for camera in cameras_by_name(rules):
        entities[f"camera_{key_of(camera)}"] = {
            "platform": "binary_sensor",
            "name": f"{camera} camera",
            "state_topic": device.camera_topic(camera),
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "expire_after": EXPIRY_SECONDS,
        }
    return {
        key: {"unique_id": f"nano_{device.id}_{key}", "availability": [{"topic": device.status_topic}], **entity}
        for key, entity in entities.items()
    }


def _retained_topics(entities: Entities) -> set[str]:
    topics = set()
    for entity in entities.values():
        topics |= {entity[key] for key in ("state_topic", "image_topic") if key in entity}
        topics |= {each["topic"] for each in entity.get("availability", ())}
    return topics


class Announcer:
    """Keeps Home Assistant's list of a device's entities up to date.

    Home Assistant removes only an entity that it has discovered since it started. So unless it is known to be
    listening, a removed entity is remembered, to be announced and removed once more when it starts.
    """

    def __init__(self, device: Device, known: Entities) -> None:
        self.known = known
        """The entities that Home Assistant may have, including removed ones."""
        self._device = device
        self._announced: Entities | None = None

    def start_over(self) -> None:
        self._announced = None

    def messages(self, entities: Entities) -> list[Message]:
        """Returns the messages that make these the device's entities, or none if they are already."""
        if entities == self._announced:
            return []
        self._announced = entities
        removed = dict([each for each in self.known.items() if each[0] not in entities][-_MOST_REMOVED:])
        self.known = removed | entities
        if not removed:
            return [self._device.config(entities)]
        removals = {key: {"platform": entity["platform"]} for key, entity in removed.items()}
        unused = _retained_topics(removed) - _retained_topics(entities) - {self._device.status_topic}
        configs = [self._device.config(each) for each in (self.known, removals | entities, entities)]
        return configs + [Message(topic, b"") for topic in sorted(unused)]

    def forget_removed(self) -> None:
        """Notes that Home Assistant has heard the latest messages."""
        if self._announced is not None:
            self.known = self._announced
