"""Small plugins for the tests of graphs."""

import threading
import time

import numpy as np

from nano import Plugin
from nano_vision.frame import Frame


class Pass(Plugin):
    """Passes its input on, and records its calls."""

    def __init__(self, name=None, **options):
        super().__init__(name, **options)
        self.seen, self.calls = [], []

    def open(self):
        self.calls.append("open")

    def close(self):
        self.calls.append("close")

    def process(self, input):
        self.seen.append(input)
        return input


class Broken(Pass):
    is_broken = True

    def open(self):
        if self.is_broken:
            raise OSError("no such device")
        super().open()


class Stalled(Plugin):
    """Stays in its first input until it is released. It can see an answer's frame."""

    def __init__(self, **options):
        super().__init__(**options)
        self.seen, self.frames = [], []
        self.entered, self.release = threading.Event(), threading.Event()

    def process(self, input, **metadata):
        self.seen.append(input)
        self.frames.append(metadata.get("frame"))
        self.entered.set()
        while not (self.release.wait(0.002) or self.interrupted):
            pass


class Sends(Plugin):
    """A source of given values. A frame goes out as a camera sends it."""

    def __init__(self, values, name=None):
        super().__init__(name, inputs=0)
        self.values = values

    def run(self):
        for value in self.values:
            self.output(value, **about(value))


def frame(number, source="camera", side=4, **fields):
    return Frame(np.zeros((side, side, 3), np.uint8), source, number, float(number), **fields)


def about(value):
    return {"source": value.source, "timestamp": value.time, "frame": value} if isinstance(value, Frame) else {}


def drops(plugin):
    return dict(plugin.runner.inbox.drops)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.002)
