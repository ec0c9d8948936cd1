"""What a node says of too long a prompt, too short a limit, or answers that no filter wants."""

import numpy as np
import pytest

from nano import NanoError
from nano.graph.stats import stats_of
from nano_plugins import ChatQuery, ClipLabels, EventFilter, FrameQuery
from nano_vision.frame import Frame
from tests.support.remote import PretendServer

FRAME = Frame(np.zeros((20, 20, 3), np.uint8), "door", 0, 0.0)
DOOR = {"properties": {"open": {"type": "boolean"}, "who": {"enum": ["man", "cat"]}, "count": {"type": "integer"}}}


def change(node, **values):
    node.tune(**node.settings() | values)


@pytest.mark.parametrize(
    ("options", "passes", "never"),
    [
        ({"choices": ["Yes", "No"]}, {"fields": {"data": ["x", "No"]}}, {"fields": {"data": "yes"}}),
        ({"choices": ["Yes", "No"]}, {"words": "yes"}, {"words": ["open", "Ye"]}),
        ({"schema": DOOR}, {"fields": {"data.open": True, "data.count": 7}}, {"fields": {"data.open": "yes"}}),
        ({"schema": DOOR}, {"fields": {"data.who": ["dog", None]}}, {"fields": {"data.who": "dog"}}),
        ({}, {"fields": {"prompt": "Who?", "text": "any"}}, {"fields": {"prompt": "Who is it?"}}),
    ],
)
def test_a_filter_knows_which_answers_can_come(options, passes, never):
    sender = (FrameQuery("Who?", **options), "0")
    EventFilter(**passes).check_senders([sender])
    with pytest.raises(NanoError, match=r"can never match: it wants .*, and FrameQuery gives only "):
        EventFilter(**never).check_senders([sender])


def test_one_sender_that_may_match_is_enough():
    wants_yes = EventFilter(words="yes")
    chat = ChatQuery(choices=["No. Yes.", "Never"])
    labels = (ClipLabels(["cat", "dog"]), "0")
    wants_yes.check_senders([labels, (chat, "final")])
    EventFilter(fields={"text": "Yes."}).check_senders([(chat, "sentence")])
    with pytest.raises(NanoError, match='gives only "cat" or "dog"'):
        wants_yes.check_senders([labels])


def test_the_longest_prompt_that_is_accepted_is_answered(tiny_vlm):
    node = FrameQuery("the cat", tiny_vlm, max_new_tokens=2)
    node.open()
    node.process(FRAME)
    accepted, refused = 1, 5000
    while refused - accepted > 1:
        words = (accepted + refused) // 2
        try:
            change(node, prompts=["Who?", "cat " * words])
            accepted = words
        except NanoError as error:
            assert "Prompt 2 is too long" in str(error) and "max_context_len" in str(error)
            refused = words
    assert node.prompts[1] == "cat " * accepted
    node.process(FRAME)
    assert 0 < tiny_vlm.config.max_length - tiny_vlm.stats.input_tokens - tiny_vlm.stats.cached_tokens < 25
    with pytest.raises(NanoError, match="The prompt is too long"):
        change(node, prompts="Who?", system_prompt="cat " * 5000)


def test_a_prompt_that_a_remote_model_cannot_hold_is_refused():
    with PretendServer() as remote:
        node = FrameQuery("Who?", "model", load={"base_url": remote.url})
        node.open()
        change(node, prompts="cat " * 900)
        with pytest.raises(NanoError, match="context of 1,000"):
            change(node, prompts="cat " * 1000)


def test_typed_answers_that_are_cut_off_are_a_problem_until_they_are_whole(tiny_vlm):
    node = FrameQuery("the cat", tiny_vlm, schema={"properties": {"open": {"type": "boolean"}}}, max_new_tokens=2)
    node.open()
    node.process(FRAME)
    assert "Raise max_new_tokens, which is 2" in stats_of(node).problem
    change(node, max_new_tokens=64)
    node.process(FRAME)
    assert stats_of(node).problem is None
