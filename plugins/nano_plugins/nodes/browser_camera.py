"""The webcam of whoever has the web UI open, as a source."""

import itertools
import threading
import time
from typing import Any

from nano import Plugin
from nano.media.pictures import read_pixels
from nano_vision.frame import Frame


class BrowserCamera(Plugin, produces=Frame):
    """A source of the frames that a browser sends. It has none outside `nano-edge serve`."""

    def __init__(self) -> None:
        super().__init__(inputs=0)
        self._numbers = itertools.count()
        self._one_at_a_time = threading.Lock()

    def run(self) -> None:
        self.stopping.wait()

    def show(self, pixels: Any) -> None:
        """Puts out an array, or any other picture, as the next frame. The server calls this on any of its threads."""
        pixels = read_pixels(pixels, self.frame_side_wanted())
        with self._one_at_a_time:
            frame = Frame(pixels, self.name, next(self._numbers), time.time(), live=True)
            self.output(frame, timestamp=frame.time, frame=frame)
