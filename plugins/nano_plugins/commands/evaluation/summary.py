"""All that one run of the command found, and its form as JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano_plugins.commands.evaluation.metrics import Rate
from nano_plugins.commands.evaluation.scoring import Advice, AnswerScore, Outcome, Result

VERSION = 1


@dataclass(frozen=True)
class Summary:
    """The results of one run, and what it left out."""

    data: str
    pictures: int
    """The number of pictures that were asked about, which leaves out the unreadable ones."""
    unreadable: dict[Path, str]
    ignored: list[Path]
    threshold: float | None
    results: list[Result]
    failed_models: dict[str, str]
    notes: list[str]
    rule: str | None = None
    """The rule whose marked incidents were the pictures."""

    def as_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "data": self.data,
            "rule": self.rule,
            "pictures": self.pictures,
            "unreadable": [{"file": str(path), "error": error} for path, error in self.unreadable.items()],
            "ignored": [str(path) for path in self.ignored],
            "threshold": self.threshold,
            "failed_models": [{"model": model, "error": error} for model, error in self.failed_models.items()],
            "notes": self.notes,
            "results": [_result(result) for result in self.results],
        }


def _rate(rate: Rate) -> dict[str, Any]:
    return {
        "count": rate.count,
        "total": rate.total,
        "rate": rate.share if rate.total else None,
        "interval": rate.interval if rate.total else None,
    }


def _score(score: AnswerScore) -> dict[str, Any]:
    return {
        "found": _rate(score.found),
        "false_alarms": _rate(score.false_alarms),
        "auc": score.curve.auc if score.curve else None,
    }


def _advice(advice: Advice) -> dict[str, Any]:
    return {"threshold": advice.threshold, "found": _rate(advice.found), "false_alarms": _rate(advice.false_alarms)}


def _outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "file": str(outcome.path),
        "expected": outcome.expected,
        "given": outcome.given,
        "probabilities": outcome.probabilities,
    }


def _result(result: Result) -> dict[str, Any]:
    record: dict[str, Any] = {
        "model": result.model,
        "prompt": result.prompt,
        "field": result.field.name or None,
        "values": result.field.values or None,
        "accuracy": _rate(result.accuracy),
        "unanswered": result.unanswered,
    }
    if result.is_binary:
        advice = result.advice
        record["positive"] = result.field.positive
        record |= _score(result.scores[0])
        record["advice"] = _advice(advice) if advice else None
    else:
        record["by_answer"] = {score.answer: _score(score) for score in result.scores}
    record["mistakes"] = [_outcome(outcome) for outcome in result.mistakes]
    record["answers"] = [_outcome(outcome) for outcome in result.outcomes]
    return record
