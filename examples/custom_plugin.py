"""A plugin of one's own, which reports frames that are too dark. Usage: python custom_plugin.py VIDEO"""

import sys

from nano import Agent, Pipeline, Plugin
from nano_plugins import PrintStream, VideoSource
from nano_vision.frame import Frame


class TooDark(Plugin, accepts=Frame, produces=dict):
    def __init__(self, threshold: float = 40) -> None:
        super().__init__()
        self.threshold = threshold

    def process(self, frame: Frame) -> dict[str, float] | None:
        brightness = float(frame.pixels.mean())
        return {"frame": frame.number, "brightness": brightness} if brightness < self.threshold else None


if __name__ == "__main__":
    Agent(Pipeline([VideoSource(sys.argv[1], interval=0.5), TooDark(), PrintStream()])).run()
