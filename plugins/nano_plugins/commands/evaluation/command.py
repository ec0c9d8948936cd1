"""Measure how often a model is right about labelled pictures or marked incidents, and advise a threshold."""

import argparse
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nano.arguments import check_integer, check_number
from nano.cli import flags
from nano.errors import InputError, NanoError
from nano.files import user_path
from nano_plugins.commands.evaluation import marked
from nano_plugins.commands.evaluation.asking import ask, find_unreadable
from nano_plugins.commands.evaluation.curve import check_curve_path, save_curves
from nano_plugins.commands.evaluation.dataset import Dataset, read_dataset
from nano_plugins.commands.evaluation.labels import Labels, check_variety, choices_from, match_labels
from nano_plugins.commands.evaluation.report import format_report
from nano_plugins.commands.evaluation.scoring import Result, score_answers
from nano_plugins.commands.evaluation.summary import Summary
from nano_plugins.commands.evaluation.text import printable
from nano_plugins.commands.question_flags import add_question_flags, query_arguments
from nano_plugins.incidents.advice import Marks
from nano_plugins.nodes.frame_query import FrameQuery

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.conflict_handler = "resolve"  # The --model below takes the place of the single one that watch has.
    text = "a folder with a subfolder of pictures for each answer, a JSON-lines file, or a folder of incidents"
    parser.add_argument("data", nargs="?", metavar="DATA", help=text)
    group = parser.add_argument_group("evaluation")
    group.add_argument("--incidents", action="store_true", help="use the marked incidents in the default folder")
    group.add_argument("--rule", metavar="NAME", help="the rule whose incidents to use, if several have marks")
    add_question_flags(parser)
    text = f"a model to measure; repeat it, or --prompt, to compare several (default: {flags.VISION_MODEL})"
    group.add_argument("--model", dest="models", action="append", metavar="MODEL", help=text)
    group.add_argument("--json", action="store_true", help="print the results as JSON, with every picture's answer")
    group.add_argument("--curve", metavar="FILE", help="draw found against false alarms in this .png file")
    group.add_argument("--mistakes", type=int, default=5, metavar="N", help="how many to list (default: %(default)s)")


def _checked_arguments(args: argparse.Namespace, models: list[str | None], question: str | None) -> dict[str, Any]:
    """Returns FrameQuery's arguments, after checking them against every model as far as is possible before loading."""
    arguments = query_arguments(args)
    arguments["prompts"] = [question] if question else list(dict.fromkeys(arguments["prompts"]))
    for name in models:
        FrameQuery(model=flags.VISION_MODEL if name is None else name, load=flags.load_options(args), **arguments)
    return arguments


def _measure(args: argparse.Namespace, name: str | None, labels: Labels, arguments: Mapping[str, Any]) -> list[Result]:
    """Loads one model, scores its answers, and frees it."""
    with flags.load_model(argparse.Namespace(**vars(args), model=name), flags.VISION_MODEL) as model:
        answers = ask(model, list(labels), arguments)
        shown = name or model.config.name
    return [result for prompt in answers for result in score_answers(shown, prompt, labels, answers[prompt])]


def _measure_all(
    args: argparse.Namespace, models: list[str | None], labels: Labels, arguments: Mapping[str, Any]
) -> tuple[list[Result], dict[str, str]]:
    """Returns the results, and the error of each model that failed. One failure does not cost the others' results."""
    results: list[Result] = []
    failures: dict[str, str] = {}
    for name in models:
        try:
            results += _measure(args, name, labels, arguments)
        except NanoError as error:
            if name == models[-1] and not results:
                raise
            logger.error("No results for %s: %s", printable(name), error)
            failures[str(name)] = str(error)
    return results, failures


def _has_curves(results: list[Result]) -> bool:
    return any(score.curve for result in results for score in result.scores)


def _notes(args: argparse.Namespace, results: list[Result]) -> list[str]:
    if _has_curves(results):
        return []
    cause = "A remote model gives no probabilities" if args.base_url else "These answers have no probabilities"
    notes = [f"{cause}, so there is no AUC, curve or advised threshold."]
    if args.curve is not None:
        notes.append(f"{printable(args.curve)} was not written.")
    return notes


def _ask_models(args: argparse.Namespace, dataset: Dataset, question: str | None = None) -> Summary:
    """Puts the prompts, or else a rule's `question`, to each model. All that can be checked before that is."""
    if not flags.is_typed(args):
        args.choices = choices_from(dataset.examples)
        logger.info("The choices are the labels: %s.", printable(", ".join(args.choices)))
    models = list(dict.fromkeys(args.models or [None]))
    arguments = _checked_arguments(args, models, question)
    labels = match_labels(dataset.examples, arguments)
    if args.curve is not None:
        check_curve_path(args.curve, labels)

    unreadable = find_unreadable(list(labels))
    for path, reason in unreadable.items():
        logger.warning("Left out: %s", reason)
        del labels[path]
    check_variety(labels)

    results, failures = _measure_all(args, models, labels, arguments)
    return Summary(
        data=args.data,
        pictures=len(labels),
        unreadable=unreadable,
        ignored=dataset.ignored,
        threshold=args.threshold,
        results=results,
        failed_models=failures,
        notes=_notes(args, results),
    )


def _judge_stored_scores(args: argparse.Namespace, marks: Marks) -> Summary:
    threshold = marks.settings.get("threshold", 0) if args.threshold is None else args.threshold
    check_number("threshold", threshold, "number from 0 to 1", lambda value: 0 <= value <= 1)
    if args.curve is not None:
        check_curve_path(args.curve, [])
    result = marked.score_stored(marks, threshold)
    return Summary(args.data, len(result.outcomes), {}, [], threshold, [result], {}, [])


def _judge_marks(args: argparse.Namespace, folder: Path) -> Summary:
    marks = marked.choose_marks(folder, args.rule)
    is_asked = not marked.uses_stored_scores(args, marks)
    is_same_scale = not args.prompt and not args.models
    if is_asked:
        marked.take_rule_settings(args, marks)
        summary = _ask_models(args, marked.snapshots_of(marks), None if args.prompt else marks.settings["question"])
    else:
        summary = _judge_stored_scores(args, marks)
    floor = marks.settings.get("threshold") if is_same_scale else None
    return replace(
        summary,
        data=str(folder),
        rule=marks.rule,
        results=[replace(result, threshold_floor=floor) for result in summary.results],
        notes=summary.notes + marked.notes_on(marks, is_asked),
    )


def run(args: argparse.Namespace) -> int:
    check_integer("--mistakes", args.mistakes, 0)
    if folder := marked.incident_folder(args):
        summary = _judge_marks(args, folder)
    elif args.prompt or args.schema is not None:
        summary = _ask_models(args, read_dataset(args.data))
    else:
        raise InputError(
            'Give the question with --prompt, such as --prompt "Is there a person in this picture?". '
            f"Only a folder of incidents needs none, and {printable(args.data)} is not one."
        )
    print(json.dumps(summary.as_json()) if args.json else format_report(summary, args.mistakes), flush=True)
    if args.curve is not None and _has_curves(summary.results):
        save_curves(summary.results, user_path(args.curve))
        logger.info("The curve is in %s.", printable(args.curve))
    return 1 if summary.unreadable or summary.failed_models else 0
