"""The server's Live view: what the graph's cameras see, what its nodes answer, and what happened earlier."""

from nano.files import write_atomically
from nano.server.appliance import Appliance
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


def install(appliance: Appliance) -> None:
    def provide_graph() -> None:
        if not appliance.graph and appliance.loaded and appliance.loaded.has_vision:
            path = appliance.folder / "graph.yaml"
            if not path.exists():
                write_atomically(path, _DEFAULT_GRAPH)
            appliance.graph = appliance.choice.open_graph(path)

    appliance.hub.add_topic("live")
    appliance.preparations.append(provide_graph)
    Cameras(appliance)
    Search(appliance, Timeline(appliance))
