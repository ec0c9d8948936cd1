"""Reads frames from a ROS topic."""

import threading
import time
from collections.abc import Iterator
from typing import Any

from nano.errors import InputError
from nano.media.limits import check_size
from nano_vision.backlog import Backlog, Received, backlog_bytes, filling
from nano_vision.capture import Capture
from nano_vision.frame import Frame, Header
from nano_vision.outage import Outage
from nano_vision.ros.node import POLL_SECONDS, message_type, open_node, subscribe
from nano_vision.ros.pictures import rgb

_PICTURE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_COPIES = 3
"""ROS keeps a message as it came and as it waits, and converting it makes another copy."""


def _published_as(node: Any, topic: str) -> tuple[str, Any] | None:
    """Returns the topic's type and the reliability to subscribe with, or None if nothing publishes it.

    That is best effort, as for sensor data, unless every publisher is reliable: best effort loses most large pictures.
    """
    from rclpy.qos import ReliabilityPolicy

    publishers = node.get_publishers_info_by_topic(topic)
    publishers = [each for each in publishers if each.topic_type in _PICTURE_TYPES] or publishers
    if not publishers:
        return None
    reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
    kind = min(each.topic_type for each in publishers)
    return kind, ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT


def _messages(topic: str, stopping: threading.Event, timeout: float, outage: Outage) -> Iterator[Any]:
    """Yields messages until the topic's type or reliability changes.

    It stays subscribed through a silence, since a picture may come only once.
    """
    from rclpy.qos import QoSProfile

    heard = time.monotonic()
    with open_node() as node:
        offer = _published_as(node, topic)
        while not offer or offer[0] not in _PICTURE_TYPES:
            if offer:
                outage.begin(f"it carries {offer[0]}, not {' or '.join(_PICTURE_TYPES)}")
            elif time.monotonic() - heard >= timeout:
                outage.begin("nothing publishes it. Check `ros2 topic list` and ROS_DOMAIN_ID")
            if stopping.wait(POLL_SECONDS):
                return
            offer = _published_as(node, topic)
        kind, reliability = offer
        with subscribe(node, message_type(kind), topic, QoSProfile(depth=1, reliability=reliability)) as subscription:
            heard = time.monotonic()
            while not stopping.is_set():
                message = subscription.take()
                if message is not None:
                    yield message
                    heard = time.monotonic()
                elif _published_as(node, topic) not in (None, offer):
                    return
                elif time.monotonic() - heard >= timeout:
                    outage.begin(f"it was silent for {timeout:g} s")


def _frame(capture: Capture, item: Received) -> Frame:
    message = item.payload
    if hasattr(message, "encoding"):  # A compressed picture borrows its memory while it is decoded.
        check_size(message.width, message.height, "its picture")
        capture.claim(message.width, message.height, backlog_bytes(item.size) + _COPIES * item.size)
    pixels = rgb(message)
    height, width = pixels.shape[:2]
    capture.claim(width, height, backlog_bytes(item.size) + _COPIES * item.size)
    stamp = message.header.stamp
    return capture.frame(pixels, item.number, item.captured, Header(stamp.sec, stamp.nanosec, message.header.frame_id))


def ros_frames(capture: Capture, topic: str) -> Iterator[Frame]:
    """Yields frames until a stop. They are timed by their arrival, because a stamp may be simulated or zero.

    The newest is given out however long it has waited, since a picture may come only once.
    """

    def read(done: threading.Event) -> Iterator[Received]:
        while not done.is_set():
            for message in _messages(topic, done, capture.timeout, capture.outage):
                yield Received(message, len(message.data), next(capture.numbers), time.monotonic())

    backlog = Backlog(capture.count_skip)
    with filling(backlog, read):
        while not capture.stopping.is_set():
            item = backlog.take()
            if not item or item.captured < capture.due:
                continue
            try:
                frame = _frame(capture, item)
            except InputError as error:
                capture.outage.begin(str(error))
                continue
            yield frame
