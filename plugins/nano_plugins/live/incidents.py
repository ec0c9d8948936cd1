"""Lists stored incidents for the Live view, and takes their marks and deletions."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from nano.errors import InputError, NanoError, unknown
from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano.server.threads import Workers, soon
from nano_plugins.incidents.advice import advise
from nano_plugins.incidents.record import Incident, Mark, as_json, default_folder
from nano_plugins.incidents.store import IncidentStore, Query
from nano_plugins.live.cameras import Cameras
from nano_plugins.nodes.alerts.node import Alerts

T = TypeVar("T")

PAGE = 12
_WORKERS = 2
_DEFAULT_STORE = "default"


def _page(
    store: IncidentStore, query: Query, before: str | None, after: str | None
) -> tuple[str | None, list[Incident]]:
    """Returns the cursor of a page, and its incidents with one more if there is one.

    A page is always defined by the incident just above it, so that new ones do not move it.
    """
    if after is not None:
        newer = store.page(query, after=after, limit=PAGE + 1)
        before = newer[0].id if len(newer) > PAGE else None
    return before, store.page(query, before=before, limit=PAGE + 1)


class Incidents:
    """The incidents of the graph's Alerts nodes, or else those in the default folder."""

    def __init__(self, appliance: Appliance, cameras: Cameras) -> None:
        self._appliance = appliance
        self._cameras = cameras
        self._loop = asyncio.get_running_loop()
        self._workers = Workers(_WORKERS)
        """The stores have threads of their own, so that a stalled disk holds up no browser's webcam."""
        self._stores: dict[str, IncidentStore] = {}
        """One store for each folder, under the name of the first node that uses it."""
        self.changes = 0
        appliance.hub.handle("incident.list", self._list)
        appliance.hub.handle("incident.get", self._get)
        appliance.hub.handle("incident.mark", self._mark)
        appliance.hub.handle("incident.advice", self._advice)
        appliance.hub.handle("incident.delete", self._delete)
        appliance.preparations.append(self._observe)

    def _observe(self) -> None:
        by_folder: dict[object, tuple[str, IncidentStore]] = {}
        for name, node in self._appliance.nodes.items():
            if isinstance(node, Alerts):
                by_folder.setdefault(node.store.folder, (name, node.store))
                node.observers.append(self._on_event)
        self._stores = dict(by_folder.values()) or {_DEFAULT_STORE: IncidentStore(default_folder())}

    def _on_event(self, event: Json, metadata: dict[str, Any]) -> None:
        soon(self._loop, self._announce)

    def _announce(self) -> None:
        self.changes += 1
        self._appliance.hub.push("live", {"type": "incidents", "changes": self.changes}, ("incidents",))

    async def run(self, work: Callable[[], T]) -> T:
        """Runs a function that uses the stores or their files."""
        if not self._stores:
            raise NanoError("The server is still loading. Try again soon.")
        return await self._workers.run(work)

    def find(self, id: str) -> tuple[IncidentStore, Incident] | None:
        """Returns an incident and its store. It reads the disk."""
        for store in self._stores.values():
            if incident := store.get(id):
                return store, incident
        return None

    def _require(self, id: str) -> tuple[IncidentStore, Incident]:
        found = self.find(id)
        if not found:
            raise InputError("There is no such incident. It may have been deleted.")
        return found

    def _describe(self, incident: Incident) -> Json:
        """Returns an incident with the addresses of its files in place of their paths."""
        return as_json(incident) | {
            "camera": self._cameras.camera_of(incident.source),
            "snapshot": f"/incidents/{incident.id}.jpg" if incident.snapshot else None,
            "clip": f"/incidents/{incident.id}.mp4" if incident.clip else None,
        }

    def _read_page(self, name: str | None, query: Query, before: str | None, after: str | None) -> Json:
        if name is not None and name not in self._stores:
            raise unknown("store", name[:100], self._stores)
        store = self._stores[name or next(iter(self._stores))]
        before, found = _page(store, query, before, after)
        newest = found if before is None else store.page(query, limit=1)
        return {
            "incidents": [self._describe(incident) for incident in found[:PAGE]],
            "before": before,
            "older": len(found) > PAGE,
            "newest": newest[0].id if newest else None,
            "rules": store.rules(),
            "sources": [{"source": source, "camera": self._cameras.camera_of(source)} for source in store.sources()],
            "stores": list(self._stores),
        }

    async def _list(
        self,
        call: Call,
        store: str | None = None,
        source: str | None = None,
        rule: str | None = None,
        mark: Mark | None = None,
        since: float | None = None,
        until: float | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> Json:
        if before is not None and after is not None:
            raise InputError("Give either before or after.")
        query = Query(since=since, until=until, source=source, rule=rule, mark=mark, overlapping=True)
        return await self.run(partial(self._read_page, store, query, before, after))

    async def _get(self, call: Call, incident: str) -> Json:
        found = await self.run(partial(self.find, incident))
        return {"incident": self._describe(found[1]) if found else None}

    async def _mark(self, call: Call, incident: str, mark: Mark | None) -> Json:
        marked = await self.run(lambda: self._require(incident)[0].mark(incident, mark))
        self._announce()
        return {"incident": self._describe(marked)}

    async def _advice(self, call: Call, incident: str) -> Json:
        def work() -> Json | None:
            store, found = self._require(incident)
            return advise(store, found.rule)

        return {"advice": await self.run(work)}

    async def _delete(self, call: Call, incident: str) -> None:
        await self.run(lambda: [store.delete(incident) for store in self._stores.values()])
        self._announce()
