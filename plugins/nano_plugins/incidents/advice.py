"""Advises a rule's threshold from the incidents that people have marked right or wrong."""

from dataclasses import dataclass
from typing import Any

from nano_plugins.commands.evaluation.metrics import RocCurve
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore, Query

MOST_MARKS = 1000
"""Only the newest of each mark are used."""
_SUBJECT = ("question", "detect", "zone", "masks", "line")
"""The settings that say what a rule is about. A mark and a score no longer apply once one of them has changed."""


@dataclass(frozen=True)
class Marks:
    """The marked incidents of one rule."""

    rule: str
    settings: dict[str, Any]
    """The rule as it was for its newest incident."""
    right: list[Incident]
    wrong: list[Incident]
    outdated: int
    """How many more were marked when the rule was about something else."""


def read_marks(store: IncidentStore, rule: str) -> Marks | None:
    """Returns a rule's marks, or None if it has none."""
    marked = [
        *store.page(Query(rule=rule, mark="right"), limit=MOST_MARKS),
        *store.page(Query(rule=rule, mark="wrong"), limit=MOST_MARKS),
    ]
    if not marked:
        return None
    settings = (store.page(Query(rule=rule), limit=1) or marked)[0].settings
    current = [each for each in marked if all(each.settings.get(key) == settings.get(key) for key in _SUBJECT)]
    right = [incident for incident in current if incident.mark == "right"]
    wrong = [incident for incident in current if incident.mark == "wrong"]
    return Marks(rule, settings, right, wrong, len(marked) - len(current))


def advise(store: IncidentStore, rule: str) -> dict[str, Any] | None:
    """Returns the counts of a rule's marks and the threshold that their stored scores advise, or None without marks.

    `threshold` is None unless there are marks of both kinds, and one above the `current` threshold tells them apart.
    `right_kept` and `wrong_kept` count those whose score reaches it. `text` says all that in a sentence or two.
    """
    marks = read_marks(store, rule)
    if marks is None:
        return None
    right, wrong = len(marks.right), len(marks.wrong)
    current = marks.settings.get("threshold")
    advice = {"rule": rule, "right": right, "wrong": wrong, "outdated": marks.outdated, "current": current}
    advice |= {"threshold": None, "right_kept": None, "wrong_kept": None}
    if not right and not wrong:
        return advice | {"text": "The rule has changed since its incidents were marked. Mark some new ones."}
    if not wrong:
        return advice | {"text": "None is marked wrong, so there is no reason to raise the threshold."}
    if not right:
        return advice | {"text": "Mark some right ones too, so that their scores can be compared."}
    curve = RocCurve((each.score for each in marks.right), (each.score for each in marks.wrong))
    threshold = curve.best_threshold()
    if threshold is None or threshold <= (current or 0):
        return advice | {"text": "No higher threshold tells the right ones from the wrong. Try a zone or other words."}
    right_kept, wrong_kept = (rate.count for rate in curve.rates_at(threshold))
    text = (
        f"A threshold of {threshold} keeps at most {right_kept} of the {right} marked right, "
        f"and {wrong_kept} of the {wrong} marked wrong. Marks cannot show what was missed."
    )
    return advice | {"threshold": threshold, "right_kept": right_kept, "wrong_kept": wrong_kept, "text": text}
