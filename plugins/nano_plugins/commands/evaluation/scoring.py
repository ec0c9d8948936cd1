"""Compares a model's answers to one prompt with the labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano.chat.fields.layout import value_text
from nano_plugins.commands.evaluation.labels import Labels, normal_text
from nano_plugins.commands.evaluation.metrics import Rate, RocCurve
from nano_plugins.nodes.answer_fields import AnswerField


@dataclass(frozen=True)
class Outcome:
    """What was expected of one field for one picture, and what the model gave."""

    path: Path
    expected: str
    given: str | None
    """The model's answer, or None if the reply was cut off or left the field out."""
    probabilities: dict[str, float] | None


@dataclass(frozen=True)
class AnswerScore:
    """How well one answer is told from all the others."""

    answer: str
    found: Rate
    false_alarms: Rate
    curve: RocCurve | None


@dataclass(frozen=True)
class Advice:
    """A threshold, and the rates that it gives on the pictures that it was chosen on."""

    threshold: float
    found: Rate
    false_alarms: Rate


@dataclass(frozen=True)
class Result:
    """The scores of one model, prompt and field."""

    model: str
    prompt: str
    field: AnswerField
    outcomes: list[Outcome]
    scores: list[AnswerScore]
    """A score for each answer, but only for the positive one if the field has two values."""
    threshold_floor: float | None = None
    """Only a threshold above this is advised, because the pictures were chosen by reaching it."""

    @property
    def is_binary(self) -> bool:
        return len(self.field.values) == 2

    @property
    def accuracy(self) -> Rate:
        return Rate.of(outcome.given == outcome.expected for outcome in self.outcomes)

    @property
    def unanswered(self) -> int:
        return sum(outcome.given is None for outcome in self.outcomes)

    @property
    def mistakes(self) -> list[Outcome]:
        """The wrong answers, starting with those where the right one had the least probability."""
        wrong = [outcome for outcome in self.outcomes if outcome.given != outcome.expected]
        return sorted(wrong, key=lambda outcome: (outcome.probabilities or {}).get(outcome.expected, 1.0))

    @property
    def advice(self) -> Advice | None:
        curve = self.scores[0].curve
        if not (curve and self.is_binary and self.field.takes_threshold):
            return None
        threshold = curve.best_threshold()
        if threshold is None or (self.threshold_floor is not None and threshold <= self.threshold_floor):
            return None
        return Advice(threshold, *curve.rates_at(threshold))


def _outcome(path: Path, field: AnswerField, expected: str, answer: Mapping[str, Any]) -> Outcome:
    if answer["finish_reason"] != "stop":
        return Outcome(path, expected, None, None)
    try:
        value = field.value_in(answer["data"])
    except KeyError:
        return Outcome(path, expected, None, None)
    given = value_text(value) if field.values else normal_text(value)
    return Outcome(path, expected, given, field.probabilities_in(answer.get("probabilities")))


def _score(answer: str, outcomes: Sequence[Outcome]) -> AnswerScore:
    def probabilities(group: list[Outcome]) -> list[float]:
        return [outcome.probabilities[answer] for outcome in group if outcome.probabilities]

    positives = [outcome for outcome in outcomes if outcome.expected == answer]
    negatives = [outcome for outcome in outcomes if outcome.expected != answer]
    groups = probabilities(positives), probabilities(negatives)
    return AnswerScore(
        answer,
        found=Rate.of(outcome.given == answer for outcome in positives),
        false_alarms=Rate.of(outcome.given == answer for outcome in negatives),
        curve=RocCurve(*groups) if all(groups) else None,
    )


def _scored_answers(field: AnswerField, outcomes: Sequence[Outcome]) -> Sequence[str]:
    if len(field.values) == 2:
        return [field.positive]
    labelled = {outcome.expected for outcome in outcomes}
    return field.values or sorted(labelled, key=lambda text: (len(text), text))  # So that 10 comes after 9.


def score_answers(
    model: str, prompt: str, labels: Labels, answers: Mapping[Path, Mapping[str, Any]]
) -> Iterator[Result]:
    """Yields a result for each labelled field, given FrameQuery's answer about each picture."""
    outcomes: dict[AnswerField, list[Outcome]] = {}
    for path, fields in labels.items():
        for field, expected in fields.items():
            outcomes.setdefault(field, []).append(_outcome(path, field, expected, answers[path]))
    for field, group in outcomes.items():
        yield Result(model, prompt, field, group, [_score(answer, group) for answer in _scored_answers(field, group)])
