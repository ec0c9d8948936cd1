"""A harness for a plugin's own tests."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from nano.graph.agent import Agent
from nano.graph.plugin import Plugin
from nano.graph.topology import output_types

_POLL_SECONDS = 0.01


def run_plugin(
    plugin: Plugin,
    inputs: Iterable[Any] = (),
    *,
    channel: int | str = 0,
    count: int | None = None,
    timeout: float = 30,
    **metadata: Any,
) -> list[Any]:
    """Starts a plugin, gives it each input in turn, stops it, and returns what it put out on `channel`.

    A graph logs a plugin's exception and carries on. Here the first one is raised, whether it comes from the plugin or
    from one downstream, and so is a reported problem. A source runs to its end, or until it has put out `count` values.
    """
    outputs: list[Any] = []
    errors: list[BaseException] = []
    agent = Agent(plugin)
    for node in agent.plugins:
        node.runner.error_listeners.append(errors.append)
    if plugin.output_names:
        plugin.connect(lambda value: outputs.append(value), channel)
    deadline = time.monotonic() + timeout

    def is_over() -> bool:
        return bool(errors) or (count is not None and len(outputs) >= count)

    agent.start()
    try:
        for value in inputs:
            plugin.input(value, **(_camera_metadata(value) | metadata))
            _wait(agent, is_over, deadline)  # One at a time, so that live frames do not replace each other.
            if is_over():
                break
        _wait(agent, is_over, deadline)
    finally:
        agent.stop()
    if errors:
        raise errors[0]
    _check_types(plugin, channel, outputs)
    return outputs[:count]


def _camera_metadata(value: Any) -> dict[str, Any]:
    """Returns the metadata that a camera would send with a frame."""
    if not all(hasattr(value, name) for name in ("pixels", "source", "time")):
        return {}
    return {"source": value.source, "timestamp": value.time, "frame": value}


def _wait(agent: Agent, is_over: Callable[[], bool], deadline: float) -> None:
    while not is_over() and not agent.wait(_POLL_SECONDS):
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"{agent.pipeline[0].name} did not finish in time. Raise timeout, or give an endless source a count."
            )


def _check_types(plugin: Plugin, channel: int | str, outputs: list[Any]) -> None:
    for value in outputs:
        if not isinstance(value, output_types(plugin, plugin._channel(channel))):
            raise TypeError(f"{plugin.name} put out a {type(value).__name__}, which is not among what it produces.")
