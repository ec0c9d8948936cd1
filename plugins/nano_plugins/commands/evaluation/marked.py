"""Makes labelled pictures of the incidents that people have marked: a right one is yes, and a wrong one is no."""

import argparse
import os
from pathlib import Path

from nano.errors import InputError
from nano.files import user_path
from nano_plugins.commands.evaluation.dataset import Dataset, Example
from nano_plugins.commands.evaluation.scoring import Result, score_answers
from nano_plugins.commands.evaluation.text import counted, listed, printable
from nano_plugins.incidents.advice import MOST_MARKS, Marks, read_marks
from nano_plugins.incidents.database import DATABASE
from nano_plugins.incidents.record import Incident, default_folder
from nano_plugins.incidents.store import IncidentStore, Query
from nano_plugins.nodes.answer_fields import AnswerField

_ANSWER = AnswerField((), "choices", ("yes", "no"))
_HOW_TO_MARK = "Mark incidents in the Live view, or with: nano-edge events --mark ID right (or wrong)."
_NEED_A_MODEL = {"models": "--model", "zone": "--zone", "mask": "--mask", "system_prompt": "--system-prompt"}


def incident_folder(args: argparse.Namespace) -> Path | None:
    """Returns the folder of incidents that the command is about, or None if it is about labelled pictures."""
    if args.data is None and not args.incidents:
        raise InputError("Give DATA, which is labelled pictures or a folder of incidents, or give --incidents.")
    folder = default_folder() if args.data is None else user_path(args.data)
    if os.path.isfile(folder / DATABASE):
        return folder
    if args.incidents or args.rule is not None:
        raise InputError(f"There are no incidents in {folder}. They are stored by `watch --alert` and the Alerts node.")
    return None


def choose_marks(folder: Path, rule: str | None) -> Marks:
    """Returns the marks of the rule that is named, or of the only one that has any. There must be both kinds."""
    store = IncidentStore(folder)
    rules = store.rules()
    if rule is not None and rule not in rules:
        raise InputError(f"{folder} has no incident of the rule {rule!r}. Its rules are: {listed(rules) or 'none'}.")
    marked = [
        name
        for name in (rules if rule is None else [rule])
        if store.page(Query(rule=name, mark="right"), limit=1) or store.page(Query(rule=name, mark="wrong"), limit=1)
    ]
    if len(marked) > 1:
        raise InputError(f"Several rules have marks. Choose one with --rule: {listed(marked)}.")
    marks = read_marks(store, marked[0]) if marked else None
    if marks is None:
        raise InputError(f"No incident{f' of {rule!r}' if rule else ''} in {folder} is marked. {_HOW_TO_MARK}")
    if not marks.right or not marks.wrong:
        outdated = f" {_outdated(marks)}" if marks.outdated else ""
        raise InputError(
            f"The rule {marks.rule!r} has {len(marks.right)} marked right and {len(marks.wrong)} marked wrong, "
            f"and a threshold needs some of both.{outdated} {_HOW_TO_MARK}"
        )
    return marks


def _outdated(marks: Marks) -> str:
    return f"Left out {counted(marks.outdated, 'mark')} from before the rule's words, zone, masks or line changed."


def _labelled(marks: Marks) -> list[tuple[Incident, str]]:
    return [(incident, "yes") for incident in marks.right] + [(incident, "no") for incident in marks.wrong]


def uses_stored_scores(args: argparse.Namespace, marks: Marks) -> bool:
    """Returns whether no model is asked. A rule that detects had boxes to go by, which a snapshot lacks."""
    if args.prompt or (marks.settings.get("question") and not marks.settings.get("detect")):
        return False
    for name, flag in _NEED_A_MODEL.items():
        if getattr(args, name):
            raise InputError(f"The rule {marks.rule!r} is judged by its stored scores, so {flag} needs a --prompt.")
    return True


def score_stored(marks: Marks, threshold: float) -> Result:
    """Scores the incidents by what was stored. One that has no snapshot is listed by its id."""
    labels = {}
    answers = {}
    for incident, label in _labelled(marks):
        path = incident.snapshot or Path(incident.id)
        labels[path] = {_ANSWER: label}
        answers[path] = {
            "finish_reason": "stop",
            "data": "yes" if incident.score >= threshold else "no",
            "probabilities": {"yes": incident.score, "no": 1 - incident.score},
        }
    subject = marks.settings.get("question") or ", ".join(marks.settings.get("detect", []))
    return next(score_answers("Stored scores", subject, labels, answers))


def take_rule_settings(args: argparse.Namespace, marks: Marks) -> None:
    """Fills in the rule's zone, masks and threshold where no flag gives them. A --mask adds to the rule's."""
    if args.threshold is None and not args.prompt and args.base_url is None:
        args.threshold = marks.settings.get("threshold")
    args.zone = args.zone or marks.settings.get("zone")
    args.mask = [*marks.settings.get("masks", []), *(args.mask or [])]


def snapshots_of(marks: Marks) -> Dataset:
    examples = [
        Example(incident.snapshot, label, f"The incident {incident.id}")
        for incident, label in _labelled(marks)
        if incident.snapshot
    ]
    if len({example.label for example in examples}) < 2:
        raise InputError(f"The rule {marks.rule!r} needs snapshots of both right and wrong incidents. {_HOW_TO_MARK}")
    return Dataset(examples, [])


def notes_on(marks: Marks, is_asked: bool) -> list[str]:
    """Returns what a reader must know before acting on the report."""
    notes = [
        "Marks cover only what raised an alert. They can advise a higher threshold, but cannot show what was missed.",
        "Each score is that of an incident's best frame. An incident needs several frames at the threshold, "
        "so a higher one also delays, splits or loses some that are shown as kept.",
    ]
    if "threshold" in marks.settings:
        notes.append(printable(f"The rule's threshold was {marks.settings['threshold']} at its newest incident."))
    if marks.outdated:
        notes.append(_outdated(marks))
    if MOST_MARKS in (len(marks.right), len(marks.wrong)):
        notes.append(f"Only the newest {MOST_MARKS:,} of each mark were used.")
    if is_asked and (without := sum(not incident.snapshot for incident, _ in _labelled(marks))):
        notes.append(f"Left out {counted(without, 'marked incident')} without a snapshot.")
    return notes
