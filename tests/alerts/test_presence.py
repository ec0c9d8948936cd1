import random
from itertools import pairwise

import pytest

from nano_plugins.nodes.alerts.presence import Presence
from nano_plugins.nodes.alerts.recent_frames import CAPACITY, RecentFrames, missed_moment
from nano_plugins.nodes.alerts.rules import END_AFTER, START_AFTER
from nano_vision.frame import Frame
from nano_vision.zones import Region
from tests.support.alerts import LEFT, RIGHT, scene


def changes(answers, step, start_after=START_AFTER, end_after=END_AFTER):
    presence = Presence(start_after, end_after)
    return [presence.changed_at for number, answer in enumerate(answers) if presence.observe(number * step, answer)]


@pytest.mark.parametrize("step", [0.2, 0.5, 1.3, 5, 60])
def test_one_wrong_answer_anywhere_neither_starts_nor_splits_an_incident(step):
    chance = random.Random(0)
    for _ in range(20):
        least = round(2 * END_AFTER / step) + 4
        lengths = [chance.randint(least, 2 * least) for _ in range(5)]
        truth = [bool(part % 2) for part, length in enumerate(lengths) for _ in range(length)]
        edges = [sum(lengths[:part]) * step for part in range(1, 5)]
        assert changes(truth, step) == pytest.approx(edges, abs=step)
        for wrong in range(len(truth)):
            found = changes([answer != (number == wrong) for number, answer in enumerate(truth)], step)
            assert found == pytest.approx(edges, abs=END_AFTER + 2 * step)


def test_a_wrong_no_neither_hides_a_short_visit_nor_delays_its_start():
    assert changes([0, 1, 1, 0, 1, 0, 0, 0, 0, 0], 0.5) == [0.5, 2.25]


def test_answers_that_flicker_start_nothing():
    assert changes([0, 1] * 20, 0.5) == []


def test_the_times_are_kept_to():
    assert changes([1] * 10 + [0] * 20, 1, start_after=10) == []
    assert changes([1] * 11 + [0] * 5 + [1] + [0] * 6, 1, start_after=10, end_after=5) == [0, 16.5]
    assert changes([0, 1, 0], 1, start_after=0, end_after=0) == [1, 1.5]


def test_recent_frames_are_few_and_evenly_spread():
    recent = RecentFrames()
    for number in range(300):
        recent.add(Frame(scene(), "door", number, number / 30))
    times = [frame.time for frame in recent.frames]
    assert len(times) == CAPACITY and (times[0], times[-1]) == (0, 299 / 30)
    assert max(later - earlier for earlier, later in pairwise(times)) < 2.5


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([None, None, LEFT, LEFT, None, None], 2),
        ([LEFT, LEFT, None, None, None, (0.15, 0.4, 0.35, 0.8)], 2),
        ([None, None, None, LEFT, LEFT, LEFT], None),
        ([None, None, RIGHT, RIGHT, None, None], None),
    ],
    ids=["a whole visit", "the gap between two", "an arrival that the newest shows", "a visit behind a mask"],
)
def test_a_skipped_frame_is_gone_back_to_only_if_it_shows_something_else(boxes, expected):
    last, *frames = [Frame(scene(box) if box else scene(), "door", n, n) for n, box in enumerate(boxes)]
    missed = missed_moment(last, frames, Region.parse(masks=["0.6,0,1,1"]))
    assert (missed and missed.number) == expected
