"""Turns a detector's many scored boxes into one detection for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nano.arguments import as_list, check_number
from nano.arrays import Array

DEFAULT_THRESHOLD = 0.2

_SAME_OBJECT_IOU = 0.5
_SAME_OBJECT_IOU_ACROSS_LABELS = 0.7
"""Boxes with different labels must overlap more to be one object, since a rider and a bicycle overlap a lot."""
_NESTED_SHARE = 0.8
"""The share of a box's area that must lie in another for the two to be nested."""
_RIVAL_SCORE = 0.6
"""The share of the better box's score that a nested one needs to be an object itself, and not a part or a group."""
_DISTANT_AREA = 0.1
"""The share of the better box's area below which a box inside it is taken for an object in the distance."""


class Detection(NamedTuple):
    """An object that was found in a picture."""

    label: str
    score: float
    box: tuple[float, float, float, float]
    """Its left, top, right and bottom, in fractions of the picture."""


def check_threshold(threshold: object) -> None:
    check_number("threshold", threshold, "number from 0 to 1", lambda value: 0 <= value <= 1)


def _areas(boxes: Array) -> Array:
    return np.asarray(np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1))


def _is_duplicate(box: Array, better_boxes: Array, has_same_label: Array, is_far_better: Array) -> bool:
    """Returns whether a box shows what one of the better boxes does. The last two arguments describe each of those."""
    area = _areas(box)
    better_areas = _areas(better_boxes)
    shared = _areas(np.hstack([np.maximum(better_boxes[:, :2], box[:2]), np.minimum(better_boxes[:, 2:], box[2:])]))
    iou_limits = np.where(has_same_label, _SAME_OBJECT_IOU, _SAME_OBJECT_IOU_ACROSS_LABELS)
    coincides = shared > iou_limits * (area + better_areas - shared)
    is_nested = (shared > _NESTED_SHARE * np.minimum(area, better_areas)) & (area > _DISTANT_AREA * better_areas)
    return bool((coincides | (is_nested & has_same_label & is_far_better)).any())


def select_detections(
    boxes: Array, scores: Array, labels: str | Sequence[str], threshold: float = DEFAULT_THRESHOLD
) -> list[Detection]:
    """Returns one detection for each object, best first, from boxes [n, 4] and their scores [n, len(labels)].

    This is non-maximum suppression, which also removes a weak box inside or around a better one with its label.
    Only a better box removes another, so a lower threshold adds detections and changes none.
    """
    boxes = np.clip(np.asarray(boxes, np.float64), 0, 1)
    scores = np.asarray(scores, np.float64)
    best = scores.max(1)
    names = np.array(as_list(labels), object)[scores.argmax(1)]
    kept: list[int] = []
    for index in np.argsort(-best, kind="stable")[: np.count_nonzero(best >= threshold)]:
        is_far_better = best[index] < _RIVAL_SCORE * best[kept]
        if not _is_duplicate(boxes[index], boxes[kept], names[kept] == names[index], is_far_better):
            kept.append(index)
    return [Detection(names[index], float(best[index]), tuple(boxes[index].tolist())) for index in kept]
