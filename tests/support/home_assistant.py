"""A camera that a test directs, and a broker that Home Assistant's topics may use."""

import itertools
import time

from nano import Plugin
from nano_vision.frame import Frame
from tests.support.alerts import scene
from tests.support.mosquitto import USER, Mosquitto


class Camera(Plugin):
    """Sends `pixels` 20 times a second, unless they are None."""

    def __init__(self, name):
        super().__init__(name, inputs=0)
        self.pixels = scene()

    def run(self):
        for number in itertools.count():
            if self.stopping.wait(0.05):
                return
            if (pixels := self.pixels) is not None:
                frame = Frame(pixels, self.name, number, time.time(), live=True)
                self.output(frame, source=frame.source, timestamp=frame.time, frame=frame, live=True)


def open_broker(folder, *settings, topics=("nano/#", "homeassistant/#")):
    """Returns a Mosquitto that is not started yet."""
    broker = Mosquitto(folder, *settings)
    (folder / "rules").write_text(f"user {USER}\n" + "".join(f"topic readwrite {topic}\n" for topic in topics))
    return broker
