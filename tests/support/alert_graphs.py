"""Sources and a detector for graphs with an Alerts node, and ways to read its events."""

import time
from types import SimpleNamespace

import numpy as np

from nano import Agent, Plugin
from nano.model.detector import DetectorModel
from nano_plugins.nodes.alerts import feed
from nano_vision.frame import Frame
from tests.support.alerts import QUESTION, is_red

QUICK = {"question": QUESTION, "start_after": 0.1, "end_after": 0.1}


class Recorded(Plugin):
    is_finite = True

    def __init__(self, frames):
        super().__init__(inputs=0)
        self.frames = frames

    def run(self):
        for frame in self.frames:
            self.output(frame, source=frame.source, timestamp=frame.time, frame=frame)


class Door(Plugin):
    """A live camera that shows `pixels`, or nothing while that is None. Its clock runs `speed` times too fast."""

    def __init__(self, pixels, speed=1, name="door"):
        super().__init__(name, inputs=0)
        self.pixels, self.speed, self.date_error = pixels, speed, 0
        self.ticks = 0

    def run(self):
        started = time.monotonic()
        while not self.stopping.wait(0.01):
            self.ticks += 1
            gained = (time.monotonic() - started) * (self.speed - 1)
            if (pixels := self.pixels) is not None:
                taken = time.time() + gained + self.date_error
                self.output(Frame(pixels, self.name, 0, taken, time.monotonic() + gained, live=True))


def count_silence_in_ticks(door, monkeypatch):
    """Makes a camera lost after 10 frames of `door`, so that a busy machine cannot make it so."""
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: door.ticks))


class RedFinder(DetectorModel):
    """Finds each red square, by the columns that have red in them."""

    def __init__(self):
        self.runs = 0

    def check_labels(self, labels):
        pass

    def score_boxes(self, pixels, labels):
        self.runs += 1
        red = is_red(pixels)
        edges = np.flatnonzero(np.diff(np.r_[0, red.any(axis=0), 0])).reshape(-1, 2)
        rows = [np.flatnonzero(red[:, left:right].any(axis=1)) for left, right in edges]
        boxes = [(left, ys[0], right, ys[-1] + 1) for (left, right), ys in zip(edges, rows, strict=True)]
        scores = [[0.8 if label == "a square" else 0.01 for label in labels]] * len(boxes)
        return np.reshape(boxes, (-1, 4)) / (red.shape[::-1] * 2), np.reshape(scores, (-1, len(labels)))


def watch(frames, node, between=None):
    events = []
    source = Recorded(frames).connect(between.connect(node) if between else node)
    node.connect(lambda event: events.append(event))
    assert Agent(source).run(timeout=60)._ended
    return events


def kinds(events):
    return [event["event"] for event in events]


def times(events):
    return [(event["event"], event["time"]) for event in events]
