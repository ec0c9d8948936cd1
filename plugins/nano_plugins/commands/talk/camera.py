"""Keeps a camera's latest frame for `talk`."""

import argparse
import threading
import time
from typing import Any

from nano import Agent, NanoLLM, Plugin
from nano.arrays import Array
from nano.errors import InputError, NanoError
from nano_plugins.nodes.lazy_model import LazyModel
from nano_plugins.nodes.video_source import VideoSource
from nano_vision.address import parse_address
from nano_vision.frame import Frame

_INTERVAL = 0.25
_STALE_SECONDS = 5.0
_FIRST_FRAME_SECONDS = 10.0


class Camera(Plugin, accepts=Frame):
    """Reads a video input in the background. A file's last frame stays for good."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(outputs=0)
        address = parse_address(args.video_input)
        options = {"size": args.video_size, "rate": args.video_rate, "format": args.video_format}
        self._source = VideoSource(address, _INTERVAL if address.is_live else None, **options)
        self._source.check_file()
        self._agent = Agent(self._source.connect(self))
        self._side: int | None = None
        self._frame: Frame | None = None
        self._has_frame = threading.Event()

    def largest_frame_side(self) -> int | None:
        return self._side

    def process(self, input: Frame, **metadata: Any) -> None:
        self._frame = input
        self._has_frame.set()

    def begin(self, model: NanoLLM) -> None:
        """Starts to read, and waits a while for the first frame. A camera that is absent may come later."""
        if not model.has_vision:
            raise InputError(f"{model.config.name} cannot see pictures. Leave out --model or --video-input.")
        self._side = LazyModel(model, {}).largest_picture_side
        self._agent.start()
        self._has_frame.wait(_FIRST_FRAME_SECONDS)

    def end(self) -> None:
        self._agent.stop()

    def latest(self) -> Array:
        """Returns the latest frame's pixels, and never those of a camera that has since been lost."""
        frame = self._frame
        if frame is None or (self._source.address.is_live and time.monotonic() - frame.arrival > _STALE_SECONDS):
            raise NanoError(f"{self._source.name} gives no frames.")
        return frame.pixels
