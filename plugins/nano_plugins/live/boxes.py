"""Sends the latest boxes of the graph's Detector nodes to the browsers, with their zones, masks and lines."""

import asyncio
from functools import partial
from typing import Any

from nano.server.appliance import Appliance
from nano.server.hub import Json
from nano.server.threads import soon
from nano_plugins.live.cameras import Cameras
from nano_plugins.nodes.detector import Detector


def _first_message(name: str, node: Detector, camera: str) -> Json:
    region, line = node.region, node.line
    return {
        "type": "boxes",
        "camera": camera,
        "node": name,
        "detections": [],
        "zone": region.zone and region.zone.as_json(),
        "masks": [mask.as_json() for mask in region.masks],
        "line": line and line.as_json(),
        "crossings": line and dict.fromkeys(line.directions, 0),
    }


class Boxes:
    """Keeps one message for each Detector and camera up to date."""

    def __init__(self, appliance: Appliance, cameras: Cameras) -> None:
        self._appliance = appliance
        self._cameras = cameras
        self._loop = asyncio.get_running_loop()
        self._messages: dict[tuple[str, str, str], Json] = {}
        appliance.preparations.append(self._observe)

    def _observe(self) -> None:
        for name, node in self._appliance.nodes.items():
            if isinstance(node, Detector):
                node.observers.append(partial(self._on_output, name, node))

    def _on_output(self, name: str, node: Detector, output: Any, metadata: dict[str, Any]) -> None:
        frame = metadata.get("frame")
        if not isinstance(output, dict) or not frame or frame.cutout:  # A box within a crop is not one of the picture.
            return
        change = {"crossings": output["totals"]} if "totals" in output else {"detections": output["detections"]}
        for camera in self._cameras.cameras_of(name, frame):
            slot = ("boxes", camera, name)
            self._messages[slot] = (self._messages.get(slot) or _first_message(name, node, camera)) | change
            soon(self._loop, self._appliance.hub.push, "live", self._messages[slot], slot)
