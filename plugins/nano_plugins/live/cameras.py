"""Sends each camera's picture and latest answers to the browsers, and a browser's webcam to the graph."""

import asyncio
import json
import time
from functools import partial
from typing import Any

from PIL import Image

from nano import Plugin
from nano.errors import Busy, unknown
from nano.server.appliance import Appliance
from nano.server.http import picture_from_url, picture_to_url
from nano.server.hub import Call, Client, Json
from nano.server.threads import Workers, soon
from nano_plugins import BrowserCamera, FrameGate, FrameQuery
from nano_plugins.live.answers import ANSWERING_NODES, observe_answers
from nano_plugins.live.feed import Feed
from nano_plugins.nodes.sinks import to_json
from nano_vision.frame import Frame

_PREVIEW_SIDE = 640
_FRAME_SECONDS = 0.1
_IDLE_SECONDS = 0.3
_HANDOVER_SECONDS = 3
"""How long a browser may send nothing before another can take over its camera."""


def _preview(frame: Frame) -> str:
    return picture_to_url(Image.fromarray(frame.pixels), _PREVIEW_SIDE)


class Cameras:
    """The cameras of the Live view.

    The graph's threads only leave a note here. Frames are encoded later, and only while somebody is watching.
    """

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._hub = appliance.hub
        self._loop = asyncio.get_running_loop()
        self._unsent: dict[str, Frame] = {}
        self._feeds: dict[str, Feed] = {}
        self._feeders: dict[str, tuple[Client, float]] = {}
        """For each browser camera, the client that sends to it and when it last did."""
        self._questions: list[Json] = []
        self._hub.handle("live.frame", self._receive)
        appliance.preparations.append(self._observe)
        appliance.chores.append(self._keep_pushing)

    def camera_of(self, source: str) -> str | None:
        """Returns the name of the node that a source, as events name it, belongs to."""
        return next((name for name, feed in self._feeds.items() if source in feed.sources), None)

    def cameras_before(self, node: Plugin) -> list[str]:
        """Returns the names of the cameras whose frames can reach a node."""
        senders = node.find_upstream(Plugin)
        return [name for name, feed in self._feeds.items() if feed.is_camera and feed.node in senders]

    def _observe(self) -> None:
        nodes = self._appliance.nodes
        self._feeds = {name: Feed(node) for name, node in nodes.items() if not node.input_names}
        for name, feed in self._feeds.items():
            feed.node.observers.append(partial(self._on_frame, name))
        observe_answers(nodes, self._on_answer)
        # This goes ahead of the status that says ready, or pages would see no cameras.
        soon(self._loop, self._push_cameras)

    def _on_frame(self, camera: str, frame: Any, metadata: dict[str, Any]) -> None:
        if isinstance(frame, Frame):
            self._unsent[camera] = frame
            self._feeds[camera].note(frame)

    def cameras_of(self, node: str, frame: Frame | None) -> list[str]:
        """Returns the cameras that a node's output about a frame belongs to. Two nodes may read the same source."""
        cameras = self.cameras_before(self._appliance.nodes[node])
        return [name for name in cameras if frame and frame.camera in self._feeds[name].sources]

    def _on_answer(self, node: str, answer: Json, metadata: dict[str, Any]) -> None:
        # A chat may be asked anything, so only its latest answer is kept.
        prompt = answer.get("prompt") if isinstance(self._appliance.nodes[node], FrameQuery) else None
        for camera in self.cameras_of(node, metadata.get("frame")):
            message = {"type": "answer", "camera": camera, "node": node, "answer": json.loads(to_json(answer))}
            soon(self._loop, self._hub.push, "live", message, ("answer", camera, node, prompt))

    def _is_outdated(self, slot: tuple[str, ...]) -> bool:
        """Returns whether a slot of the hub holds the answer to a prompt that is no longer asked."""
        node = self._appliance.nodes[slot[2]] if slot[0] == "answer" else None
        return isinstance(node, FrameQuery) and slot[3] not in node.prompts

    def _push_cameras(self) -> None:
        nodes = self._appliance.nodes
        answerers = [node for node in nodes.values() if isinstance(node, ANSWERING_NODES)]
        asked = {camera for node in answerers for camera in self.cameras_before(node)}
        cameras = [
            {"name": name, **feed.describe(), "asked": name in asked}
            for name, feed in self._feeds.items()
            if feed.is_camera
        ]
        queries = [name for name, node in nodes.items() if isinstance(node, FrameQuery)]
        self._hub.push("live", {"type": "cameras", "cameras": cameras, "queries": queries}, ("cameras",))
        self._hub.forget("live", self._is_outdated)

    def _ask_changed_questions(self) -> None:
        """Opens the gates when a question has changed. They would hold back a still scene, and so its first answer."""
        before = self._questions
        nodes = self._appliance.nodes.values()
        self._questions = [node.settings() for node in nodes if isinstance(node, ANSWERING_NODES)]
        if before and before != self._questions:
            for node in nodes:
                if isinstance(node, FrameGate):
                    node.reset()

    async def _keep_pushing(self) -> None:
        encoder = Workers(1)
        while True:
            self._push_cameras()
            self._ask_changed_questions()
            watched = self._hub.is_watched("live")
            if not watched:
                self._hub.forget("live", lambda slot: slot[0] == "frame" and slot[1] in self._unsent)
            for camera in list(self._unsent) if watched else ():
                image = await encoder.run(partial(_preview, self._unsent.pop(camera)))
                self._hub.push("live", {"type": "frame", "camera": camera, "image": image}, ("frame", camera))
            await asyncio.sleep(_FRAME_SECONDS if watched else _IDLE_SECONDS)

    async def _receive(self, call: Call, camera: str, image: str) -> None:
        cameras = {name: node for name, node in self._appliance.nodes.items() if isinstance(node, BrowserCamera)}
        if camera not in cameras:
            raise unknown("browser camera", camera[:100], cameras)
        if not self._appliance.ready:
            return  # As with any camera, frames are dropped while nothing can take them.
        feeder, last = self._feeders.get(camera, (call.client, 0.0))
        if feeder is not call.client and feeder in self._hub.clients and time.monotonic() - last < _HANDOVER_SECONDS:
            raise Busy(f"Another browser is sending its webcam to {camera}.")
        self._feeders[camera] = call.client, time.monotonic()
        await self._appliance.workers.run(lambda: cameras[camera].show(picture_from_url(image)))
