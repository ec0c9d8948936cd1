"""Scenes in which a visitor is a red square, and a server that stands in for a vision model that sees it."""

import base64
import io
import json
import threading
import time

import av
import numpy as np
from PIL import Image

from nano_vision.frame import Frame
from tests.support.remote import PretendServer, says

QUESTION = "Is there a red square?"
SENTENCE = "A red square stands there."
MODEL = "owner/model"
SIZE = (320, 240)
LEFT = (0.1, 0.4, 0.3, 0.8)
RIGHT = (0.7, 0.4, 0.9, 0.8)


def scene(*boxes, colour=(255, 0, 0)):
    """Returns a blue room, with a square for each box."""
    pixels = np.full((SIZE[1], SIZE[0], 3), (40, 60, 110), np.uint8)
    for left, top, right, bottom in boxes:
        pixels[round(top * SIZE[1]) : round(bottom * SIZE[1]), round(left * SIZE[0]) : round(right * SIZE[0])] = colour
    return pixels


def is_red(pixels):
    return (pixels[..., 0] > 200) & (pixels[..., 1] < 80)


def frames_of(visits, seconds, rate=2, box=LEFT, source="door"):
    """Returns a file's frames, with a visitor during each (start, end) of `visits`."""
    times = [number / rate for number in range(round(seconds * rate))]
    pictures = [scene(box) if any(start <= time < end for start, end in visits) else scene() for time in times]
    return [Frame(pixels, source, number, times[number]) for number, pixels in enumerate(pictures)]


def write_visits(path, visits, seconds, rate=10, box=LEFT):
    """Writes those frames as H.264, with a keyframe each second."""
    with av.open(str(path), "w") as file:
        options = {"preset": "ultrafast", "g": str(rate)}
        stream = file.add_stream("libx264", rate=rate, width=SIZE[0], height=SIZE[1], options=options)
        for frame in frames_of(visits, seconds, rate, box):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(frame.pixels))))
        file.mux(stream.encode())
    return str(path)


class _Answers:
    """Takes the place of a PretendServer's lists of bodies and answers, and makes each answer from its request."""

    def __init__(self, server):
        self._server = server
        self._request = threading.local()

    def append(self, body):
        self._request.body = body

    def pop(self, place):
        return self._server.answer(self._request.body)


class SeeingServer(PretendServer):
    """Says yes to any question about a picture with red in it, and otherwise describes the picture.

    It is wrong about the questions whose numbers are in `mistakes`, and takes `delay` seconds for each.
    """

    def __init__(self, mistakes=(), delay=0):
        super().__init__()
        self.card["max_model_len"] = 8000
        self.bodies = self.answers = _Answers(self)
        self.mistakes, self.delay = mistakes, delay
        self.asked, self.described = [], []
        """The pictures that it was shown."""
        self.node_arguments = {"model": MODEL, "load": {"base_url": self.url}}

    def answer(self, body):
        parts = body["messages"][-1]["content"]
        url = next(part["image_url"]["url"] for part in parts if "image_url" in part)
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
        has_red = bool(is_red(pixels).sum() > 20)
        if "response_format" not in body:
            self.described.append(pixels)
            return says(f"{SENTENCE} It is very red." if has_red else "The room is empty.")
        is_wrong = len(self.asked) in self.mistakes
        self.asked.append(pixels)
        time.sleep(self.delay)
        return says(json.dumps("yes" if has_red != is_wrong else "no"))
