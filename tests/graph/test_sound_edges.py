from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano import Plugin
from nano.graph.edge import BACKLOG, SOUND_BEHIND, SOUND_SECONDS, Edge, ReceiverState
from nano.graph.messages import wrap
from nano.media.sound import Sound
from tests.support.graphs import Stalled, drops, frame, until


def sound(seconds):
    return Sound(np.zeros(round(seconds * 1000), np.float32), 1000)


@given(
    policy=st.sampled_from(["auto", "latest"]),
    delivery=st.sampled_from(["newest", "queued"]),
    steps=st.lists(st.sampled_from(["take", "frame", 0.06, 1, 25]), max_size=60),
)
def test_live_sound_keeps_its_order_and_is_lost_only_beyond_the_limit(policy, delivery, steps):
    edge, receiver = Edge(policy, counts := Counter()), ReceiverState(delivery, busy_seconds=100)
    expected, lost = [], 0
    for number, step in enumerate(steps):
        if step == "frame":
            assert edge.offer(wrap(frame(number, live=True), {}, "microphone", None), receiver)
        elif step == "take":
            edge.drop_stale_answers(receiver, older_than=0)
            if edge.queue and (message := edge.take()).is_sound:
                assert message.data is expected.pop(0)
        else:
            expected.append(sound(step))
            assert edge.offer(wrap(expected[-1], {"live": True}, "microphone", None), receiver)
            while sum(each.duration for each in expected) > SOUND_SECONDS + 1e-9:
                del expected[0]
                lost += 1
    assert [each.data for each in edge.queue if each.is_sound] == expected and counts[SOUND_BEHIND] == lost


def test_empty_pieces_are_bounded_too():
    edge = Edge("auto", Counter())
    for _ in range(BACKLOG + 5):
        edge.offer(wrap(sound(0), {"live": True}, "microphone", None), ReceiverState())
    assert (len(edge.queue), edge.dropped) == (BACKLOG, 5)


@pytest.mark.parametrize(("policy", "live"), [("auto", False), ("latest", False), ("block", True)])
def test_other_sound_makes_its_sender_wait(policy, live):
    edge = Edge(policy, Counter())
    taken = [edge.offer(wrap(sound(1), {"live": live}, "file", None), ReceiverState()) for _ in range(17)]
    assert taken == [True] * 16 + [False] and not edge.dropped


def test_a_loss_is_an_error_and_never_holds_the_microphone_up(caplog):
    microphone, stalled = Plugin("microphone"), Stalled()
    microphone.connect(stalled).start()
    microphone.output(sound(1), live=True)
    until(stalled.entered.is_set)
    for _ in range(70):
        microphone.output(sound(1), live=True)
    assert drops(stalled) == {SOUND_BEHIND: 10} and stalled.runner.errors == 1
    assert "live sound" in stalled.runner.problem and "live sound" in caplog.text
    microphone.stop()
