"""A tool with which a model publishes to one topic, within the user's limits."""

import inspect
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Annotated, Any, Literal

from pydantic import Field

from nano.arguments import check_integer
from nano.chat.tools.tool import Tool
from nano.errors import InputError, NanoError
from nano_plugins.nodes.ros.messages import MessageForm
from nano_vision.frame import Header
from nano_vision.ros.node import POLL_SECONDS, open_node, topic_name

_DISCOVERY_SECONDS = 3
_DEPTH = 10
_LIMIT_FORMS: dict[type, str] = {
    float: "{min: A, max: B} or ",
    int: "{min: A, max: B} or ",
    str: "{max_length: N} or ",
    bool: "",
}


def _argument_type(form: MessageForm, path: str, limit: Any) -> Any:
    """Returns the type of a field's argument, with its limit. The model is shown it, and calls are checked by it."""
    kind = form.types[path]
    keys = set(limit) if isinstance(limit, Mapping) else None
    if isinstance(limit, list) and limit:
        return Literal[tuple(form.checked(path, value) for value in limit)]
    if kind in (int, float) and keys == {"min", "max"}:
        least = form.checked(path, limit["min"])
        most = form.checked(path, limit["max"])
        if least > most:
            raise InputError(f"The min of {path} is above its max.")
        return Annotated[kind, Field(ge=least, le=most)]
    if kind is str and keys == {"max_length"}:
        return Annotated[str, Field(max_length=check_integer("max_length", limit["max_length"], 1))]
    raise InputError(f"The limit of {path} must be {_LIMIT_FORMS[kind]}a list of the values allowed.")


class _Sender:
    """Publishes a tool's messages. It joins ROS at the first, and stays for as long as it exists."""

    def __init__(self, topic: str, form: MessageForm) -> None:
        self._topic = topic
        self._form = form
        self._lock = threading.Lock()
        self._publisher: Any = None
        self._stack = ExitStack()
        weakref.finalize(self, self._stack.close)

    def send(self, values: Mapping[str, Any]) -> None:
        with self._lock:
            if self._publisher is None:
                node = self._stack.enter_context(open_node())
                self._publisher = node.create_publisher(self._form.kind, self._topic, _DEPTH)
            deadline = time.monotonic() + _DISCOVERY_SECONDS
            while not self._publisher.get_subscription_count():
                if time.monotonic() > deadline:
                    raise NanoError(f"Nothing listens to {self._topic}, so nothing was sent.")
                time.sleep(POLL_SECONDS)
            self._publisher.publish(self._form.fill(values, Header.at(time.time())))


class RosTool(Tool):
    """A tool that publishes to one topic. The model gives a value for each field in `limits`, and chooses no more."""

    def __init__(
        self, name: str, description: str, topic: str, message: str, limits: dict[str, Any], repeatable: bool = False
    ) -> None:
        if not all(isinstance(text, str) for text in (name, description, topic, message)):
            raise InputError("The name, description, topic and message of a ROS tool must be text.")
        if not isinstance(limits, Mapping):
            raise InputError("limits must map each field to its limit, as in {linear.x: {min: -0.2, max: 0.2}}.")
        topic = topic_name(topic)
        form = MessageForm(message, limits)
        sender = _Sender(topic, form)
        paths = {path.replace(".", "_"): path for path in limits}
        if len(paths) < len(limits):
            raise InputError(f"Two of the fields of {name} differ only by . and _, so the model could not name both.")

        def publish(**arguments: Any) -> str:
            sender.send({paths[argument]: value for argument, value in arguments.items()})
            return f"Sent to {topic}."

        publish.__annotations__ = {
            argument: _argument_type(form, path, limits[path]) for argument, path in paths.items()
        }
        parameters = [inspect.Parameter(argument, inspect.Parameter.KEYWORD_ONLY) for argument in paths]
        publish.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        super().__init__(publish, name, description, repeatable=repeatable)


def ros_tool(parameters: Mapping[str, Any]) -> RosTool:
    """Makes a RosTool from a graph file's mapping."""
    *wanted, optional = inspect.signature(RosTool).parameters
    unexpected = set(parameters) - {*wanted, optional}
    wrong = unexpected or set(wanted) - set(parameters)
    if wrong:
        keys = f"{', '.join(wanted)}, and perhaps {optional}"
        raise InputError(f"Each of ros_tools has exactly these keys: {keys}. Check {min(wrong)!r}.")
    return RosTool(**parameters)
