"""The server's Live view: what the graph's cameras see, what its nodes answer, and what happened earlier."""

import logging
import os
import re
from pathlib import Path

from nano.errors import InputError
from nano.files import DiskError, disk_errors, write_atomically
from nano.graph.file import GraphFile
from nano.server.appliance import Appliance
from nano.server.state_folder import renew
from nano_plugins.live import past
from nano_plugins.live.boxes import Boxes
from nano_plugins.live.cameras import Cameras
from nano_plugins.live.crossings import Crossings
from nano_plugins.live.incident_files import serve_files
from nano_plugins.live.incidents import Incidents
from nano_plugins.live.rules import Rules
from nano_plugins.live.search import Search
from nano_plugins.live.timeline import Timeline

logger = logging.getLogger(__name__)

_FIRST_DEFAULT_GRAPH = b"""\
# What `nano-edge serve` runs when it is given no --graph. Delete this file to get the original back.
version: 1
nodes:
  webcam: {type: BrowserCamera}
  gate: {type: FrameGate}
  ask:
    type: FrameQuery
    prompts: ["Describe what you see in one sentence."]
    max_new_tokens: 64
edges:
  - webcam -> gate -> ask
"""
"""The default of the first release. A file that still has exactly this is replaced."""

_DEFAULT_GRAPH = b"""\
# What `nano-edge serve` runs when it is given no --graph. Delete this file to get the original back.
# The Live view keeps its rules here.
version: 1
nodes:
  webcam: {type: BrowserCamera}
  gate: {type: FrameGate}
  ask:
    type: FrameQuery
    prompts: ["Describe what you see in one sentence."]
    max_new_tokens: 64
  alerts:
    type: Alerts
edges:
  - webcam -> gate -> ask
  - webcam -> alerts
"""


def _fails_at_its_end(content: bytes, error: InputError) -> bool:
    """Returns whether a missing end would explain the error. Some editors end a whole file without a line break."""
    last_line = content.rstrip().count(b"\n") + 1
    lines = map(int, re.findall(r":(\d+): ", str(error)))
    lacks_edges = b"edges" not in content or "Nothing reaches" in str(error)
    return lacks_edges or any(line >= last_line for line in lines)


def _open_if_whole(appliance: Appliance, path: Path) -> GraphFile | None:
    """Opens a graph file, or returns None if it is missing or as a power cut leaves it. A mistake in it is an error."""
    if not os.path.exists(path):
        return None
    with disk_errors(f"read {path}"):
        content = path.read_bytes()
    is_part_of_default = _DEFAULT_GRAPH[:-2].startswith(content)
    ends_inside_line = not content.rstrip(b"\0").endswith(b"\n")
    if not content.strip() or b"\0\0\0\0" in content or (is_part_of_default and ends_inside_line):
        return None
    try:
        return appliance.choice.open_graph(path)
    except InputError as error:
        if is_part_of_default or (ends_inside_line and _fails_at_its_end(content, error)):
            return None
        raise


def _upgrade(path: Path) -> None:
    """Replaces an earlier release's default graph that nobody has changed. If the disk refuses, that one runs."""
    try:
        if os.path.isfile(path) and path.read_bytes() == _FIRST_DEFAULT_GRAPH:
            write_atomically(path, _DEFAULT_GRAPH)
    except (OSError, DiskError) as error:
        logger.warning("The default graph could not be given its Alerts node. %s", error)


def _open_default_graph(appliance: Appliance) -> GraphFile:
    """Opens the server's own graph file, and makes it if need be. If the disk refuses, a copy in memory serves."""
    path = appliance.folder / "graph.yaml"
    _upgrade(path)
    if whole := _open_if_whole(appliance, path):
        return whole
    if renew(path, _DEFAULT_GRAPH):
        return appliance.choice.open_graph(path)
    with os.fdopen(os.memfd_create("graph"), "wb", buffering=0) as memory:
        memory.write(_DEFAULT_GRAPH)
        graph = appliance.choice.open_graph(f"/proc/self/fd/{memory.fileno()}")
    graph.path = path
    return graph


def install(appliance: Appliance) -> None:
    def provide_graph() -> None:
        if not appliance.graph and appliance.loaded and appliance.loaded.has_vision:
            appliance.graph = _open_default_graph(appliance)

    appliance.hub.add_topic("live")
    appliance.preparations.append(provide_graph)
    cameras = Cameras(appliance)
    Boxes(appliance, cameras)
    incidents = Incidents(appliance, cameras)
    serve_files(appliance, incidents)
    Rules(appliance, cameras, Crossings(appliance, incidents))
    past.install(appliance)
    Search(appliance, Timeline(appliance))
