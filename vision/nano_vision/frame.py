"""A picture from a camera or a file, with where and when it was taken."""

import io
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nano.arrays import Array


class Header(NamedTuple):
    """The header of a ROS message. The stamp stays two integers, since a float would lose its nanoseconds."""

    sec: int
    nanosec: int
    frame_id: str = ""

    @staticmethod
    def at(seconds: float) -> "Header":
        return Header(*divmod(round(seconds * 1e9), 10**9))

    def as_json(self) -> dict[str, Any]:
        return {"stamp": {"sec": self.sec, "nanosec": self.nanosec}, "frame_id": self.frame_id}


class Cutout(NamedTuple):
    """The origin of a frame that was cut out of another."""

    whole: "Frame"
    detection: dict[str, Any]
    """The object that it shows, as events describe one."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture and its origin. It is read-only, because every branch of a graph gets the same one."""

    pixels: Array = field(repr=False)
    """The picture, as uint8 RGB [height, width, 3]. It is not copied, so its maker must not reuse the array."""
    source: str
    number: int
    """Its place in the source, counted from 0 and including frames that were skipped."""
    time: float
    """When it was taken, in seconds: since 1970 for a camera or a photo, and from its start for a video file."""
    arrival: float = field(default_factory=monotonic)
    """When it was read, by `time.monotonic`."""
    live: bool = False
    """Whether a newer frame may replace this one while it waits."""
    folder: str | None = None
    """The folder or glob that a photo came from. A photo's source is its own file."""
    onset: bool = False
    """Whether it is the first change in a still scene. The change may be over before a busy model looks again."""
    header: Header | None = None
    """The header of a frame from ROS."""
    cutout: Cutout | None = None

    def __post_init__(self) -> None:
        if isinstance(self.pixels, np.ndarray) and self.pixels.flags.writeable:
            view = self.pixels.view()  # The caller's own array stays writable.
            view.flags.writeable = False
            object.__setattr__(self, "pixels", view)

    @property
    def camera(self) -> str:
        """The name of the stream that it belongs to, which all the photos of one folder share."""
        return self.folder or self.source

    def jpeg(self) -> bytes:
        file = io.BytesIO()
        Image.fromarray(self.pixels).save(file, "JPEG", quality=85)
        return file.getvalue()
