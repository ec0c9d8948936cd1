"""The base class of a graph's nodes."""

import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from nano.arguments import check_integer
from nano.errors import InputError, NanoError, choose
from nano.graph import control
from nano.graph.edge import DELIVERIES, Edge, ReceiverState
from nano.graph.messages import Interrupt, Message, wrap
from nano.graph.ports import Ports
from nano.graph.runner import Runner
from nano.graph.topology import Connection, Topology, connections_of, dependents, downstream, upstream
from nano.graph.turns import current_work, turn_of_output

P = TypeVar("P", bound="Plugin")
Channels = int | str | Sequence[str] | None

ALL_CHANNELS = -1
_SMALLEST_FRAME_SIDE = 1280
"""Frames are never shrunk below this, so that the web UI and other observers have a good picture."""


def _channel_names(channels: Channels) -> list[str]:
    if isinstance(channels, int):
        return [str(number) for number in range(channels)]
    if isinstance(channels, str):
        return [channels]
    return list(channels or ())


class _MetadataCall:
    """Calls a function with its input, and with as much of the metadata as it has parameters for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())[1:]
        except ValueError:  # Some built-ins have no signature.
            parameters = []
        self._function = function
        self._names = [parameter.name for parameter in parameters]
        self.takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self.names_frame = "frame" in self._names
        self.needs_frame = any(each.name == "frame" and each.default is each.empty for each in parameters)

    def __call__(self, message: Message) -> Any:
        metadata = message.metadata
        if not self.takes_all:
            metadata = {name: metadata[name] for name in self._names if name in metadata}
        return self._function(message.data, **metadata)


class Plugin:
    """A node of a graph. Override `process`, or for a source, pass `inputs=0` and override `run`.

    A subclass may declare its ports, as in `class Gate(Plugin, accepts=Frame, produces=Frame)`.
    """

    keyword_options: tuple[str, ...] = ()
    """The names that the constructor takes through `**options`, so that graph files can be checked against them."""
    tunable: tuple[str, ...] = ()
    """The parameters that the web UI may change while the plugin runs. None may name a file, a host or code."""

    _declared_ports: ClassVar[Ports] = Ports()
    _declared_delivery: ClassVar[str | None] = None

    def __init_subclass__(
        cls, accepts: Any = None, produces: Any = None, delivery: str | None = None, **keywords: Any
    ) -> None:
        super().__init_subclass__(**keywords)
        parent = next(base for base in cls.__mro__[1:] if issubclass(base, Plugin))
        # A subclass that handles data in its own way does not inherit its parent's types, which may no longer hold.
        overrides = any(getattr(cls, name) is not getattr(parent, name) for name in ("process", "run", "output"))
        if overrides or accepts is not None or produces is not None:
            cls._declared_ports = Ports.declare(accepts, produces)
        if overrides and cls.largest_frame_side is parent.largest_frame_side:
            cls.largest_frame_side = Plugin.largest_frame_side  # type: ignore[method-assign]
        if delivery is not None:
            cls._declared_delivery = choose("delivery", delivery, DELIVERIES)

    def __init__(
        self,
        name: str | None = None,
        inputs: Channels = 1,
        outputs: Channels = 1,
        relay: bool = False,
        drop_inputs: bool = False,
        threaded: bool = True,
    ) -> None:
        self.name = name or type(self).__name__
        self.input_names = _channel_names(inputs)
        self.output_names = _channel_names(outputs)
        self.relay = relay
        self.drop_inputs = drop_inputs
        self.threaded = threaded
        self.interrupted = False
        self.observers: list[Callable[[Any, dict[str, Any]], None]] = []
        """Functions that see every output and its metadata, on the plugin's thread, without being in the graph."""
        self.runner = Runner(self)
        self._topology = Topology({self: []})

    # What a subclass overrides

    def process(self, input: Any, **metadata: Any) -> Any:
        """Handles one input. A result other than None goes to channel 0."""
        raise NotImplementedError(f"{self.name} has no process method.")

    def run(self) -> None:
        """Runs a source, which calls `output` until `stopping` is set or it has no more."""
        raise NotImplementedError(f"{self.name} has no inputs, so it needs a run method.")

    def open(self) -> None:
        """Takes the models, files and devices that the plugin needs: at the start, and again after a failure."""

    def close(self) -> None:
        """Gives back what `open` took."""

    def handle_interrupt(self, interrupt: Interrupt) -> None:
        """Cancels work that goes on outside `process`. It is called at once, on the interrupting thread."""

    def check_senders(self, senders: list[tuple["Plugin", str]]) -> None:
        """Raises a NanoError if the plugin cannot work with these senders, each with the name of its output."""

    def largest_frame_side(self) -> int | None:
        """Returns the longest side of a frame that the plugin can use: None for any, and 0 if it looks at none.

        That includes the frames that come with answers. A camera shrinks its frames to the most that its graph can use.
        """
        return None

    def settings(self) -> dict[str, Any]:
        """Returns the current value of each tunable parameter, as JSON would hold it."""
        return {name: getattr(self, name) for name in self.tunable}

    def tune(self, *args: Any, **values: Any) -> None:
        """Takes every tunable parameter by name, on another thread. To refuse them, raise before changing any."""
        for name, value in values.items():
            setattr(self, name, value)

    # Messages

    def input(self, input: Any = None, **metadata: Any) -> Any:
        """Queues an input. A plugin that is not threaded processes it at once, and returns the result."""
        if isinstance(input, Interrupt):
            return control.interrupt(lambda: downstream([self]))
        message = wrap(input, metadata, self.name, cause=None)
        message.turn = turn_of_output()
        if not self.threaded:
            return self.runner.call(message)
        self.runner.receive(self._own_edge, message)
        return None

    __call__ = input

    def output(self, output: Any, channel: int | str = 0, **metadata: Any) -> Any:
        """Sends a value, with the `source`, `timestamp`, `frame` and `live` of any input that is being processed."""
        number = ALL_CHANNELS if channel == ALL_CHANNELS else self._channel(channel)
        connections = [each for each in self.connections if number in (each.channel, ALL_CHANNELS)]
        self.runner.count_output()
        if isinstance(output, Interrupt):
            return control.interrupt(lambda: downstream(connection.receiver for connection in connections))
        work = current_work()
        message = wrap(output, metadata, self.name, cause=work.message if work else None)
        message.turn = turn_of_output()
        for observe in self.observers:
            observe(output, dict(message.metadata))
        for connected_channel, receiver, edge in connections:
            edge.sent += 1
            addressed = message.metadata | {"sender": self, "channel": connected_channel}
            receiver.runner.receive(edge, replace(message, metadata=addressed))
        return output

    def interrupt(self, clear_inputs: bool = True, recursive: bool = True, block: bool | None = None) -> None:
        """Sets `interrupted`, which a long `process` should poll. Unless `block` is False, waits up to 5 s for it."""
        control.interrupt(lambda: downstream([self]) if recursive else [self], clear_inputs, block is not False)

    # Reports

    def report_problem(self, problem: str | BaseException, lasting: bool = False) -> None:
        """Logs a problem, and shows it in the server's health.

        By default it counts as an error, and shows until an input succeeds. A `lasting` one is a state, such as a lost
        connection: it is logged once, is not counted, and shows until `clear_problem`.
        """
        if lasting:
            self.runner.set_lasting_problem(str(problem))
        else:
            self.runner.report(NanoError(problem) if isinstance(problem, str) else problem)

    def clear_problem(self) -> None:
        self.runner.set_lasting_problem(None)

    def report_drop(self, reason: str) -> None:
        """Counts an input that the plugin chose not to pass on. Use a few fixed reasons, since each has a counter."""
        self.runner.count_drop(reason)

    def set_unfinished(self, unfinished: bool) -> None:
        """Says whether the plugin has work left outside `process`. A run over files lasts until it has none."""
        self.runner.inbox.set_unfinished(unfinished)

    # Memory

    def claim_memory(self, size: int) -> None:
        """Sets the plugin's share of the memory plan, in bytes. It holds from the plugin's start to its stop.

        Call it in the constructor, so that models leave room. A later call raises a NanoError if there is none.
        """
        self.runner.memory.ask(check_integer("size", size, 0))

    def frame_side_wanted(self) -> int | None:
        """Returns the longest side of a frame that any plugin downstream can use, or None for the full size."""
        receivers = downstream(connection.receiver for connection in self.connections)
        sides = [plugin.largest_frame_side() for plugin in receivers]
        if not sides or None in sides:
            return None
        return max([_SMALLEST_FRAME_SIDE, *filter(None, sides)])

    # The plugin's place in its graph

    @property
    def connections(self) -> list[Connection]:
        return connections_of(self)

    @property
    def stopping(self) -> threading.Event:
        return self.runner.stopping

    def connect(self: P, plugin: "Plugin | Callable[..., Any]", channel: int | str = 0, policy: str | None = None) -> P:
        """Sends a channel to a plugin or a function. Returns this plugin, so `a.add(b).add(c)` fans out."""
        number = self._channel(channel)
        existing = control.find_connection(self, number, plugin)
        control.connect(self, number, existing.receiver if existing else as_plugin(plugin), policy)
        return self

    add = connect

    def disconnect(self: P, plugin: "Plugin | Callable[..., Any]", channel: int | str = 0) -> P:
        """Removes an edge. The receiver can be connected again, and otherwise stops when this plugin does."""
        control.disconnect(self, self._channel(channel), plugin)
        return self

    def start(self: P) -> P:
        """Starts this plugin and all downstream. If one cannot open, none is started."""
        control.start([self])
        return self

    def stop(self, timeout: float = control.WAIT_SECONDS) -> None:
        """Stops this plugin and all downstream, for good. Inputs that are still waiting are dropped."""
        control.stop(lambda: dependents([self]), timeout)

    def find(self, type: type[P]) -> P | None:
        """Returns the first plugin of a type, from this one downstream."""
        return next((plugin for plugin in downstream([self]) if isinstance(plugin, type)), None)

    def find_upstream(self, type: type[P]) -> list[P]:
        """Returns the plugins of a type whose messages can reach this one, nearest first."""
        return [plugin for plugin in upstream(self) if isinstance(plugin, type)]

    def has_finished(self) -> bool:
        """Returns whether the plugin's thread has ended, as a source's does at the end of its file."""
        return self.runner.finished

    def _channel(self, channel: int | str) -> int:
        if isinstance(channel, str):
            return self.output_names.index(choose(f"output of {self.name}", channel, self.output_names))
        if not 0 <= channel < len(self.output_names):
            raise InputError(f"{self.name} has {len(self.output_names)} outputs, so there is no channel {channel}.")
        return channel

    # What the runner and the topology use

    @cached_property
    def _own_edge(self) -> Edge:
        """The edge for `input`, which has no sender."""
        return self.runner.inbox.add_edge("latest" if self.drop_inputs else "auto")

    @cached_property
    def _process(self) -> _MetadataCall:
        return _MetadataCall(self.function if isinstance(self, Callback) else self.process)

    def _runner_open(self) -> None:
        self.open()

    def _runner_close(self) -> None:
        self.close()

    def _runner_process(self, message: Message) -> Any:
        result = self._process(message)
        if self.output_names and result is not None:
            self.output(result)
        if self.output_names and self.relay and message.data is not None:
            self.output(message.data)
        return result

    def _runner_describe(self) -> ReceiverState:
        is_sink = not self.output_names
        # Most plugins take **metadata. One at the end of a graph is likely to raise alerts, and must miss no answer.
        looks_at_frames = self._process.names_frame or (self._process.takes_all and bool(self.connections))
        delivery = self._declared_delivery or ("newest" if looks_at_frames and not is_sink else "queued")
        return ReceiverState(delivery, is_sink, self._process.needs_frame)


class Callback(Plugin):
    """A plain function as a plugin. By default it runs on its sender's thread."""

    def __init__(self, function: Callable[..., Any], threaded: bool = False) -> None:
        super().__init__(getattr(function, "__name__", None), threaded=threaded)
        self.function = function


def as_plugin(node: Any) -> Plugin:
    """Returns a plugin as it is, and wraps a function in one."""
    if isinstance(node, type) or not callable(node):
        raise InputError(f"Expected a plugin or a function, not {node!r}.")
    return node if isinstance(node, Plugin) else Callback(node)
