"""Keeps today's number of crossings of each line, for the Live view to show beside it."""

import asyncio
import time
from collections import Counter

from nano.errors import NanoError
from nano.server.appliance import Appliance
from nano_plugins.incidents.periods import parse_moment
from nano_plugins.incidents.store import Query
from nano_plugins.live.incidents import Incidents
from nano_plugins.nodes.alerts.node import Alerts
from nano_plugins.nodes.alerts.rules import Rule

_PAUSE_SECONDS = 0.5
_FRESH_SECONDS = 15
"""How long the numbers stand while this server changes no incident. A day may end, and others share the store."""

Counts = Counter[tuple[str, str, str | None]]
"""The number of crossings for each rule, source and direction."""


def _count_today(node: Alerts) -> Counts:
    counts: Counts = Counter()
    for total in node.store.totals(Query(since=parse_moment("today", time.time()), kind="crossing")):
        counts[total.rule, total.source, total.direction] += total.incidents - total.wrong
    return counts


class Crossings:
    """Counts from the stores, so that the numbers outlast a restart and leave out what was deleted or marked wrong."""

    def __init__(self, appliance: Appliance, incidents: Incidents) -> None:
        self._appliance = appliance
        self._incidents = incidents
        self._counts: dict[Alerts, Counts] = {}
        appliance.chores.append(self._keep_counting)

    def today(self, node: Alerts, rule: Rule, source: str) -> dict[str, int] | None:
        """Returns the number for each direction, or None if the rule has no line or the store has not been read."""
        if rule.line is None or node not in self._counts:
            return None
        return {direction: self._counts[node][rule.name, source, direction] for direction in rule.line.directions}

    def _nodes_with_lines(self) -> list[Alerts]:
        if not (self._appliance.ready and self._appliance.hub.is_watched("live")):
            return []
        nodes = [node for node in self._appliance.nodes.values() if isinstance(node, Alerts)]
        return [node for node in nodes if any(status.rule.line for status in node.status())]

    async def _count(self, nodes: list[Alerts]) -> dict[Alerts, Counts]:
        try:
            return await self._incidents.run(lambda: {node: _count_today(node) for node in nodes}) if nodes else {}
        except NanoError:  # The numbers are then unknown, and the list of incidents shows the cause.
            return {}

    async def _keep_counting(self) -> None:
        counted = None
        while True:
            nodes = self._nodes_with_lines()
            wanted = (nodes, self._incidents.changes, time.monotonic() // _FRESH_SECONDS)
            if wanted != counted:
                self._counts = await self._count(nodes)
                counted = wanted
            await asyncio.sleep(_PAUSE_SECONDS)
