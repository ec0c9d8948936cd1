"""The HomeAssistant node behind a real Alerts node, as a client of Mosquitto sees it.

scripts/home-assistant-check has a real Home Assistant in that client's place.
"""

import io
import json
import re
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nano import NanoError
from nano.device import board
from nano.graph import Graph
from nano.graph.file import GraphFile
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.nodes import outbox
from nano_plugins.nodes.alerts import feed
from nano_plugins.nodes.alerts.node import Alerts
from nano_plugins.nodes.alerts.rules import parse_rule
from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus
from nano_plugins.nodes.home_assistant import history, publisher, session
from nano_plugins.nodes.home_assistant.discovery import Device, entities_of, key_of
from nano_plugins.nodes.home_assistant.identity import device_id
from nano_plugins.nodes.home_assistant.node import HomeAssistant
from nano_plugins.nodes.home_assistant.states import Sensor, States
from nano_vision.frame import Frame
from tests.support.alerts import LEFT, QUESTION, SENTENCE, SeeingServer, is_red, scene
from tests.support.graphs import drops, until
from tests.support.home_assistant import Camera, open_broker
from tests.support.mosquitto import PASSWORD, USER

QUICK = {"question": QUESTION, "start_after": 0, "end_after": 0}
NOISE = Frame(np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8), "door", 0, 0.0)


class Hub:
    """Follows discovery as Home Assistant does: an entity stays until it is sent with only its platform."""

    def __init__(self, client):
        self.client, self.entities, self.messages = client, {}, []
        client.on_message = self._on_message
        client.subscribe([("homeassistant/device/+/config", 1), ("nano/#", 1)])

    def _on_message(self, client, userdata, message):
        if message.topic.endswith("/config"):
            self.config_topic = message.topic
            entities = self.entities | json.loads(message.payload)["components"]
            self.entities = {key: each for key, each in entities.items() if each.keys() != {"platform"}}
        self.messages.append((message.topic, message.payload))

    def names(self):
        return {each["name"] for each in self.entities.values()}

    def entity(self, name):
        until(lambda: name in self.names())
        return next(each for each in self.entities.values() if each["name"] == name)

    def payloads(self, topic):
        return [payload for each, payload in self.messages if each == topic]

    def changes(self, name):
        """Returns the states that an entity has shown, without repeats."""
        entity = self.entity(name)
        topic = entity.get("state_topic") or entity["image_topic"]
        field = re.search(r"value_json\.(\w+)", entity.get("value_template", ""))
        latest, shown = {}, []
        for each, payload in list(self.messages):
            latest[each] = payload
            state = latest.get(topic)
            if any(latest.get(each["topic"]) != b"online" for each in entity["availability"]):
                state = "unavailable"
            elif field and state:
                state = json.loads(state)[field[1]]
            if shown[-1:] != [state]:
                shown.append(state)
        return shown

    def expect(self, **states):
        for name, state in states.items():
            until(lambda name=name, state=state: self.changes(name.replace("_", " "))[-1:] == [state])

    def events(self, rule="visitor"):
        return list(map(json.loads, self.payloads(self.entity(f"{rule} event")["state_topic"])))


@pytest.fixture
def house(tmp_path, empty_home, monkeypatch):
    """Has a broker that is not started yet, and functions that start a Hub and nano."""
    for name in ("POLL_SECONDS", "DISCOVERY_SECONDS"):
        monkeypatch.setattr(publisher, name, 0.01)
    monkeypatch.setattr(session, "PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0.05)
    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.02)
    monkeypatch.setattr("nano.backoff.LONGEST_PAUSE", 0.05)
    with ExitStack() as brokers, ExitStack() as stack, SeeingServer() as server:

        def start_broker():
            brokers.enter_context(house.broker)

        def start_hub():
            return Hub(stack.enter_context(house.broker.listener(f"nano/hub{time.monotonic_ns()}")))

        def start_nano(rules=None, cameras=("door",)):
            alerts = Alerts(rules or {"visitor": QUICK}, **server.node_arguments, clips=False)
            url = house.broker.url.replace("//", f"//{USER}:{quote(PASSWORD, safe='')}@")
            nano = SimpleNamespace(graph=Graph(), alerts=alerts, home=HomeAssistant(url))
            for name in cameras:
                setattr(nano, name, Camera(name))
                nano.graph.connect(getattr(nano, name), alerts)
            nano.graph.connect(alerts, nano.home)
            stack.callback(nano.graph.stop)
            nano.graph.start()
            return nano

        house = SimpleNamespace(start_broker=start_broker, start_hub=start_hub, start_nano=start_nano)
        house.broker = open_broker(tmp_path, "persistence false")
        yield house
        stack.close()


