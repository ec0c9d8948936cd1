"""A TextOverlay shows what is asked now, about its own camera."""

import numpy as np
import pytest

from nano import Agent
from nano_plugins import FrameQuery, RateLimit, TextOverlay
from nano_vision.frame import Frame
from nano_vision.output import caption
from tests.support.graphs import about

GREY = np.full((240, 320, 3), 200, np.uint8)


def frame(number, source="door"):
    return Frame(GREY, source, number, float(number))


def shows(overlay, texts, source="door"):
    return np.array_equal(overlay.process(frame(0, source)).pixels, caption(GREY, "\n".join(texts)))


def test_the_captions_follow_the_prompts_of_each_node_and_camera(tiny_vlm):
    def ask(query, each, word, **changes):
        query.tune(**query.settings() | {"choices": [word]} | changes)
        query(each, **about(each))
        assert agent.wait(60)

    overlay = TextOverlay()
    quick, slow = (FrameQuery(prompts, tiny_vlm).connect(overlay) for prompts in (["A?", "B?", "C?"], "A?"))
    agent = Agent([quick, slow]).start()
    ask(quick, frame(0), "cat")
    ask(quick, frame(0, "yard"), "dog")
    ask(slow, frame(0), "slow")
    assert shows(overlay, ["cat"] * 3 + ["slow"]) and shows(overlay, ["dog"] * 3, "yard")
    for number in range(1, 4):
        ask(quick, frame(number), "robot", prompts=["B?", f"Wording {number}?"])
        assert shows(overlay, ["robot", "robot", "slow"])
    assert shows(overlay, ["dog"], "yard")
    agent.graph.remove(slow)
    assert shows(overlay, ["robot", "robot"])
    agent.stop()


def test_a_filter_in_between_does_not_keep_old_captions_alive(tiny_vlm):
    overlay = TextOverlay()
    query = FrameQuery("A?", tiny_vlm, choices=["old"]).connect(RateLimit(10).connect(overlay))
    agent = Agent(query).start()
    for number, word in enumerate(["old", "new"]):
        query.tune(**query.settings() | {"prompts": [f"{word}?"], "choices": [word]})
        query(frame(number), **about(frame(number)))
        assert agent.wait(60) and shows(overlay, [word])
    agent.stop()


def test_another_plugins_answer_goes_once_a_whole_frame_was_answered_without_it():
    overlay = TextOverlay()
    for number in range(12):
        overlay.process({"prompt": f"wording {number}", "text": f"old {number}", "frame": number})
    for number in (20, 21):
        overlay.process({"prompt": "door?", "text": "shut", "frame": number})
        overlay.process({"prompt": "light?", "text": "on", "frame": number})
    overlay.process({"prompt": "door?", "text": "open", "frame": 22})
    assert shows(overlay, ["open", "on"])  # The second answer stays while its next is on the way.


def test_a_stream_that_nobody_asks_about_shows_the_answers_about_another_by_name():
    overlay = TextOverlay()
    overlay.process({"prompt": "door?", "text": "shut"}, frame=frame(0, "small"))
    assert shows(overlay, ["small: shut"], "large")


@pytest.mark.parametrize("long", ["word " * 900, "x" * 3000, "line\n" * 100])
def test_a_long_answer_does_not_hide_the_next_or_leave_the_upper_half(long):
    first, second = (caption(GREY, [long, short]) for short in ("open", "shut"))
    assert not np.array_equal(first, second) and np.array_equal(first[135:], GREY[135:])
    assert first[:100, -3:].max() < 200  # No letter runs off the right edge.
