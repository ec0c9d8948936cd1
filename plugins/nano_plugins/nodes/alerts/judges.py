"""Judges say whether a rule holds in one frame: by a question, by the detector, or by both."""

from dataclasses import dataclass
from typing import Any

from nano.model.detector import select_detections
from nano_plugins.nodes.alerts.models import SharedBoxes, Viewer
from nano_plugins.nodes.alerts.recent_frames import clock_of
from nano_plugins.nodes.alerts.rules import Rule
from nano_vision.boxes import with_margin
from nano_vision.counting import Census, Crossing, ObjectCounter, weak_threshold
from nano_vision.frame import Frame
from nano_vision.zones import Box, crop

QUESTION_INTERVAL = 0.5
DETECTION_INTERVAL = 0.2
_MOST_CROPS = 3
"""How many detected objects are asked about in one look. The others have their turn in the next."""


@dataclass(frozen=True)
class Look:
    """What was found in one frame."""

    frame: Frame
    score: float
    is_yes: bool
    label: str | None = None
    box: Box | None = None
    """The object that the question was about."""
    count: int | None = None
    detections: tuple[dict[str, Any], ...] = ()
    crossings: tuple[Crossing, ...] = ()


class QuestionJudge:
    """Asks the rule's question about the view of its region."""

    interval = QUESTION_INTERVAL
    """The least seconds between two looks."""
    is_settled = True

    def __init__(self, rule: Rule, viewer: Viewer) -> None:
        self._rule = rule
        self._viewer = viewer

    def look(self, frame: Frame, boxes: SharedBoxes) -> Look:
        assert self._rule.question
        score = self._viewer.probability(self._rule.region.view(frame.pixels), self._rule.question)
        return Look(frame, score, score >= self._rule.threshold)

    def hold(self, frame: Frame) -> None:
        """Notes a frame in which nothing has changed."""


class DetectionJudge:
    """Tracks the rule's objects. If the rule has a question too, it holds while that is true of one of them."""

    def __init__(self, rule: Rule, viewer: Viewer) -> None:
        self.interval = QUESTION_INTERVAL if rule.question else DETECTION_INTERVAL
        self._rule = rule
        self._viewer = viewer
        self._counter = ObjectCounter(rule.region, rule.line)
        self._turns: dict[int | None, float] = {}
        """The rank of each visible track. The question is asked first about the track with the lowest."""

    @property
    def is_settled(self) -> bool:
        return self._counter.is_settled

    def hold(self, frame: Frame) -> None:
        self._counter.hold(clock_of(frame))

    def look(self, frame: Frame, boxes: SharedBoxes) -> Look:
        rule = self._rule
        threshold = rule.detection_threshold
        found = select_detections(*boxes.score(frame, rule.detect), rule.detect, weak_threshold(threshold))
        census = self._counter.update(found, clock_of(frame), threshold)
        if rule.question:
            score, subject = self._ask_about_objects(frame, census, rule.question)
        else:
            subject = max(census.objects, key=lambda each: each.score, default=None)
            score = subject.score if subject else 0.0
        return Look(
            frame,
            score,
            score >= rule.threshold if rule.question else subject is not None,
            subject and subject.label,
            subject.box if subject and rule.question else None,
            sum(census.counts.values()),
            tuple(each.as_json() for each in census.objects),
            tuple(census.crossings),
        )

    def _ask_about_objects(self, frame: Frame, census: Census, question: str) -> tuple[float, Any]:
        """Returns the best score and its object. One that got a yes is asked about first, and a new one next."""
        self._turns = {each.track: self._turns.get(each.track, 0) for each in census.objects}
        best: tuple[float, Any] = (0.0, None)
        for each in sorted(census.objects, key=lambda each: self._turns[each.track])[:_MOST_CROPS]:
            score = self._viewer.probability(crop(frame.pixels, with_margin(each.box)), question)
            if score >= self._rule.threshold:
                self._turns[each.track] = -1
                return score, each
            self._turns[each.track] = max(0, *self._turns.values()) + 1
            best = max(best, (score, each), key=lambda pair: pair[0])
        return best
