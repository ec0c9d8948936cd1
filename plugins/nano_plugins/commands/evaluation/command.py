"""Measure how often a model is right about labelled pictures, and advise a threshold for watch."""

import argparse
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nano.arguments import check_integer
from nano.cli import flags
from nano.errors import InputError, NanoError
from nano_plugins.commands.evaluation.asking import ask, find_unreadable
from nano_plugins.commands.evaluation.curve import check_curve_path, save_curves
from nano_plugins.commands.evaluation.dataset import read_dataset
from nano_plugins.commands.evaluation.labels import Labels, check_variety, choices_from, match_labels
from nano_plugins.commands.evaluation.report import format_report
from nano_plugins.commands.evaluation.scoring import Result, score_answers
from nano_plugins.commands.evaluation.summary import Summary
from nano_plugins.commands.evaluation.text import printable
from nano_plugins.commands.question_flags import add_question_flags, query_arguments
from nano_plugins.nodes.frame_query import FrameQuery

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.conflict_handler = "resolve"  # The --model below takes the place of the single one that watch has.
    text = "a folder with a subfolder of pictures for each answer, or a JSON-lines file of pictures and answers"
    parser.add_argument("data", metavar="DATA", help=text)
    group = parser.add_argument_group("evaluation")
    add_question_flags(parser)
    text = f"a model to measure; repeat it, or --prompt, to compare several (default: {flags.VISION_MODEL})"
    group.add_argument("--model", dest="models", action="append", metavar="MODEL", help=text)
    group.add_argument("--json", action="store_true", help="print the results as JSON, with every picture's answer")
    group.add_argument("--curve", metavar="FILE", help="draw found against false alarms in this .png file")
    group.add_argument("--mistakes", type=int, default=5, metavar="N", help="how many to list (default: %(default)s)")


def _checked_arguments(args: argparse.Namespace, models: list[str | None]) -> dict[str, Any]:
    """Returns FrameQuery's arguments, after checking them against every model as far as is possible before loading."""
    arguments = query_arguments(args)
    arguments["prompts"] = list(dict.fromkeys(arguments["prompts"]))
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


def _notes(args: argparse.Namespace, results: list[Result], curve_path: Path | None) -> list[str]:
    if _has_curves(results):
        return []
    cause = "A remote model gives no probabilities" if args.base_url else "These answers have no probabilities"
    notes = [f"{cause}, so there is no AUC, curve or advised threshold."]
    if curve_path:
        notes.append(f"{printable(curve_path)} was not written.")
    return notes


def run(args: argparse.Namespace) -> int:
    check_integer("--mistakes", args.mistakes, 0)
    if not args.prompt and args.schema is None:
        raise InputError('Give the question with --prompt, such as --prompt "Is there a person in this picture?".')
    dataset = read_dataset(args.data)
    if not flags.is_typed(args):
        args.choices = choices_from(dataset.examples)
        logger.info("The choices are the labels: %s.", printable(", ".join(args.choices)))
    models = list(dict.fromkeys(args.models or [None]))
    arguments = _checked_arguments(args, models)
    labels = match_labels(dataset.examples, arguments)
    curve_path = None if args.curve is None else check_curve_path(args.curve, labels)

    unreadable = find_unreadable(list(labels))
    for path, reason in unreadable.items():
        logger.warning("Left out: %s", reason)
        del labels[path]
    check_variety(labels)

    results, failures = _measure_all(args, models, labels, arguments)
    summary = Summary(
        data=args.data,
        pictures=len(labels),
        unreadable=unreadable,
        ignored=dataset.ignored,
        threshold=args.threshold,
        results=results,
        failed_models=failures,
        notes=_notes(args, results, curve_path),
    )
    print(json.dumps(summary.as_json()) if args.json else format_report(summary, args.mistakes), flush=True)
    if curve_path and _has_curves(results):
        save_curves(results, curve_path)
        logger.info("The curve is in %s.", printable(curve_path))
    return 1 if unreadable or failures else 0
