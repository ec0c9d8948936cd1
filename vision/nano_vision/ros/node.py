"""Topics, message types, and nodes that leave the program's own use of rclpy alone."""

import importlib
import itertools
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from nano.errors import InputError, NanoError

POLL_SECONDS = 0.1
_LONGEST_TOPIC = 247

_lock = threading.Lock()
_numbers = itertools.count()
_users: list[Any] = []
"""The shared context, listed once for each open node. Each context costs a DDS participant's threads and sockets."""


def load_rclpy() -> Any:
    try:
        return importlib.import_module("rclpy")
    except ImportError as cause:
        raise InputError(
            f"ROS topics need rclpy for Python {sys.version_info.major}.{sys.version_info.minor}: "
            f"{str(cause).splitlines()[0]}. First run: source /opt/ros/RELEASE/setup.bash"
        ) from None


def topic_name(text: str) -> str:
    name = "/" + text.removeprefix("/")
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", name, re.ASCII) or len(name) > _LONGEST_TOPIC:
        raise InputError("A ROS topic is written as /camera/image_raw: letters, digits and _, with no digit first.")
    return name


def message_type(name: str) -> Any:
    """Returns the message class that package/Name or package/msg/Name stands for."""
    load_rclpy()
    parts = re.fullmatch(r"([a-z]\w*)/(?:msg/)?([A-Z]\w*)", name, re.ASCII)
    if not parts:
        raise InputError(f"A ROS message type is written as geometry_msgs/Twist, not {name!r}.")
    try:
        return getattr(importlib.import_module(f"{parts[1]}.msg"), parts[2])
    except (ImportError, AttributeError):
        raise InputError(f"There is no ROS message type {name}. Source the workspace that has it.") from None


def _join(rclpy: Any) -> Any:
    with _lock:
        context = _users[0] if _users else rclpy.Context()
        if not _users:  # Unlike rclpy.init, this takes no signal, reads no argument and writes no log file.
            context.init(args=[], initialize_logging=False)
        _users.append(context)
        return context


def _leave() -> None:
    with _lock:
        context = _users.pop()
        if not _users:
            context.try_shutdown()


@contextmanager
def open_node() -> Iterator[Any]:
    """Yields a new ROS node. Each user has its own, so that no thread spins a node which another is changing."""
    rclpy = load_rclpy()
    name = f"nano_edge_{os.getpid()}_{next(_numbers)}"
    try:
        context = _join(rclpy)
    except RuntimeError as cause:
        raise NanoError(f"ROS does not start: {cause}") from None
    try:
        node = rclpy.create_node(name, context=context, enable_rosout=False, start_parameter_services=False)
        try:
            yield node
        finally:
            node.destroy_node()
    finally:
        _leave()


class Subscription:
    """A subscription whose messages wait in ROS's own bounded queue until `take`."""

    def __init__(self, node: Any, kind: Any, topic: str, qos: Any) -> None:
        from rclpy.executors import SingleThreadedExecutor

        self._taken: deque[Any] = deque()
        # rclpy reads the callback's signature, which a built-in method lacks.
        node.create_subscription(kind, topic, lambda message: self._taken.append(message), qos)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)

    def take(self) -> Any:
        """Returns the next message, or None after a short wait."""
        self._executor.spin_once(POLL_SECONDS)
        return self._taken.popleft() if self._taken else None

    def close(self) -> None:
        self._executor.shutdown()


def subscribe(node: Any, kind: Any, topic: str, qos: Any) -> closing[Subscription]:
    return closing(Subscription(node, kind, topic, qos))
