"""The nodes that take or give pictures keep few of them, at no more than a useful size."""

import numpy as np
import pytest
from PIL import Image

from nano import Agent, Plugin
from nano.chat import pictures
from nano_plugins import BrowserCamera, ChatQuery
from nano_vision.frame import Frame
from tests.support.graphs import until
from tests.support.pictures import open_descriptors, saved


def frame(number):
    return Frame(np.full((360, 320, 3), number, np.uint8), "camera", number, number)


def kept_shades(node):
    return [message.content.getpixel((0, 0))[0] for message in node.history if message.type == "image"]


@pytest.fixture
def chat(tiny_vlm):
    node = ChatQuery(tiny_vlm, max_new_tokens=1)
    node.open()
    return node


def test_frames_between_questions_are_bounded(chat, tiny_vlm, caplog):
    descriptors = open_descriptors()
    for number in range(200):
        chat.process(frame(number))
    kept = kept_shades(chat)
    assert 1 < len(kept) <= min(tiny_vlm.backend.context // tiny_vlm.backend.picture_tokens, pictures.MOST_PICTURES)
    assert kept == list(range(200 - len(kept), 200))
    assert open_descriptors() - descriptors <= len(kept)
    assert caplog.text.count("keeps only the newest") == 1
    chat.process("What? " * (tiny_vlm.backend.context // 10))
    assert chat.history[-1].role == "bot" and 1 < len(kept_shades(chat)) < len(kept) and kept_shades(chat)[-1] == 199


def test_pictures_are_bounded_where_the_context_would_hold_more(chat, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_PICTURES", 4)
    for number in range(5):
        chat.process([frame(number), "What?"])
    assert kept_shades(chat) == [3, 4] and len(chat.history) == 12


def test_a_chat_asks_for_frames_as_large_as_its_model_uses(chat, tiny_vlm):
    assert chat.largest_frame_side() == tiny_vlm.backend.pictures.tiling.longest_edge


def test_a_browsers_frames_are_shrunk_for_the_graph():
    shapes = []

    class Viewer(Plugin):
        def process(self, input):
            shapes.append(input.pixels.shape)

        def largest_frame_side(self):
            return 1600

    camera = BrowserCamera()
    camera.connect(Viewer())
    agent = Agent(camera).start()
    try:
        camera.show(saved(Image.new("RGB", (1920, 1080)), "JPEG"))
        until(lambda: shapes)
    finally:
        agent.stop()
    assert shapes == [(900, 1600, 3)]
