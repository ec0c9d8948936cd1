"""nano's agent, whose pipeline a subclass assigns after its constructor has run."""

from collections.abc import Sequence
from typing import Any

import nano
from nano.arguments import as_list
from nano_llm.plugin import to_plugin


def Pipeline(plugins: Sequence[Any]) -> list[nano.Plugin] | None:
    """Chains plugins or functions on channel 0, and returns the first, in a list."""
    return nano.Pipeline([to_plugin(plugin) for plugin in plugins]) or None


class Agent(nano.Agent):
    """NanoLLM's agent. It starts each plugin through that plugin's own `start`."""

    def __init__(self, pipeline: Any = (), **kwargs: Any) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.save_mermaid = kwargs.get("save_mermaid")

    @property
    def pipeline(self) -> list[nano.Plugin]:
        return self._pipeline

    @pipeline.setter
    def pipeline(self, roots: Any) -> None:
        self._pipeline = [to_plugin(root) for root in as_list(roots)]

    def start(self) -> "Agent":
        if self.save_mermaid:
            self.to_mermaid(self.save_mermaid)
        for root in self.pipeline:
            root.start()
        self._topology().running = True
        return self

    def run(self, timeout: float | None = None) -> "Agent":
        """Runs until its sources end, or Ctrl+C. After a `timeout` it returns with the graph still running."""
        if timeout is None:
            super().run()
            return self
        self.start()
        for root in self.pipeline[:1]:
            root.runner.join(timeout)
        return self