def event(kind, incident, **keys):
    return {"event": kind, "incident": incident, "rule": "visitor", "source": "door", "time": 0.0, **keys}


def picture(hub):
    return np.asarray(Image.open(io.BytesIO(hub.changes("visitor picture")[-1])))


def test_a_visit_shows_and_outlasts_a_restart_that_removes_a_rule(house):
    house.start_broker()
    hub, nano = house.start_hub(), house.start_nano({"visitor": QUICK, "Гость 1": QUICK})
    hub.expect(visitor=b"OFF", visitor_today=0, visitor_armed=b"ON", door_camera=b"ON")
    assert re.fullmatch(r"homeassistant/device/[\w-]+/config", hub.config_topic, re.ASCII)
    nano.door.pixels = scene(LEFT)
    hub.expect(visitor=b"ON", visitor_today=1)
    assert (is_red(picture(hub)) == is_red(scene(LEFT))).mean() > 0.995
    nano.door.pixels = scene()
    hub.expect(visitor=b"OFF", visitor_description=SENTENCE)
    until(lambda: len(hub.events()) == 2)
    (stored,) = [each.id for each in nano.alerts.store.page() if each.rule == "visitor"]
    assert [(each["event_type"], each["incident"]) for each in hub.events()] == [("start", stored), ("end", stored)]
    assert hub.changes("visitor")[-4:] == ["unavailable", b"OFF", b"ON", b"OFF"]
    topics = [topic.rpartition("/")[2] for topic, _ in hub.messages if key_of("visitor") in topic]
    assert topics.index("picture") < topics.index("event")

    before, removed_picture = hub.entity("visitor"), hub.entity("Гость 1 picture")["image_topic"]
    nano.graph.stop()
    hub.expect(visitor="unavailable", visitor_armed="unavailable")
    hub.messages.clear()
    nano = house.start_nano()
    hub.expect(visitor=b"OFF", visitor_today=1, visitor_description=SENTENCE)
    assert is_red(picture(hub)).any() and hub.entity("visitor") == before and not hub.events()
    assert not any("Гость" in name for name in hub.names()) and hub.payloads(removed_picture) == [b""]

    nano.alerts.store.delete(stored)
    nano.alerts.tune({"visitor": QUICK, "Visitor": QUICK})
    hub.expect(visitor_today=0, visitor_picture=b"", visitor_description=None, Visitor=b"OFF")


def test_a_lost_camera_is_never_clear_and_the_switch_works_but_not_by_an_old_command(house, monkeypatch):
    house.start_broker()
    hub = house.start_hub()
    command = Device(device_id("nano"), "nano", "homeassistant").rule_topic("visitor", "arm")
    hub.client.publish(command, "OFF", qos=1, retain=True).wait_for_publish(30)
    monkeypatch.setattr(feed, "_SILENCE_SECONDS", 0.7)
    nano = house.start_nano(cameras=("door", "yard"))
    hub.expect(visitor=b"OFF", yard_camera=b"ON")
    nano.door.pixels = scene(LEFT)
    hub.expect(visitor=b"ON")
    nano.yard.pixels = None
    hub.expect(yard_camera=b"OFF", door_camera=b"ON", visitor=b"ON")
    nano.door.pixels = None
    hub.expect(door_camera=b"OFF", visitor="unavailable", visitor_description=SENTENCE)
    assert hub.changes("visitor")[-2:] == [b"ON", "unavailable"] and b"OFF" not in hub.changes("visitor armed")

    assert hub.entity("visitor armed")["command_topic"] == command
    for payload in (b"OFF", b"ON"):
        hub.client.publish(command, b"\xff toggle")
        hub.client.publish(command, payload)
        hub.expect(visitor_armed=payload)
        until(lambda payload=payload: bool(nano.alerts.store.disarmed()) == (payload == b"OFF"))


