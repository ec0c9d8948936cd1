"""Tests the choice of one detection for each object from a detector's many boxes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano.model.detector import Detection, select_detections

LABELS = ["a car", "a person"]
CAR = Detection("a car", 0.6, (0.2, 0.2, 0.6, 0.6))


def select(candidates, threshold=0.1):
    scores = [[each.score if label == each.label else 0.01 for label in LABELS] for each in candidates]
    return select_detections(np.array([each.box for each in candidates]), np.array(scores), LABELS, threshold)


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        pytest.param(Detection("a car", 0.59, (0.2, 0.2, 0.6, 0.45)), False, id="most of the same car"),
        pytest.param(Detection("a person", 0.5, (0.2, 0.2, 0.6, 0.58)), False, id="the car under another label"),
        pytest.param(Detection("a car", 0.3, (0.2, 0.4, 0.4, 0.61)), False, id="a part of it"),
        pytest.param(Detection("a car", 0.25, (0, 0, 1, 1)), False, id="the whole scene"),
        pytest.param(Detection("a car", 0.09, (0.7, 0.7, 0.9, 0.9)), False, id="under the threshold"),
        pytest.param(Detection("a car", 0.2, (0.4, 0.2, 0.8, 0.6)), True, id="a half-hidden neighbour"),
        pytest.param(Detection("a car", 0.5, (0.2, 0.4, 0.4, 0.6)), True, id="a clear one in front"),
        pytest.param(Detection("a car", 0.2, (0.2, 0.2, 0.3, 0.3)), True, id="one in the distance"),
        pytest.param(Detection("a person", 0.2, (0.2, 0.2, 0.6, 0.45)), True, id="its driver"),
    ],
)
def test_a_second_box_is_kept_only_if_it_is_another_object(other, is_kept):
    assert select([other, CAR]) == ([CAR, other] if is_kept else [CAR])


def test_a_box_that_was_removed_removes_no_other():
    middle, last = Detection("a car", 0.5, (0.3, 0.2, 0.7, 0.6)), Detection("a car", 0.4, (0.4, 0.2, 0.8, 0.6))
    assert select([last, middle, CAR]) == [CAR, last]


def test_boxes_are_clipped_and_none_give_none():
    assert select([CAR._replace(box=(-0.1, 0.5, 0.5, 1.2))]) == [CAR._replace(box=(0, 0.5, 0.5, 1))]
    assert select_detections(np.empty((0, 4)), np.empty((0, 2)), LABELS) == []


@given(st.integers(0, 1000), st.floats(0, 1))
def test_a_lower_threshold_only_adds_weaker_detections(seed, threshold):
    random = np.random.default_rng(seed)
    boxes = np.sort(random.random((12, 2, 2)), axis=1).reshape(-1, 4)
    scores = random.random((12, 2))
    everything = select_detections(boxes, scores, LABELS, 0)
    assert everything[0].score == scores.max()
    assert everything == sorted(everything, key=lambda each: -each.score)
    assert select_detections(boxes, scores, LABELS, threshold) == [d for d in everything if d.score >= threshold]
