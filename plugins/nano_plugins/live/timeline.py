"""Past events and their snapshots, from the graph's event logs, or else from one that the server keeps."""

import asyncio
import heapq
import itertools
import json
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.server.appliance import Appliance
from nano.server.http import HttpError
from nano.server.hub import Call, Json
from nano.server.threads import soon
from nano_plugins import EventLog
from nano_plugins.live.cameras import answering
from nano_plugins.nodes.sinks import to_json

PAGE = 30
OWN_QUOTA = "200MB"
_QUESTIONS_REMEMBERED = 256


async def snapshot_response(appliance: Appliance, path: Path | None) -> Response:
    def read() -> bytes | None:
        try:
            return path.read_bytes() if path else None
        except OSError:
            return None

    jpeg = await appliance.workers.run(read)
    if jpeg is None:
        raise HttpError(404, "There is no such snapshot. It may have been deleted to keep within the quota.")
    return Response(jpeg, headers={"Cache-Control": "private, max-age=60"}, media_type="image/jpeg")


def _event_json(log: str, number: int, record: bytes, has_snapshot: bool) -> Json:
    snapshot = f"/events/{quote(log)}/{number}.jpg" if has_snapshot else None
    return {"id": f"{log}/{number}", "snapshot": snapshot, "record": json.loads(record, parse_constant=str)}


class Timeline:
    """Lists past events by the page, and pushes each new one to the browsers."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._loop = asyncio.get_running_loop()
        self.logs: dict[str, EventLog] = {}
        appliance.hub.handle("live.events", self._events)
        appliance.routes.append(Route("/events/{log}/{number:int}.jpg", self._snapshot))
        appliance.preparations.append(self._observe)

    def _own_log(self) -> EventLog:
        """Starts a log of each answer that differs from the one before, so that a still scene spares the disk."""
        log = EventLog(str(self._appliance.folder / "events"), OWN_QUOTA).start()
        self._appliance.own_nodes["timeline"] = log
        latest: dict[str, OrderedDict[Any, str]] = {}

        def record(node: str, answer: Json, metadata: dict[str, Any]) -> None:
            frame = metadata.get("frame")
            texts = latest.setdefault(node, OrderedDict())
            question = (frame.camera if frame else None, answer.get("prompt"))
            if texts.pop(question, None) != answer["text"]:
                log.input(answer, frame=frame, source=metadata["source"], timestamp=metadata["timestamp"])
            texts[question] = answer["text"]
            if len(texts) > _QUESTIONS_REMEMBERED:
                texts.popitem(last=False)

        for node in answering(self._appliance.nodes):
            node.observers.append(partial(record, node.name))
        return log

    def _observe(self) -> None:
        logs = {name: node for name, node in self._appliance.nodes.items() if isinstance(node, EventLog)}
        self.logs = logs or {"answers": self._own_log()}
        for name, log in self.logs.items():
            log.observers.append(partial(self._on_event, name))

    def _on_event(self, log: str, record: Json, metadata: dict[str, Any]) -> None:
        """Pushes an event that has just been stored. It reads no file, since the alarm after the log is waiting."""
        number = self.logs[log].latest
        if number is not None:
            has_snapshot = record.get("snapshot") == self.logs[log].path(number, ".jpg").name
            event = _event_json(log, number, to_json(record), has_snapshot)
            soon(self._loop, self._appliance.hub.push, "live", {"type": "event", "event": event})

    def read(self, log: str, number: int) -> Json | None:
        """Returns an event, or None if it has just been deleted, or a crash left it damaged or without its record."""
        path = self.logs[log].path
        try:
            return _event_json(log, number, path(number, ".json").read_bytes(), path(number, ".jpg").exists())
        except (OSError, ValueError):
            return None

    def newest_first(self) -> Iterator[tuple[str, int]]:
        logs = [[(event.written, name, event.number) for event in log.stored.copy()] for name, log in self.logs.items()]
        return ((name, number) for _, name, number in heapq.merge(*map(reversed, logs), reverse=True))

    def _page(self, before: str | None) -> Json:
        stored = self.newest_first()
        if before is not None:
            for log, number in stored:  # This skips the events up to that one.
                if f"{log}/{number}" == before:
                    break
        events = list(itertools.islice(filter(None, itertools.starmap(self.read, stored)), PAGE + 1))
        return {"events": events[:PAGE], "more": len(events) > PAGE}

    async def _events(self, call: Call, before: str | None = None) -> Json:
        return await self._appliance.workers.run(partial(self._page, before))

    async def _snapshot(self, request: Request) -> Response:
        log = self.logs.get(request.path_params["log"])
        path = log.path(request.path_params["number"], ".jpg") if log else None
        return await snapshot_response(self._appliance, path)
