"""Past events and their snapshots, from the graph's event logs, or else from one that the server keeps."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.errors import unknown
from nano.server.appliance import Appliance
from nano.server.http import HttpError
from nano.server.hub import Call, Json
from nano.server.threads import soon
from nano_plugins import EventLog, VideoSource
from nano_plugins.live.answers import observe_answers
from nano_plugins.live.event_pages import Event, EventPages, cursor_of, parse_id
from nano_plugins.nodes.sinks import to_json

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


class Timeline:
    """Lists past events by the page, pushes each new one to the browsers, and deletes one on request."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._loop = asyncio.get_running_loop()
        self.logs: dict[str, EventLog] = {}
        self._pages = EventPages({})
        self.on_deletion: list[Callable[[Path, Any], None]] = []
        """Functions that get the snapshot's path and the record of an event that is about to be deleted."""
        appliance.hub.handle("live.events", self._events)
        appliance.hub.handle("live.delete_event", self._delete)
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

        observe_answers(self._appliance.nodes, record)
        return log

    def _observe(self) -> None:
        logs = {name: node for name, node in self._appliance.nodes.items() if isinstance(node, EventLog)}
        self.logs = logs or {"answers": self._own_log()}
        self._pages = EventPages({name: log.files for name, log in self.logs.items()})
        for name, log in self.logs.items():
            log.observers.append(partial(self._on_event, name))

    def camera_of(self, source: object) -> str | None:
        """Returns the name of the node that reads a camera or a video file. A photo is known by its own name."""
        for name, node in self._appliance.nodes.items():
            if isinstance(node, VideoSource) and node.address.name == source:
                return name
        return None

    def _with_camera(self, event: Json) -> Json:
        source = event["record"].get("source") if isinstance(event["record"], dict) else None
        return event | {"camera": self.camera_of(source)}

    def _on_event(self, log: str, record: Json, metadata: dict[str, Any]) -> None:
        """Pushes an event that has just been stored. It reads no file, since the alarm after the log is waiting."""
        number = self.logs[log].latest
        if number is not None:
            has_snapshot = record.get("snapshot") == self.logs[log].path(number, ".jpg").name
            event = Event(log, number, to_json(record), has_snapshot, time.time())
            described = self._with_camera(event.as_json()) | {"cursor": cursor_of(event, self._pages.ends())}
            soon(self._loop, self._appliance.hub.push, "live", {"type": "event", "event": described})

    def read(self, log: str, number: int) -> Json | None:
        """Returns an event as the protocol gives it, or None if it is gone or damaged."""
        event = self._pages.read(log, number)
        return self._with_camera(event.as_json()) if event else None

    async def _events(self, call: Call, before: str | None = None, after: str | None = None) -> Json:
        events, more = await self._appliance.workers.run(partial(self._pages.page, before, after))
        return {"events": [self._with_camera(event) for event in events], "more": more}

    def _delete_files(self, log: str, number: int) -> None:
        """Deletes the event last, so that after a failure it is still there to be deleted again."""
        event = self.read(log, number)
        for forget in self.on_deletion:
            forget(self.logs[log].path(number, ".jpg"), event["record"] if event else None)
        self.logs[log].files.delete(number)

    async def _delete(self, call: Call, event: str) -> None:
        log, number = parse_id(event)
        if log not in self.logs:
            raise unknown("event log", log[:100], self.logs)
        await self._appliance.workers.run(partial(self._delete_files, log, number))
        self._appliance.hub.push("live", {"type": "event_deleted", "event": f"{log}/{number}"})

    async def _snapshot(self, request: Request) -> Response:
        log = self.logs.get(request.path_params["log"])
        path = log.path(request.path_params["number"], ".jpg") if log else None
        return await snapshot_response(self._appliance, path)
