"""Shows the rules of the graph's Alerts nodes to the browsers, and takes their changes one rule at a time."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from nano.errors import InputError, NanoError, unknown
from nano.graph.file import GraphFile
from nano.graph.stats import stats_of
from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano.server.threads import Workers
from nano_plugins.live.cameras import Cameras
from nano_plugins.live.crossings import Crossings
from nano_plugins.nodes.alerts import rules
from nano_plugins.nodes.alerts.node import Alerts
from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus

_PUSH_SECONDS = 0.1
_DEFAULTS = {
    "question_threshold": rules.QUESTION_THRESHOLD,
    "detection_threshold": rules.DETECTION_THRESHOLD,
    "start_after": rules.START_AFTER,
    "end_after": rules.END_AFTER,
}


def _as_mapping(written: Any) -> Json:
    """Returns the keys that a rule sets. A rule may be written as only the text of its question."""
    mapping = written if isinstance(written, Mapping) else {"question": written}
    return {key: value for key, value in mapping.items() if value is not None}


def _settings(rule: rules.Rule, written: Any) -> Json:
    """Returns the keys that a rule sets, each in one form however it is written."""
    keys = _as_mapping(written)
    return {key: value for key, value in rule.as_json().items() if key in keys}


class Rules:
    """The rules of the Live view. A change holds at once, and is then saved to the graph file."""

    def __init__(self, appliance: Appliance, cameras: Cameras, crossings: Crossings) -> None:
        self._appliance = appliance
        self._cameras = cameras
        self._crossings = crossings
        self._worker = Workers(1)
        """Changes wait for the disk on a thread of their own, so that they hold up no browser's webcam."""
        self._save_errors: dict[str, str] = {}
        appliance.hub.handle("rule.add", self._add)
        appliance.hub.handle("rule.change", self._change)
        appliance.hub.handle("rule.delete", self._delete)
        appliance.hub.handle("rule.save", self._save)
        appliance.hub.handle("rule.arm", self._arm)
        appliance.chores.append(self._keep_pushing)

    def _nodes(self) -> dict[str, Alerts]:
        nodes = self._appliance.nodes if self._appliance.ready else {}
        return {name: node for name, node in nodes.items() if isinstance(node, Alerts)}

    def _find(self, node: str) -> tuple[GraphFile, Alerts]:
        nodes = self._nodes()
        if not self._appliance.ready:
            raise NanoError("The server is still loading. Try again soon.")
        if node not in nodes or not self._appliance.graph:
            raise unknown("Alerts node", node[:100], nodes)
        return self._appliance.graph, nodes[node]

    def _describe_camera(self, node: Alerts, rule: rules.Rule, camera: CameraStatus) -> Json:
        incident = camera.incident
        return {
            "camera": camera.node,
            "watched": camera.is_watched,
            "score": camera.score,
            "count": camera.count,
            "detections": camera.detections,
            "incident": incident and {"id": incident.id, "date": incident.date},
            "crossings": self._crossings.today(node, rule, camera.source),
        }

    def _describe_rule(self, node: Alerts, status: RuleStatus, written: Any) -> Json:
        return {
            "name": status.rule.name,
            "settings": _settings(status.rule, written),
            "threshold": status.rule.threshold,
            "armed": status.is_armed,
            "within_hours": status.is_within_hours,
            "cameras": [self._describe_camera(node, status.rule, camera) for camera in status.cameras],
        }

    def _saving(self, node: str) -> Json:
        graph = self._appliance.graph
        if graph and "rules" not in graph.unsaved.get(node, ()):
            self._save_errors.pop(node, None)
            return {"saved": True, "save_error": None}
        return {"saved": False, "save_error": self._save_errors.get(node)}

    def _describe_node(self, name: str, node: Alerts) -> Json:
        written = node.settings()["rules"] or {}
        statuses = [status for status in node.status() if status.rule.name in written]
        described = [self._describe_rule(node, status, written[status.rule.name]) for status in statuses]
        cameras = self._cameras.cameras_before(node)
        problem = stats_of(node).problem
        return {"node": name, "cameras": cameras, "problem": problem, "rules": described, **self._saving(name)}

    def _push(self) -> None:
        graph = self._appliance.graph
        nodes = [self._describe_node(name, node) for name, node in self._nodes().items()]
        message = {"type": "rules", "file": graph and graph.path.name, "defaults": _DEFAULTS, "nodes": nodes}
        self._appliance.hub.push("live", message, ("rules",))

    async def _keep_pushing(self) -> None:
        hub = self._appliance.hub
        while True:
            if self._appliance.ready and hub.is_watched("live"):
                self._push()
            else:  # The next browser must not be told of an incident that has ended meanwhile.
                hub.forget("live", lambda slot: slot == ("rules",))
            await asyncio.sleep(_PUSH_SECONDS)

    async def _save(self, call: Call, node: str) -> Json:
        return await self._edit_and_save(node, lambda graph: None)

    async def _edit_and_save(self, node: str, edit: Callable[[GraphFile], None]) -> Json:
        graph, _ = self._find(node)

        def work() -> str | None:  # It is one piece of work, so that a browser that leaves cannot cancel the save.
            edit(graph)
            try:
                graph.save_entries(node, "rules")
            except NanoError as error:
                self._save_errors[node] = str(error)
                return str(error)
            return None

        save_error = await self._worker.run(work)
        self._push()
        return {"saved": save_error is None, "save_error": save_error}

    async def _edit_rule(self, node: str, name: str, edit: Callable[[Any], Json | None]) -> Json:
        return await self._edit_and_save(node, lambda graph: graph.tune_entry(node, "rules", name, edit))

    async def _add(self, call: Call, node: str, name: str, settings: Json) -> Json:
        def add(written: Any) -> Json:
            if written is not None:
                raise InputError(f"There is already a rule called {name!r}. Give this one another name.")
            return _as_mapping(settings)

        def add_armed(graph: GraphFile) -> None:
            graph.tune_entry(node, "rules", name, add)
            if any(status.rule.name == name and not status.is_armed for status in alerts.status()):
                alerts.arm(name)  # An earlier rule of this name was deleted while it was disarmed.

        _, alerts = self._find(node)
        return await self._edit_and_save(node, add_armed)

    async def _change(self, call: Call, node: str, name: str, settings: Json, was: Json | None = None) -> Json:
        def change(written: Any) -> Json:
            if written is None:
                raise InputError(f"There is no rule called {name[:100]!r}. Somebody may have deleted it.")
            present = _settings(rules.parse_rule(name, written), written)
            for key, seen in (was or {}).items():
                if present.get(key) != seen:
                    raise InputError(f"Somebody else has changed the rule's {key[:100]} meanwhile.")
            return _as_mapping(_as_mapping(written) | settings)

        return await self._edit_rule(node, name, change)

    async def _delete(self, call: Call, node: str, name: str) -> Json:
        return await self._edit_rule(node, name, lambda written: None)

    async def _arm(self, call: Call, node: str, name: str, armed: bool) -> None:
        _, alerts = self._find(node)
        await self._worker.run(partial(alerts.arm, name, armed))
        self._push()
