"""What travels along an edge: data in its envelope, or an interrupt."""

import time
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from PIL import Image

from nano.media.sound import Sound

_INHERITED_METADATA = ("source", "timestamp", "frame")
_MEASURED_DEPTH = 3
_MEASURED_MEMBERS = 256


@dataclass(frozen=True)
class Interrupt:
    """A message that overtakes data, and cancels the work of every plugin that it reaches.

    Sending it starts a new turn, whose number it is given. Data from earlier turns is dropped.
    """

    turn: int = 0


@dataclass(eq=False)
class Message:
    """Data and its envelope. Each edge gets a message of its own, and they share the data."""

    data: Any
    metadata: dict[str, Any]
    turn: int = 0
    replaceable: bool = False
    """Whether it is a live capture itself, such as a frame, as opposed to an answer about one."""
    onset: bool = False
    """Whether it is, or is about, the first change in a still scene."""
    survives_interrupt: bool = False
    sent_at: float = field(default_factory=time.monotonic)

    @property
    def live(self) -> bool:
        """Whether it comes from a source that cannot wait, such as a camera."""
        return self.metadata.get("live") is True

    @property
    def source(self) -> Any:
        """The stream that it belongs to. Each photo is its own `source`, so for photos this is their folder."""
        return getattr(self.metadata.get("frame"), "folder", None) or self.metadata.get("source")

    @property
    def waited(self) -> float:
        return time.monotonic() - self.sent_at

    @property
    def is_sound(self) -> bool:
        return isinstance(self.data, Sound)

    @property
    def is_picture(self) -> bool:
        """Whether the data itself is a frame, an array or an image."""
        if self.is_sound:
            return False
        return isinstance(self.data, Image.Image) or hasattr(self.data, "pixels") or hasattr(self.data, "nbytes")


def wrap(data: Any, metadata: dict[str, Any], sender_name: str, cause: Message | None) -> Message:
    """Puts data into an envelope. What `metadata` leaves out comes from `cause`, the input that is being processed."""
    envelope: dict[str, Any] = {"source": sender_name, "timestamp": time.time()}
    if cause:
        envelope |= {key: cause.metadata[key] for key in _INHERITED_METADATA if key in cause.metadata}
    envelope |= metadata
    survives_interrupt = bool(envelope.pop("survives_interrupt", False))
    envelope.setdefault("live", _is_live(data, envelope.get("frame"), cause))

    message = Message(data, envelope, survives_interrupt=survives_interrupt)
    is_capture = getattr(data, "live", False) is True or (cause is None and "live" in metadata)
    message.replaceable = message.live and is_capture and not message.is_sound
    message.onset = getattr(data, "onset", False) is True or bool(cause and cause.onset)
    return message


def _is_live(data: Any, frame: Any, cause: Message | None) -> bool:
    own = getattr(data, "live", None)
    if isinstance(own, bool):
        return own
    if cause:
        return cause.live
    return getattr(frame, "live", False) is True


def buffers_of(value: Any, depth: int = _MEASURED_DEPTH) -> dict[int, int]:
    """Returns the bytes of each picture, array and text in a value, by its id, so that shared ones count once."""
    value = getattr(value, "pixels", value)
    if isinstance(value, str | bytes | bytearray):
        return {id(value): len(value)}
    if isinstance(value, Image.Image):
        return {id(value): value.width * value.height * len(value.getbands())}
    size = getattr(value, "nbytes", None)
    if isinstance(size, int):
        return {id(value): size}
    buffers: dict[int, int] = {}
    if depth and isinstance(value, dict | list | tuple):
        members = value.values() if isinstance(value, dict) else value
        for member in list(islice(members, _MEASURED_MEMBERS)):
            buffers |= buffers_of(member, depth - 1)
    return buffers
