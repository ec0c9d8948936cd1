"""The few small frames from which a model that watches video describes an incident."""

from dataclasses import replace

import numpy as np
from PIL import Image

from nano import Video
from nano_plugins.nodes.alerts.recent_frames import RecentFrames, clock_of
from nano_vision.frame import Frame
from nano_vision.zones import Region

_FRAMES = 4
_LONGEST_SIDE = 512
CLIP_BYTES = _FRAMES * 3 * _LONGEST_SIDE**2


class IncidentClip:
    """Keeps frames that are spread evenly over an incident, however long it lasts."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._kept = RecentFrames()
        self._kept.capacity = _FRAMES

    def add(self, frame: Frame) -> None:
        image = Image.fromarray(self._region.view(frame.pixels))
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        self._kept.add(replace(frame, pixels=np.asarray(image), cutout=None))

    def video(self) -> Video | None:
        """Returns the clip, or None if the incident was seen only once."""
        frames = self._kept.frames
        times = [clock_of(frame) - clock_of(frames[0]) for frame in frames]
        return Video(frames, times) if len(frames) > 1 else None
