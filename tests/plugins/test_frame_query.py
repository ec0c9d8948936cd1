import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from nano_plugins import FrameQuery
from nano_vision.frame import Frame
from tests.support.remote import PretendServer, says


def test_a_cameras_last_answer_is_the_draft_of_its_next(tiny_vlm):
    node, guessed = FrameQuery("the cat", tiny_vlm, regex="[0-9]{40}", do_sample=True, temperature=5, seed=0), []
    node.open()
    for source in ("door", "door", "yard"):
        node.process(Frame(np.zeros((20, 20, 3), np.uint8), source, 0, 0.0, 0.0))
        guessed.append(tiny_vlm.stats.guessed_tokens)
    assert guessed[0] == guessed[2] < 8 and guessed[1] > 0.7 * tiny_vlm.stats.output_tokens


@pytest.mark.parametrize("detail", ["low", "high"])
def test_it_asks_for_frames_as_large_as_those_that_it_sends_to_a_server(detail):
    with PretendServer() as remote:
        node = FrameQuery("A cat?", "model", load={"base_url": remote.url, "image_detail": detail})
        before_opening = node.largest_frame_side()
        assert not remote.headers
        remote.answers.append(says("No"))
        node.open()
        node.process(Frame(np.zeros((30, 3000, 3), np.uint8), "door", 0, 0.0, 0.0))
    url = remote.bodies[0]["messages"][0]["content"][0]["image_url"]["url"]
    sent = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert before_opening == node.largest_frame_side() == sent.width


def test_it_learns_a_local_models_side_only_by_opening(tiny_vlm_folder):
    node = FrameQuery("A cat?", str(tiny_vlm_folder))
    assert node.largest_frame_side() is None
    node.open()
    processor = json.loads((tiny_vlm_folder / "preprocessor_config.json").read_text())
    assert node.largest_frame_side() == processor["size"]["longest_edge"]