def test_it_starts_without_a_broker_and_announces_again_after_each_restart(house, monkeypatch, caplog):
    monkeypatch.setattr(publisher, "RECONNECT_SECONDS", 600)
    nano = house.start_nano({"visitor": QUICK, "old": QUICK})
    until(lambda: nano.home.runner.problem)
    for number in range(103):
        nano.home(event("end", str(number)))
    until(lambda: drops(nano.home) == {outbox.FULL: 3})
    house.start_broker()
    hub = house.start_hub()
    hub.expect(visitor=b"OFF", old=b"OFF")
    assert not hub.events()
    hub.client.publish("homeassistant/status", "online")
    until(lambda: len(hub.events()) == 100)
    assert [each["incident"] for each in hub.events()] == list(map(str, range(3, 103)))

    hub.client.publish("homeassistant/status", "offline")
    until(lambda: not nano.home._session._link._is_heard)
    nano.alerts.tune({"visitor": QUICK})
    until(lambda: "old" not in hub.names())
    for announcements in (3, 1):  # Only at its next start is the removed rule announced, and removed, once more.
        until(lambda: not nano.home._session._link._round)
        hub.messages.clear()
        hub.client.publish("homeassistant/status", "online")
        hub.expect(visitor=b"OFF", visitor_today=0)
        assert len(hub.payloads(hub.config_topic)) == announcements and "old" not in hub.names()
        until(lambda: not any("old" in key for key in nano.home._session._announcer.known))

    hub.client.disconnect()
    house.broker.kill()
    house.broker.start()
    hub = house.start_hub()
    hub.expect(visitor=b"OFF", visitor_armed=b"ON")
    status = hub.entity("visitor armed")["availability"][0]["topic"]
    hub.client.publish(status, "offline", retain=True)  # as the will of a connection that died earlier would
    until(lambda: hub.payloads(status)[-2:] == [b"offline", b"online"])
    hub.client.publish(hub.config_topic, '{"components": {}}')
    until(lambda: "Give each a name" in caplog.text)
    assert "s3cret" not in caplog.text


def test_a_stalled_store_and_a_picture_that_the_broker_cannot_take_silence_nothing(house, tmp_path, monkeypatch):
    is_back = threading.Event()
    monkeypatch.setattr(IncidentStore, "totals", lambda *arguments: is_back.wait(60) and [])
    monkeypatch.setattr(publisher, "HEARTBEAT_SECONDS", 0.1)
    house.broker = open_broker(tmp_path, "max_packet_size 20000")
    house.start_broker()
    hub, nano = house.start_hub(), house.start_nano()
    hub.expect(visitor=b"OFF")
    nano.home(event("start", "short"), frame=NOISE)
    nano.home(event("end", "short", description="word " * 100))
    until(lambda: len(hub.events()) == 2 and b"ON" in hub.changes("visitor"))
    hub.expect(visitor_description=("word " * 50).strip() + "\N{HORIZONTAL ELLIPSIS}")
    assert "at most 20,000 bytes" in nano.home.runner.problem
    until(lambda: hub.payloads(hub.entity("door camera")["state_topic"]).count(b"ON") > 2)
    is_back.set()
    hub.expect(visitor_today=0)


def test_a_broker_that_refuses_discovery_is_reported(house, tmp_path):
    house.broker = open_broker(tmp_path, topics=["nano/#"])
    house.start_broker()
    nano = house.start_nano()
    until(
        lambda: re.search("refused a message to homeassistant/device/.*Not authorized", nano.home.runner.problem or "")
    )


