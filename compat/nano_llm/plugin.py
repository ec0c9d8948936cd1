"""nano's plugin, with the constructor and the thread's methods that NanoLLM's has."""

import inspect
import time
from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import nano
from nano.errors import choose
from nano.graph import control
from nano.graph.plugin import Channels, as_plugin
from nano.graph.topology import downstream
from nano_llm.functions import BotFunctions
from nano_llm.options import logger
from nano_llm.parameters import Parameters, substitute

_DRAIN_SECONDS = 5


class Plugin(nano.Plugin, Parameters):
    """NanoLLM's plugin. Override `process`, or for a source `run`, which goes on until `stop_flag` is set."""

    Instances: ClassVar[WeakKeyDictionary["Plugin", None]] = WeakKeyDictionary()

    def __init__(
        self,
        name: str | None = None,
        title: str | None = None,
        inputs: Channels = 1,
        outputs: Channels = 1,
        relay: bool = False,
        drop_inputs: bool = False,
        threaded: bool = True,
        **kwargs: Any,
    ) -> None:
        # NanoLLM's count of inputs was only a label, so it does not say whether a plugin is a source.
        is_source = type(self).run is not nano.Plugin.run
        inputs = 0 if is_source else (kwargs.get("input_channels", inputs) or 1)
        super().__init__(name, inputs, kwargs.get("output_channels", outputs), relay, drop_inputs, threaded)
        Parameters.__init__(self)
        self.title = title
        self._was_started = False
        Plugin.Instances[self] = None

    def _runner_open(self) -> None:
        """Does nothing. A program's own `open` or `close`, a gripper's perhaps, is not for the runner to call."""

    def _runner_close(self) -> None:
        self._release()

    def _release(self) -> None:
        """Runs when the plugin stops, and after a failure."""

    @property
    def outputs(self) -> list[list[nano.Plugin]]:
        """The receivers on each channel."""
        receivers: list[list[nano.Plugin]] = [[] for _ in self.output_names]
        for connection in self.connections:
            receivers[connection.channel].append(connection.receiver)
        return receivers

    @property
    def num_outputs(self) -> int:
        return len(self.connections)

    def connect(self, plugin: Any, channel: int | str = 0, direction: str = "send", **kwargs: Any) -> "Plugin":  # type: ignore[override]
        if choose("direction", direction, ("send", "receive")) == "receive":
            plugin.connect(self, channel)
            return self
        existing = control.find_connection(self, self._channel(channel), plugin)
        receiver = existing.receiver if existing else to_plugin(plugin, **kwargs)
        return super().connect(receiver, channel, kwargs.get("policy"))

    def add(self, plugin: Any, channel: int | str = 0, **kwargs: Any) -> "Plugin":  # type: ignore[override]
        return self.connect(plugin, channel, **kwargs)

    def disconnect(self, plugin: Any, channel: int | str = 0, direction: str = "send") -> "Plugin":
        if choose("direction", direction, ("send", "receive")) == "receive":
            plugin.disconnect(self, channel)
            return self
        return super().disconnect(plugin, channel)

    def output(self, output: Any, channel: int | str = 0, **metadata: Any) -> Any:
        return None if output is None else super().output(output, channel, **metadata)

    def clear_inputs(self) -> None:
        self.runner.inbox.clear()

    def start(self) -> "Plugin":
        """Starts those downstream first, each by its own `start`, which a program may have overridden."""
        if not self._was_started:
            self._was_started = True
            try:
                for receiver in dict.fromkeys(connection.receiver for connection in self.connections):
                    if not getattr(receiver, "_was_started", False):
                        receiver.start()
                self.runner.open()
            except BaseException:
                self._was_started = False
                raise
            self.runner.launch()
        return self

    def stop(self, timeout: float = 0) -> None:
        """Stops this plugin alone."""
        control.stop(lambda: [self], timeout)

    @property
    def stop_flag(self) -> bool:
        return self.stopping.is_set()

    @stop_flag.setter
    def stop_flag(self, stop: bool) -> None:
        if stop:
            Plugin.stop(self)

    def is_alive(self) -> bool:
        return self.runner.inbox.reader is not None and self.runner.inbox.reader.is_alive()

    def join(self, timeout: float | None = None) -> None:
        """Waits for its thread to end, and then briefly for those downstream to deal with what it sent."""
        started = time.monotonic()
        if self.runner.inbox.reader:
            self.runner.inbox.reader.join(timeout)
        remaining = _DRAIN_SECONDS if timeout is None else started + timeout - time.monotonic()
        control.wait(lambda: downstream([self]), remaining)

    def destroy(self) -> None:
        """Stops it, and takes it out of its graph."""
        self.stop()
        for sender in list(Plugin.Instances):
            for channel, receiver, _ in sender.connections:
                if self in (sender, receiver):
                    sender.disconnect(receiver, channel)
        Plugin.Instances.pop(self, None)

    def state_dict(
        self, config: bool = False, connections: bool = False, hidden: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        state: dict[str, Any] = {"name": self.name, "type": type(self).__name__}
        if config or connections:
            state["connections"] = [
                {"to": receiver.name, "input": 0, "output": channel} for channel, receiver, _ in self.connections
            ]
        if config:
            state |= {"title": self.title or self.name, "inputs": self.input_names, "outputs": self.output_names}
            state["parameters"] = self.parameters
        shown = [name for name, parameter in self.parameters.items() if parameter["controls"] or config or hidden]
        return state | {name: getattr(self, name) for name in shown}

    def apply_substitutions(self, text: str | None) -> str | None:
        return text and substitute(text, [self, *Plugin.Instances], BotFunctions.load())

    def send_alert(self, message: str, **kwargs: Any) -> None:
        logger.warning("%s: %s", self.name, message)

    def send_state(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, as in NanoLLM when no Agent Studio page was open."""

    send_stats = send_client_output = send_state


class Callback(Plugin):
    """A function as a plugin. It gets the metadata if it takes `**kwargs`."""

    def __init__(self, function: Callable[..., Any], threaded: bool = False, **kwargs: Any) -> None:
        super().__init__(**{"name": getattr(function, "__name__", None), **kwargs}, threaded=threaded)
        self.function = function
        try:
            self._takes_metadata = inspect.getfullargspec(function).varkw is not None
        except TypeError:  # Some built-ins have no signature.
            self._takes_metadata = False

    def process(self, input: Any, **metadata: Any) -> Any:
        return self.function(input, **metadata) if self._takes_metadata else self.function(input)


def to_plugin(node: Any, **kwargs: Any) -> nano.Plugin:
    """Returns a plugin as it is, and wraps a function in NanoLLM's Callback."""
    checked = as_plugin(node)
    return checked if checked is node else Callback(node, **kwargs)
