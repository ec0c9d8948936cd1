"""The webcam of whoever has the web UI open, as a source."""

import itertools
import threading
import time

from nano import Plugin
from nano.arrays import Array
from nano_vision.frame import Frame


class BrowserCamera(Plugin):
    """It has frames only under `nano-edge serve`, and only while a browser sends them."""

    def __init__(self) -> None:
        super().__init__(inputs=0)
        self._numbers, self._one_at_a_time = itertools.count(), threading.Lock()

    def run(self) -> None:
        self.stopping.wait()

    def show(self, pixels: Array) -> None:
        with self._one_at_a_time:
            frame = Frame(pixels, self.name, next(self._numbers), time.time(), time.monotonic(), live=True)
            self.output(frame, timestamp=frame.time, frame=frame)