def test_crossings_count_by_direction_from_midnight_and_objects_add_up(tmp_path, monkeypatch):
    store, today = IncidentStore(tmp_path), history.midnight()
    crossing = Incident("", "cars", "road", today.timestamp(), 0, 0, 0, "crossing", label="a car", direction="up")
    others = [{"date": today.timestamp() - 1}, {"source": "elsewhere"}, {"rule": "bikes"}]
    for number, changes in enumerate([*others, {}, {"source": "lane"}, {"direction": "down", "date": time.time()}]):
        store.put(replace(crossing, id=f"20260101-000000-00000{number}", **changes), NOISE.jpeg())
    cameras = (CameraStatus("road", "road", True, count=2), CameraStatus("lane", "lane", True, count=1))
    status = RuleStatus(parse_rule("cars", {"detect": "a car", "line": "0,0.5,1,0.5"}), True, True, cameras)
    past, device = history.History(), Device("id", "nano", "homeassistant")
    past.refresh(status, [store])

    def state(leaf, status=status):
        return States(device, past).of([status])[device.rule_topic("cars", leaf)]

    assert [json.loads(state(way)) for way in ("up", "down")] == [
        {"count": n, "since": today.isoformat()} for n in (2, 1)
    ]
    assert state("objects") == b"3" and state("objects", replace(status, is_armed=False)) == b"None"
    assert json.loads(state("description"))["text"] == "Crossed going down: a car."
    assert len(NOISE.jpeg()) > 250_000 >= len(state("picture")) and Image.open(io.BytesIO(state("picture"))).width > 600
    monkeypatch.setattr(history, "midnight", lambda: today.replace(year=today.year + 4))
    assert past.count("cars", "up") is None
    past.refresh(status, [store])
    assert past.count("cars", "up") == 0


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3), st.integers(0, 3)), max_size=4))
def test_each_incident_turns_the_sensor_on_once_however_it_falls_between_polls(visits):
    sensor, polls = Sensor(), []
    for number, (length, gap, lateness) in enumerate(visits):
        start = len(polls)
        polls += [{str(number)}] * length + [set()] * gap
        visits[number] = (max(start + min(lateness, length), visits[number - 1][0] if number else 0), str(number))
    states = [False]
    for poll, open_incidents in enumerate(polls + [set()] * 30):
        for incident in (incident for event_poll, incident in visits if event_poll == poll):
            sensor.note_start(incident, poll / 4)
        states.append(sensor.is_on(open_incidents, poll / 4))
    assert list(pairwise(states)).count((False, True)) == len(visits) and not states[-1]


@given(st.lists(st.lists(st.sampled_from("aA1 _-/#+é門犬"), max_size=3).map("".join), unique=True))
def test_any_names_give_distinct_keys_that_suit_ids_and_topics(names):
    keys = set(map(key_of, names))
    assert len(keys) == len(names) and all(re.fullmatch("[a-z0-9_]+", key) for key in keys)


def test_cameras_whose_nodes_have_no_names_of_their_own_get_a_sensor_each():
    nodes = {"cam/1": "VideoSource", "cam/2": "mixer", "cam/3": "mixer", "cam/4": "door"}
    cameras = tuple(CameraStatus(source, node, True) for source, node in nodes.items())
    rules = [RuleStatus(parse_rule(name, QUESTION), True, True, cameras) for name in "ab"]
    entities = entities_of(Device("id", "nano", "homeassistant"), rules).values()
    names = [each["name"] for each in entities if each.get("device_class") == "connectivity"]
    assert names == ["cam/1 camera", "cam/2 camera", "cam/3 camera", "door camera"]


def test_an_id_is_stable_and_differs_by_name_installation_and_board(tmp_path, monkeypatch, caplog):
    def id_in(home, name="nano"):
        monkeypatch.setenv("NANO_HOME", str(tmp_path / home))
        return device_id(name)

    monkeypatch.setattr(board, "ROOT", tmp_path)
    (tmp_path / "file").touch()
    ids = [id_in("a"), id_in("a", "porch"), id_in("b"), id_in("file")]
    assert id_in("file") == ids[3] and "by its host name" in caplog.text
    monkeypatch.setattr("socket.gethostname", lambda: "another-container")
    assert id_in("a") == ids[0]
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/serial-number").write_text("1422\0")
    assert len({*ids, id_in("a")}) == 5


def test_mistakes_are_named_before_the_start(tmp_path):
    for mistake, message in [({"name": " "}, "name must"), ({"discovery_prefix": "#"}, "only for subscribing")]:
        with pytest.raises(NanoError, match=message):
            HomeAssistant("mqtt://127.0.0.1", **mistake)
    with pytest.raises(NanoError, match="not in both"):
        HomeAssistant("mqtt://me:one@127.0.0.1", password="two")
    nodes = {
        "ask": {"type": "BrowserCamera"},
        "home": {"type": "HomeAssistant", "broker": "mqtt://127.0.0.1", "name": "A"},
    }
    (tmp_path / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["ask -> home"]}))
    with pytest.raises(NanoError, match="home shows the rules of an Alerts node"):
        GraphFile(tmp_path / "graph.json", strict=True)
