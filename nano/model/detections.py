"""Turns a detector's many scored boxes into one detection for each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nano.arguments import as_list, check_number
from nano.arrays import Array

DEFAULT_THRESHOLD = 0.2
_SAME_OBJECT_IOU = 0.5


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


def select_detections(
    boxes: Array, scores: Array, labels: str | Sequence[str], threshold: float = DEFAULT_THRESHOLD
) -> list[Detection]:
    """Returns one detection for each object, best first, from boxes [n, 4] and their scores [n, len(labels)]."""
    labels = as_list(labels)
    boxes = np.clip(np.asarray(boxes, np.float64), 0, 1)
    scores = np.asarray(scores)
    best = scores.max(1)
    kept: list[int] = []
    for index in np.argsort(-best, kind="stable")[: np.count_nonzero(best >= threshold)]:
        box, others = boxes[index], boxes[kept]
        shared = _areas(np.hstack([np.maximum(others[:, :2], box[:2]), np.minimum(others[:, 2:], box[2:])]))
        if not (shared > _SAME_OBJECT_IOU * (_areas(others) + _areas(box) - shared)).any():
            kept.append(index)
    return [Detection(labels[scores[n].argmax()], float(best[n]), tuple(boxes[n].tolist())) for n in kept]
