"""Tracks, counts and crossings, on simulated scenes whose truth is known."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from nano.model.detector import Detection
from nano_vision.assignment import best_pairs
from nano_vision.counting import ObjectCounter, count_picture
from nano_vision.tracks import MOST_TRACKS
from nano_vision.zones import Line, Region
from tests.support.scenes import LEVEL, THRESHOLD, box_at, drive, jittered, look_times

EVERYWHERE = Region()
LEFT_HALF = Region.parse([0, 0, 0.5, 1])
SCENE = Detection("a car", 0.25, (0, 0, 1, 0.99))


def car(x, y, width=0.1, height=0.2, score=0.5, label="a car"):
    return Detection(label, score, box_at(x, y, width, height))


def watch(looks, region=EVERYWHERE, line=LEVEL, times=None):
    """Returns the census after each look. Looks are 0.2 s apart unless their times are given."""
    counter = ObjectCounter(region, line)
    return [counter.update(look, time, THRESHOLD) for look, time in zip(looks, times or itertools.count(0, 0.2))]  # noqa: B905


def directions(censuses):
    return [crossing.direction for census in censuses for crossing in census.crossings]


def counts(censuses):
    return [sum(census.counts.values()) for census in censuses]


def ids(censuses):
    return {seen.track for census in censuses for seen in census.objects}


def path(*corners, steps=8):
    """Returns the looks at a car that drives from each point to the next."""
    return [[car(*point)] for start, end in itertools.pairwise(corners) for point in np.linspace(start, end, steps)]


def test_the_pairs_are_the_cheapest_of_all():
    rng = np.random.default_rng(0)
    for _ in range(100):
        costs = rng.integers(-9, 5, rng.integers(1, 6, 2)).astype(float)
        square = np.pad(np.minimum(costs, 0), [(0, 5 - side) for side in costs.shape])
        pairs = best_pairs(costs)
        assert (
            sum(costs[pair] for pair in pairs) == square[range(5), list(itertools.permutations(range(5)))].sum(1).min()
        )
        assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)


@pytest.mark.parametrize(
    ("rate", "roads", "least_right", "most_wrong"), [(1, 6, 0.8, 0.2), (2, 3, 0.88, 0.1), (5, 2, 0.95, 0.05)]
)
def test_most_cars_keep_their_ids_and_are_counted_in_spite_of_a_faulty_detector(rate, roads, least_right, most_wrong):
    result = sum((drive(seed, rate) for seed in range(roads)), Counter())
    assert result["right"] >= least_right * result["cars"] > 20
    assert result["false"] + result["switched"] <= most_wrong * result["cars"]


def test_at_ten_looks_a_second_every_car_is_counted_once():
    result = drive(0, 10, seconds=40)
    assert result["right"] == result["cars"] > 5 and result["false"] == result["switched"] == 0


def test_two_objects_that_pass_through_each_other_keep_their_ids():
    censuses = watch([[car(0.5, y, score=0.6), car(0.51, 1 - y)] for y in np.arange(0.1, 0.95, 0.11)])
    assert {tuple(seen.track for seen in census.objects) for census in censuses} == {(1, 2)}
    assert {(each.track, each.direction) for census in censuses for each in census.crossings} == {
        (1, "down"),
        (2, "up"),
    }


def test_boxes_that_never_overlap_make_a_track_on_the_third_look_with_the_crossing_before_it():
    censuses = watch([[car(0.5, y, 0.05, 0.08)] for y in (0.35, 0.6, 0.85)], times=[0, 1, 2])
    assert [directions([census]) for census in censuses] == [[], [], ["down"]]
    assert counts(censuses) == [0, 0, 1] and censuses[2].crossings[0].time == 2


def test_an_object_that_leaves_is_not_taken_for_the_next_that_enters_there():
    looks = [*path((0.5, 0.2), (0.5, 1.05)), [], *path((0.5, 1.05), (0.5, 0.2))]
    assert [(each.track, each.direction) for one in watch(looks) for each in one.crossings] == [(1, "down"), (2, "up")]


@pytest.mark.parametrize("rate", [1, 3, 10])
def test_one_wrong_look_changes_no_count_and_crosses_no_line(rate):
    rng = random.Random(rate)
    truth = [car(0.1, 0.5, label="a truck"), car(0.3, 0.47, height=0.4), car(0.7, 0.2)]
    mistakes = [
        [],
        truth[1:],
        [*truth, car(0.35, 0.85)],
        [truth[0], car(0.3, 0.57), truth[2]],
        [each._replace(label="a bus", score=0.9) for each in truth],
        [each._replace(score=0.12) for each in truth],
        [*truth, SCENE],
    ]
    looks = [look for mistake in mistakes * 3 for look in (truth, truth, truth, mistake)]
    looks = [[each._replace(box=jittered(rng, each.box)) for each in look] for look in looks]
    censuses = watch(looks, LEFT_HALF, Line((0.2, 0.5), (1, 0.5)), look_times(rng, rate, math.inf))
    assert all(census.counts == {"a truck": 1, "a car": 1} for census in censuses[1:])
    assert not directions(censuses)
    assert [seen.track for census in censuses for seen in census.arrivals] == [1, 2]


def test_a_count_falls_a_second_after_its_object_has_gone():
    assert counts(watch([[car(0.5, 0.5)]] * 3 + [[]] * 4, times=np.arange(7).tolist())) == [0, 1, 1, 1, 0, 0, 0]
    assert counts(watch([[car(0.5, 0.5)]] * 2 + [[]] * 6, times=[n / 4 for n in range(8)])) == [0, 1, 1, 1, 1, 1, 0, 0]


def test_weak_detections_keep_a_track_for_some_seconds_only():
    weak = [car(0.5, 0.5, score=0.15)]
    censuses = watch([weak] * 3 + [[car(0.5, 0.5)]] * 2 + [weak] * 15, times=range(20))
    assert counts(censuses) == [0] * 4 + [1] * 10 + [0] * 6


def test_a_box_around_the_whole_scene_counts_only_as_a_close_up():
    assert count_picture([car(0.5, 0.5), SCENE], EVERYWHERE, THRESHOLD).counts == {"a car": 1}
    assert count_picture([SCENE], EVERYWHERE, THRESHOLD).counts == {"a car": 1}
    corner = [[car(0.1, 0.1, 0.8, 0.8)]] * 3
    censuses = watch(corner + [[SCENE._replace(score=0.15)]] * 5, times=range(8))
    assert not any(census.objects for census in censuses[3:])


def test_an_object_is_in_the_zone_by_its_bottom_centre_and_is_timed_from_its_entry():
    floor = Region.parse([0, 0.6, 1, 1])
    censuses = watch([[car(0.5, y)] for y in (0.4, 0.45, 0.52, 0.52, 0.49, 0.49, 0.45, 0.4)], floor, times=range(8))
    assert [[seen.seconds for seen in census.objects] for census in censuses] == [[], [], [0], [1], [2], [3], [], []]
    assert counts(censuses) == [0, 0, 0, 1, 1, 1, 1, 0]


def test_a_box_is_ignored_only_if_it_is_mostly_masked():
    region = Region.parse(masks=[[0, 0.5, 1, 1]])
    assert counts(watch([[car(0.2, 0.48), car(0.8, 0.52)]] * 2, region)) == [0, 1]


@pytest.mark.parametrize("jump", [-1000, -0.3, 1e9])
def test_a_clock_that_jumps_changes_no_id_and_no_time_in_the_zone(jump):
    times = [number / 5 + jump * (number >= 4) for number in range(8)]
    censuses = watch(path((0.5, 0.2), (0.5, 0.8)), times=times)
    assert ids(censuses) == {1} and directions(censuses) == ["down"]
    assert censuses[-1].objects[0].seconds == pytest.approx(1.4)


def test_after_a_long_gap_only_what_is_still_in_its_place_is_recognised():
    censuses = watch(
        [[car(0.2, 0.2), car(0.8, 0.2)]] * 3 + [[car(0.2, 0.2), car(0.8, 0.8)]] * 3, times=[0, 1, 2, 12, 13, 14]
    )
    assert [(seen.track, seen.seconds) for seen in censuses[-1].objects] == [(1, 14), (3, 2)]
    assert not directions(censuses)


def test_a_held_scene_keeps_its_objects_and_their_time():
    counter = ObjectCounter(LEFT_HALF)
    settled = []
    for time, look in enumerate([[], [car(0.8, 0.5)], [car(0.2, 0.5, 0.3)], [car(0.2, 0.5, 0.3)]]):
        counter.update(look, time, THRESHOLD)
        settled.append(counter.is_settled)
    assert settled == [True, True, False, True]
    for time in range(4, 10_000, 50):
        assert counter.hold(time).counts == {"a car": 1}
    [seen] = counter.update([car(0.2, 0.5, 0.3)], 10_000, THRESHOLD).objects
    assert (seen.track, seen.seconds) == (2, 9998)
    assert counter.update([], 10_001, THRESHOLD).counts == {"a car": 1} and not counter.is_settled


def test_jitter_on_the_line_is_no_crossing_and_each_real_one_counts_once():
    rng = random.Random(0)
    on_line = [[Detection("a car", 0.5, jittered(rng, box_at(0.5, 0.5)))] for _ in range(100)]
    above, line, below = (0.5, 0.3), (0.5, 0.5), (0.5, 0.7)
    assert directions(watch(path(above, line) + on_line + path(line, above))) == []
    assert directions(watch(path(above, line) + on_line + path(line, below, above, below))) == ["down", "up", "down"]


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    ("ends", "corners", "expected"),
    [
        ([(0.5, 0), (0.5, 1)], [(0.2, 0.5), (0.8, 0.5), (0.2, 0.5)], ["right", "left"]),
        ([(0, 0.8), (1, 0.2)], [(0.3, 0.3), (0.7, 0.7)], ["down"]),
        ([(0.3, 1), (0.7, 0)], [(0.7, 0.7), (0.3, 0.3)], ["left"]),
        ([(0, 0.5), (0.5, 0.5)], [(0.6, 0.2), (0.6, 0.8)], []),
        ([(0, 0.5), (0.5, 0.5)], [(0.6, 0.3), (0.6, 0.7), (0.4, 0.7), (0.4, 0.3)], ["up"]),
    ],
)
def test_only_the_segment_counts_and_the_order_of_its_ends_does_not(ends, corners, expected, is_reversed):
    line = Line(*(ends[::-1] if is_reversed else ends))
    assert directions(watch(path(*corners), line=line)) == expected


def test_a_line_counts_only_within_the_zone_but_follows_objects_outside_it():
    strip = Region.parse([0, 0.48, 0.5, 0.52])
    assert directions(watch(path((0.3, 0.2), (0.3, 0.8), (0.7, 0.8), (0.7, 0.2)), strip)) == ["down"]


@pytest.mark.parametrize("height", [0.15, 0.5, 0.85])
def test_a_long_vehicle_that_the_frame_always_cuts_is_counted_in_both_directions(height):
    looks = [[car(0.5, y, 0.3, 1.2)] for y in np.arange(-0.5, 1.55, 0.2)]
    censuses = watch([*looks, [], [], *looks[::-1], [], []], line=Line((0, height), (1, height)), times=range(99))
    assert directions(censuses) == ["down", "up"] and ids(censuses) == {1, 2}


def test_an_object_that_is_lost_just_past_the_line_has_crossed():
    assert directions(watch(path((0.5, 0.1), (0.5, 0.51)) + [[]] * 20)) == ["down"]
    assert directions(watch(path((0.5, 0.1), (0.5, 0.49)) + [[]] * 20)) == []


def test_an_object_arrives_once_it_is_fully_in_view():
    [arrival] = [seen for census in watch(path((0.5, -0.05), (0.5, 0.5), steps=12)) for seen in census.arrivals]
    assert 0 < arrival.box[1] < 0.1


def test_random_boxes_and_times_keep_the_state_bounded():
    rng = random.Random(0)
    counter = ObjectCounter(LEFT_HALF, LEVEL)
    time = 0
    for number in range(60):
        sizes = [rng.choice([0, 0.02, 0.3, 3]) for _ in range(150 if number % 20 < 2 else 5)]
        look = [car(rng.random(), rng.random(), size, size, rng.random(), rng.choice("ab")) for size in sizes]
        time += rng.choice([0, 0.1, 1, -5, 100, 1e6])
        census = counter.update(look, time, THRESHOLD)
        assert len(counter._visits) <= MOST_TRACKS and all(0 <= seen.seconds < 6000 for seen in census.objects)
        assert len(ids([census])) == len(census.objects) <= len(look)
    for step in range(1, 5):
        census = counter.update([], time + step, THRESHOLD)
    assert counter.is_settled and not counter._visits and not census.counts
