"""Finds past frames by a description: in the graph's image index, or else among the timeline's snapshots."""

import logging
import time
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.errors import Busy, InputError
from nano.files import DiskError
from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano_plugins import ClipIndex
from nano_plugins.live.timeline import Timeline, snapshot_response
from nano_vision.catalog import frame_path
from nano_vision.index import ImageIndex, open_anyway

logger = logging.getLogger(__name__)

RESULTS = 12
_INDEXING_SECONDS = 5
_CANDIDATES = 1000
"""How many matches to ask a graph's index for. It may hold photos too, which are not served."""


class Search:
    """Answers the Live view's searches, and serves the frames that they find."""

    def __init__(self, appliance: Appliance, timeline: Timeline) -> None:
        self._appliance = appliance
        self._timeline = timeline
        appliance.hub.handle("live.search", self._search)
        appliance.routes.append(Route("/frames/{number:int}.jpg", self._frame))

    def _graph_index(self) -> ImageIndex | None:
        nodes = self._appliance.nodes.values() if self._appliance.ready else ()
        node = next((node for node in nodes if isinstance(node, ClipIndex)), None)
        if node and node.index is None:
            raise Busy(f"The index of {node.name} is not open. The server's health says why.")
        return node.index if node else None

    @cached_property
    def _own_index(self) -> ImageIndex:
        name = quote(self._appliance.embedding_name or "", safe="")[-200:]  # Each model needs its own index.
        return open_anyway(self._appliance.folder / "index" / name, self._appliance.embedding_model())

    def _among_frames(self, index: ImageIndex, text: str) -> Json:
        frames = [found for found in index.search(text, count=_CANDIDATES) if "source" in found][:RESULTS]
        results = [{"snapshot": f"/frames/{Path(found.pop('path')).name}", **found} for found in frames]
        return {"results": results, "pending": 0}

    def _among_snapshots(self, text: str) -> Json:
        """Searches the timeline's snapshots. Each search first indexes new ones, newest first, for a few seconds."""
        logs = self._timeline.logs
        folders = {name: log.folder.resolve() for name, log in logs.items()}
        places = {folders[log] / logs[log].path(n, ".jpg").name: (log, n) for log, n in self._timeline.newest_first()}
        snapshots = [path for path in places if path.exists()]
        if not snapshots:
            return {"results": [], "pending": 0}
        index = self._own_index
        pending = index.outdated(snapshots)[::-1]
        deadline = time.monotonic() + _INDEXING_SECONDS
        try:
            # The index follows the event log, so it too loses its oldest entries first when the disk is full.
            index.catalog.drop_photos(index.catalog.stamps().keys() - set(map(str, snapshots)))
            while pending and time.monotonic() < deadline:
                with suppress(InputError):  # The quota has just deleted it.
                    index.add_photo(pending[-1])
                pending.pop()
        except DiskError as error:
            logger.warning("%s The search leaves out %d snapshots that are not indexed yet.", error, len(pending))
        results = []
        for found in index.search(text, count=RESULTS):
            place = places.get(Path(found["path"]))
            event = self._timeline.read(*place) if place else None
            if event:
                origin = {key: event["record"].get(key) for key in ("source", "time")}
                results.append({"snapshot": event["snapshot"], "score": found["score"], **origin})
        return {"results": results, "pending": len(pending)}

    async def _search(self, call: Call, text: str) -> Json:
        index = self._graph_index()
        search = self._among_snapshots if index is None else partial(self._among_frames, index)
        return await self._appliance.embedding_worker.run(lambda: search(text))

    async def _frame(self, request: Request) -> Response:
        index = self._graph_index()
        path = None if index is None else frame_path(index.path, request.path_params["number"])
        return await snapshot_response(self._appliance, path)
