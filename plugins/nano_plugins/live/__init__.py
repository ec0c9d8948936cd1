"""The server's Live view: what the graph's cameras see, what its nodes answer, and what happened earlier."""

import os
import re
from pathlib import Path

from nano.errors import InputError
from nano.files import disk_errors
from nano.graph.file import GraphFile
from nano.server.appliance import Appliance
from nano.server.state_folder import renew
from nano_plugins.live.cameras import Cameras
from nano_plugins.live.search import Search
from nano_plugins.live.timeline import Timeline

_DEFAULT_GRAPH = b"""\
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


def _open_default_graph(appliance: Appliance) -> GraphFile:
    """Opens the server's own graph file, and makes it if need be. If the disk refuses, a copy in memory serves."""
    path = appliance.folder / "graph.yaml"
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
    Cameras(appliance)
    Search(appliance, Timeline(appliance))
