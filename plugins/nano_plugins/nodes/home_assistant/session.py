"""One run of a HomeAssistant node: its connection, and the threads for all that may wait for the disk."""

import threading
import time
from dataclasses import replace
from typing import Any

from nano import Plugin
from nano.errors import NanoError
from nano_plugins.nodes.alerts.node import Alerts
from nano_plugins.nodes.alerts.status import RuleStatus
from nano_plugins.nodes.home_assistant.discovery import Announcer, Device
from nano_plugins.nodes.home_assistant.history import History
from nano_plugins.nodes.home_assistant.identity import load_entities, save_entities
from nano_plugins.nodes.home_assistant.publisher import Publisher
from nano_plugins.nodes.home_assistant.states import States
from nano_plugins.nodes.mqtt.broker import Broker
from nano_plugins.nodes.outbox import Parcel
from nano_plugins.nodes.sinks import to_json

REFRESH_SECONDS = 10.0
"""How often the store is read while nothing happens, for the sake of midnight and of incidents that are deleted."""
PAUSE_SECONDS = 0.1
_CLOSE_SECONDS = 0.5


class Session:
    """Joins the Alerts nodes upstream of a node to a device in Home Assistant."""

    def __init__(self, node: Plugin, broker: Broker, device: Device) -> None:
        self._node = node
        self._device = device
        self._saved = load_entities(self._device.id)
        self._announcer = Announcer(self._device, self._saved)
        self._history = History()
        self._states = States(self._device, self._history)
        self._commands: dict[str, bool] = {}
        """The latest command of each switch that has not been carried out yet."""
        self._link = Publisher(broker, node, device, self._announcer, self._states, self._rules, self._commands)
        self._next_refresh = 0.0
        self._disk_problems: set[str] = set()
        self._closed = threading.Event()
        self._link.start()
        self._disk_thread = threading.Thread(target=self._use_disk, name=f"{node.name}-disk", daemon=True)
        self._disk_thread.start()
        threading.Thread(target=self._obey_switches, name=f"{node.name}-switches", daemon=True).start()

    def close(self) -> None:
        self._link.close()
        self._closed.set()
        self._disk_thread.join(_CLOSE_SECONDS)

    def note_camera(self, source: str, is_lost: bool) -> None:
        if is_lost:
            self._states.lost.add(source)
        else:
            self._states.lost.discard(source)

    def add(self, event: dict[str, Any], jpeg: bytes, live: bool) -> None:
        """Shows the start, the end or the crossing that an event tells of."""
        self._history.note(event, jpeg)
        if event["event"] != "end":
            self._states.sensors[event["rule"]].note_start(event["incident"], time.monotonic())
        self._next_refresh = 0.0
        attributes = {key: value for key, value in event.items() if key != "event"} | {"event_type": event["event"]}
        payload = (self._device.rule_topic(event["rule"], "event"), attributes, time.monotonic())
        self._link.outbox.put(Parcel(payload, len(to_json(attributes)), live))

    def _rules(self) -> list[RuleStatus] | None:
        """Returns the rules of all Alerts nodes upstream, in which rules of one name become one.

        Returns None if there is no such node, or one has no cameras yet, as while it loads its model.
        """
        nodes = [node.status() for node in self._node.find_upstream(Alerts)]
        if not nodes or any(node and not any(status.cameras for status in node) for node in nodes):
            return None
        rules: dict[str, RuleStatus] = {}
        for status in (status for node in nodes for status in node):
            if first := rules.get(status.rule.name):
                is_armed = first.is_armed and status.is_armed
                status = replace(first, is_armed=is_armed, cameras=first.cameras + status.cameras)
            rules[status.rule.name] = status
        return list(rules.values())

    def _owners(self, rule: str) -> list[Alerts]:
        nodes = self._node.find_upstream(Alerts)
        return [node for node in nodes if any(status.rule.name == rule for status in node.status())]

    def _obey_switches(self) -> None:
        while not self._closed.wait(PAUSE_SECONDS):
            while self._commands:
                rule, armed = self._commands.popitem()
                try:
                    for node in self._owners(rule):
                        node.arm(rule, armed)
                except NanoError as error:  # The rule has just been removed.
                    self._node.report_problem(error)

    def _use_disk(self) -> None:
        watched = None
        while not self._closed.is_set():
            rules = self._rules()
            before = watched
            watched = [(each.rule, [camera.source for camera in each.cameras]) for each in rules or ()]
            if rules is not None and (watched != before or time.monotonic() >= self._next_refresh):
                self._next_refresh = time.monotonic() + REFRESH_SECONDS
                self._refresh(rules)
                self._save_entities()
            elif "entities" not in self._disk_problems:
                self._save_entities()
            self._closed.wait(PAUSE_SECONDS)
        self._save_entities()

    def _refresh(self, rules: list[RuleStatus]) -> None:
        self._history.keep_only(status.rule.name for status in rules)
        problem = None
        for status in rules:
            stores = {node.store.folder: node.store for node in self._owners(status.rule.name)}
            try:
                self._history.refresh(status, list(stores.values()))
            except NanoError as error:
                problem = f"Home Assistant's counts are unknown. {error}"
        self._report_once("store", problem)

    def _save_entities(self) -> None:
        known = self._announcer.known
        if known == self._saved:
            return
        try:
            save_entities(self._device.id, known)
        except NanoError as error:
            problem = f"A rule that is removed before the next run will stay in Home Assistant. {error}"
            self._report_once("entities", problem)
        else:
            self._saved = known
            self._report_once("entities", None)

    def _report_once(self, kind: str, problem: str | None) -> None:
        if problem is None:
            self._disk_problems.discard(kind)
        elif kind not in self._disk_problems:
            self._disk_problems.add(kind)
            self._node.report_problem(problem)
