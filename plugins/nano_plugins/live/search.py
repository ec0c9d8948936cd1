"""Finds past frames by a description: among incidents, and in the graph's image index or else the event logs."""

import asyncio
import os
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.errors import Busy, InputError
from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano_plugins import ClipIndex
from nano_plugins.incidents.record import default_folder
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.live.indexer import Indexer, reason_to_wait
from nano_plugins.live.snapshot_index import SnapshotIndex
from nano_plugins.live.snapshot_sources import IncidentSnapshots, LogSnapshots, SnapshotSource
from nano_plugins.live.timeline import Timeline, snapshot_response
from nano_plugins.nodes.alerts.node import Alerts
from nano_vision.catalog import frame_path
from nano_vision.index import ImageIndex

RESULTS = 12
_CANDIDATES = 1000
"""How many matches to ask a graph's index for. It may hold photos too, which are not served."""
_POLL_SECONDS = 0.2
_TURNED_OFF = "Search is off, because this server was started with --embedding-model none."


class Search:
    """Answers the Live view's searches, and serves the frames that they find."""

    def __init__(self, appliance: Appliance, timeline: Timeline) -> None:
        self._appliance = appliance
        self._timeline = timeline
        self._indexer: Indexer | None = None
        timeline.on_deletion.append(self._forget_event)
        appliance.hub.handle("live.search", self._search)
        appliance.hub.handle("live.delete_frame", self._delete_frame)
        appliance.routes.append(Route("/frames/{number:int}.jpg", self._frame))
        appliance.chores.append(self._keep_indexing)

    def _index_nodes(self) -> list[ClipIndex]:
        return [node for node in self._appliance.nodes.values() if isinstance(node, ClipIndex)]

    def _graph_index(self) -> ImageIndex | None:
        node = next(iter(self._index_nodes()), None) if self._appliance.ready else None
        if node and node.index is None:
            raise Busy(f"The index of {node.name} is not open. The server's health says why.")
        return node.index if node else None

    def _sources(self) -> list[SnapshotSource]:
        """Returns what the server indexes itself. A graph with an index of its own chooses its frames for that."""
        stores = [node.store for node in self._appliance.nodes.values() if isinstance(node, Alerts)]
        stores = stores or [IncidentStore(default_folder())]
        sources: list[SnapshotSource] = [IncidentSnapshots(self._timeline, store) for store in stores]
        if not self._index_nodes():
            sources += [LogSnapshots(self._timeline, name) for name in self._timeline.logs]
        return list({source.folder: source for source in sources}.values())

    def _make_indexer(self) -> Indexer | None:
        """Beside a graph's index it uses that one's model, which is loaded already and whose scores compare."""
        appliance = self._appliance
        if appliance.embedding_name is None:
            return None
        graph_index = self._graph_index()
        name = appliance.embedding_name if graph_index is None else graph_index.model.name
        load_model = appliance.embedding_model if graph_index is None else lambda: graph_index.model
        folder = appliance.folder / "index" / quote(name, safe="")[-200:]  # Each model needs its own index.
        is_loaded = graph_index is not None or appliance.embedding_model in appliance.preparations
        hesitate = (lambda seconds: None) if is_loaded else partial(reason_to_wait, appliance)
        return Indexer(appliance, SnapshotIndex(folder, load_model, self._sources), hesitate)

    def _own_indexer(self) -> Indexer | None:
        self._indexer = self._indexer or self._make_indexer()
        return self._indexer

    async def _keep_indexing(self) -> None:
        while not self._appliance.ready or any(node.index is None for node in self._index_nodes()[:1]):
            await asyncio.sleep(_POLL_SECONDS)
        if indexer := self._own_indexer():
            await indexer.run()
        note = None if self._index_nodes() else _TURNED_OFF
        self._appliance.hub.push(
            "live", {"type": "indexing", "state": "off", "pending": 0, "note": note}, ("indexing",)
        )
        await asyncio.Event().wait()  # A chore that ends is started again.

    def _among_frames(self, index: ImageIndex, text: str) -> list[Json]:
        frames = [found for found in index.search(text, count=_CANDIDATES) if "source" in found][:RESULTS]
        results = []
        for found in frames:
            path = Path(found.pop("path"))
            camera = self._timeline.camera_of(found["source"])
            origin = {"snapshot": f"/frames/{path.name}", "frame": int(path.stem), "camera": camera}
            results.append(found | origin | {"date": _date_of(path)})
        return results

    async def _search(self, call: Call, text: str) -> Json:
        if not self._appliance.ready:
            return {"results": [], "pending": 0}
        graph_index = self._graph_index()
        indexer = self._own_indexer()
        if graph_index is None and indexer is None:
            raise InputError(_TURNED_OFF)
        run = self._appliance.embedding_worker.run
        results = [] if graph_index is None else await run(partial(self._among_frames, graph_index, text))
        if indexer and await indexer.prepare_search():
            results += await run(partial(indexer.index.search, text, RESULTS))
        results.sort(key=lambda result: -result["score"])
        return {"results": results[:RESULTS], "pending": indexer.index.pending if indexer else 0}

    def _forget_event(self, snapshot: Path, record: Any) -> None:
        """Removes an event's snapshot from the server's index, and the copies of its frame from the graph's."""
        if self._indexer:
            self._indexer.index.forget([Path(os.path.realpath(snapshot))])
        source, time = (record.get("source"), record.get("time")) if isinstance(record, dict) else (None, None)
        for node in self._index_nodes():
            if node.index is not None and isinstance(source, str) and isinstance(time, int | float):
                node.index.catalog.drop_frames(node.index.catalog.find_frames(source, time))

    async def _delete_frame(self, call: Call, frame: int) -> None:
        index = self._graph_index()
        if index is None or not 0 <= frame < 10**12:
            raise InputError("There is no such frame. Only the results from a graph's ClipIndex have one.")
        await self._appliance.workers.run(lambda: index.catalog.drop_frames([frame]))

    async def _frame(self, request: Request) -> Response:
        index = self._graph_index()
        path = None if index is None else frame_path(index.path, request.path_params["number"])
        return await snapshot_response(self._appliance, path)


def _date_of(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None
