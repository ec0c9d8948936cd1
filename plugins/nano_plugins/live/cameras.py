"""Each camera's picture and latest answers for the browsers, and a browser's webcam for the graph."""

import asyncio
import json
import time
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from nano import Plugin
from nano.errors import Busy, unknown
from nano.server.appliance import Appliance
from nano.server.http import picture_from_url, picture_to_url
from nano.server.hub import Call, Client, Json
from nano.server.threads import Workers, soon
from nano_plugins import BrowserCamera, ClipLabels, FrameGate, FrameQuery, VideoSource
from nano_plugins.nodes.sinks import to_json
from nano_vision.frame import Frame

_SIDE, _FRAME_SECONDS, _IDLE_SECONDS = 640, 0.1, 0.3
_HANDOVER_SECONDS = 3
"""For how long a browser may send nothing before another can take over its camera."""


def answering(nodes: dict[str, Plugin]) -> list[Plugin]:
    return [node for node in nodes.values() if isinstance(node, FrameQuery | ClipLabels)]


def _preview(frame: Frame) -> str:
    return picture_to_url(Image.fromarray(frame.pixels), _SIDE)


class Cameras:
    """The graph's threads only leave a note here. Frames are encoded later, and only while somebody is watching."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance, self._hub, self._loop = appliance, appliance.hub, asyncio.get_running_loop()
        self._unsent: dict[str, Frame] = {}
        self._node_of: dict[str, str] = {}
        self._feeders: dict[str, tuple[Client, float]] = {}
        self._questions: list[Json] = []
        self._hub.handle("live.frame", self._receive)
        appliance.preparations.append(self._observe)
        appliance.chores.append(self._keep_pushing)

    def _observe(self) -> None:
        for name, node in self._appliance.nodes.items():
            if not node.input_names:
                node.observers.append(partial(self._on_frame, name))
        for node in answering(self._appliance.nodes):
            node.observers.append(partial(self._on_answer, node.name))
        soon(self._loop, self._push_cameras)  # ahead of the status that says ready, or pages would see no cameras

    def _on_frame(self, camera: str, frame: Any, metadata: dict[str, Any]) -> None:
        if isinstance(frame, Frame):
            self._unsent[camera], self._node_of[frame.camera] = frame, camera

    def _on_answer(self, node: str, answer: Json, metadata: dict[str, Any]) -> None:
        if (frame := metadata.get("frame")) and (camera := self._node_of.get(frame.camera)):
            message = {"type": "answer", "camera": camera, "node": node, "answer": json.loads(to_json(answer))}
            soon(self._loop, self._hub.push, "live", message, ("answer", camera, node, answer.get("prompt")))

    def _is_outdated(self, slot: tuple[str, ...]) -> bool:
        """Whether it holds the answer to a prompt that is no longer asked."""
        node = self._appliance.nodes[slot[2]] if slot[0] == "answer" else None
        return isinstance(node, FrameQuery) and slot[3] not in node.prompts

    def _push_cameras(self) -> None:
        nodes, seen = self._appliance.nodes, list(self._node_of.values())
        cameras = [
            {"name": name, "problem": node.runner.problem, "browser": isinstance(node, BrowserCamera)}
            for name, node in nodes.items()
            if isinstance(node, VideoSource | BrowserCamera) or name in seen
        ]
        queries = [name for name, node in nodes.items() if isinstance(node, FrameQuery)]
        self._hub.push("live", {"type": "cameras", "cameras": cameras, "queries": queries}, ("cameras",))
        self._hub.forget("live", self._is_outdated)

    def _ask_changed_questions(self) -> None:
        """A gate would hold back a still scene, and with it the first answer to a new question."""
        before, self._questions = self._questions, [node.settings() for node in answering(self._appliance.nodes)]
        if before and before != self._questions:
            for node in self._appliance.nodes.values():
                if isinstance(node, FrameGate):
                    node.reset()

    async def _keep_pushing(self) -> None:
        encoder = Workers(1)
        while True:
            self._push_cameras()
            self._ask_changed_questions()
            if not (watched := self._hub.is_watched("live")):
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
            return  # as with any camera, frames are dropped while nothing can take them
        feeder, last = self._feeders.get(camera, (call.client, 0.0))
        if feeder is not call.client and feeder in self._hub.clients and time.monotonic() - last < _HANDOVER_SECONDS:
            raise Busy(f"Another browser is sending its webcam to {camera}.")
        self._feeders[camera] = call.client, time.monotonic()
        await self._appliance.workers.run(lambda: cameras[camera].show(np.asarray(picture_from_url(image).image())))
