"""Writes a run's findings for a person to read."""

import shlex
from collections.abc import Iterator, Sequence

from nano_plugins.commands.evaluation.metrics import Rate
from nano_plugins.commands.evaluation.scoring import AnswerScore, Outcome, Result
from nano_plugins.commands.evaluation.summary import Summary
from nano_plugins.commands.evaluation.text import counted, printable

_NOTHING = "-"


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> Iterator[str]:
    """Yields the lines of a table whose columns are aligned, and whose cells cannot drive a terminal."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _percent(share: float) -> str:
    """Rounds to whole percents, but never so that a few pictures look like none or all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def _short_rate(rate: Rate) -> str:
    return f"{_percent(rate.share)} ({rate.count} of {rate.total})" if rate.total else _NOTHING


def _rate(rate: Rate) -> str:
    if not rate.total:
        return "no such pictures"
    low, high = rate.interval
    return f"{_short_rate(rate)} [{_percent(low)} to {_percent(high)}]"


def _auc(score: AnswerScore) -> str:
    return f"{score.curve.auc:.3f}" if score.curve else _NOTHING


def title(result: Result) -> str:
    field = f", field {result.field.name}" if result.field.keys else ""
    return printable(f'{result.model}{field}: "{result.prompt}"')


def _binary_rates(result: Result) -> Iterator[str]:
    score = result.scores[0]
    negative = next(value for value in result.field.values if value != score.answer)
    rows = [
        ["Found", _rate(score.found), f"said {score.answer} where the label is {score.answer}"],
        ["False alarms", _rate(score.false_alarms), f"said {score.answer} where the label is {negative}"],
        ["Accuracy", _rate(result.accuracy), ""],
    ]
    if score.curve:
        rows.append(["AUC", _auc(score), "1 is perfect, and 0.5 is chance"])
    return table(rows)


def _rates_by_answer(result: Result) -> Iterator[str]:
    yield f"  Accuracy  {_rate(result.accuracy)}"
    yield ""
    rows = [[score.answer, _rate(score.found), _rate(score.false_alarms), _auc(score)] for score in result.scores]
    yield from table([["Answer", "Found", "False alarms", "AUC"], *rows])


def _advice(result: Result) -> Iterator[str]:
    advice = result.advice
    score = result.scores[0]
    if not advice:
        yield "  No threshold helps: the probabilities do no better than chance. Try another prompt or model."
        return
    choices = f"--choices {shlex.join(result.field.values)} " if result.field.kind == "choices" else ""
    yield printable(f"  Advised for watch: {choices}--threshold {advice.threshold}")
    yield from table([["Found", _rate(advice.found)], ["False alarms", _rate(advice.false_alarms)]], "    ")
    if (advice.found, advice.false_alarms) == (score.found, score.false_alarms):
        yield "    These are the rates that you have already."


def _mistake(result: Result, outcome: Outcome) -> list[str]:
    said = "gave no answer" if outcome.given is None else f"said {outcome.given}"
    probability = ""
    if outcome.probabilities and outcome.given is not None:
        value = result.field.positive if result.is_binary else outcome.given
        probability = f"P({value}) = {outcome.probabilities[value]:.3f}"
    return [str(outcome.path), f"is {outcome.expected}, {said}", probability]


def _mistakes(result: Result, limit: int) -> Iterator[str]:
    mistakes = result.mistakes
    if not mistakes:
        yield "  No mistakes."
        return
    shown = mistakes[:limit]
    heading = "Worst mistakes" if mistakes[0].probabilities else "Mistakes"
    yield f"  {heading} ({len(shown)} of {len(mistakes)}):"
    yield from table([_mistake(result, outcome) for outcome in shown], "    ")


def _section(result: Result, max_mistakes: int) -> Iterator[str]:
    yield from _binary_rates(result) if result.is_binary else _rates_by_answer(result)
    if result.unanswered:
        yield f"  No answer for {counted(result.unanswered, 'picture')}, which counts as wrong."
        yield "  Raise --max-new-tokens if replies are cut off, and list the field in the schema's `required`."
    if result.is_binary and result.field.takes_threshold and result.scores[0].curve:
        yield ""
        yield from _advice(result)
    if max_mistakes:
        yield ""
        yield from _mistakes(result, max_mistakes)


def _kept(found: Rate, false_alarms: Rate) -> list[list[str]]:
    return [["Right ones kept", _rate(found)], ["Wrong ones kept", _rate(false_alarms)]]


def _marks_section(result: Result, rule: str, max_mistakes: int) -> Iterator[str]:
    """Reports on marked incidents. It avoids the word "found", since nothing is known of what raised no alert."""
    score = result.scores[0]
    auc = [["AUC", f"{_auc(score)} (1 is perfect, and 0.5 is chance)"]] if score.curve else []
    yield from table(_kept(score.found, score.false_alarms) + auc)
    if result.unanswered:
        yield f"  No answer for {counted(result.unanswered, 'picture')}, which counts as not kept."
    if advice := result.advice:
        yield ""
        yield printable(f"  Advised for the rule {rule}: threshold {advice.threshold}")
        yield from table(_kept(advice.found, advice.false_alarms), "    ")
    elif score.curve:
        yield ""
        yield "  No higher threshold helps. Try a zone, a mask or other words."
    if max_mistakes:
        yield ""
        yield from _mistakes(result, max_mistakes)


def _comparison_row(result: Result) -> dict[str, str]:
    row = {"Model": result.model, "Field": result.field.name, "Accuracy": _percent(result.accuracy.share)}
    score = result.scores[0]
    advice = result.advice
    if result.is_binary:
        row["Found"] = _short_rate(score.found)
        row["False alarms"] = _short_rate(score.false_alarms)
        row["AUC"] = _auc(score) if score.curve else ""
    if advice:
        rates = f"{_percent(advice.found.share)}, {_percent(advice.false_alarms.share)}"
        row["Advised (found, false)"] = f"{advice.threshold} ({rates})"
    return row | {"Prompt": result.prompt}


def _comparison(results: Sequence[Result]) -> Iterator[str]:
    rows = [{"#": str(number)} | _comparison_row(result) for number, result in enumerate(results, 1)]
    names = ("#", "Model", "Field", "Accuracy", "Found", "False alarms", "AUC", "Advised (found, false)", "Prompt")
    columns = [name for name in names if any(row.get(name) for row in rows)]
    if len({result.model for result in results}) == 1:
        columns.remove("Model")
    return table([columns, *([row.get(name) or _NOTHING for name in columns] for row in rows)], indent="")


def _footnotes(summary: Summary) -> Iterator[str]:
    yield "Square brackets hold 95% confidence intervals. More pictures narrow them."
    advised = [result for result in summary.results if result.advice]
    if advised:
        yield "An advised threshold was chosen on these same pictures, so expect it to do a little worse on new ones."
    if len({(result.prompt, result.field) for result in advised}) > 1:
        yield "One --threshold applies to every prompt and boolean field of a watch command."
    yield from summary.notes


def _lines(summary: Summary, max_mistakes: int) -> Iterator[str]:
    decided = "" if summary.threshold is None else f", answered with --threshold {summary.threshold}"
    subject = counted(summary.pictures, "picture")
    if summary.rule is not None:
        subject = f"{counted(summary.pictures, 'marked incident')} of the rule {printable(summary.rule)}"
    yield f"{subject} from {printable(summary.data)}{decided}."
    if summary.unreadable:
        yield f"Left out {counted(len(summary.unreadable), 'picture')} that could not be read:"
        yield from (f"  {printable(path)}" for path in summary.unreadable)
    if summary.ignored:
        yield f"Left out {counted(len(summary.ignored), 'other file')}, such as {printable(summary.ignored[0])}."
    for model, error in summary.failed_models.items():
        yield printable(f"No results for {model}: {error}")
    several = len(summary.results) > 1
    for number, result in enumerate(summary.results, 1):
        yield ""
        yield f"{number}. {title(result)}" if several else title(result)
        if summary.rule is not None and result.is_binary:
            yield from _marks_section(result, summary.rule, max_mistakes)
        else:
            yield from _section(result, max_mistakes)
    if several:
        yield ""
        yield from _comparison(summary.results)
    yield ""
    yield from _footnotes(summary)


def format_report(summary: Summary, max_mistakes: int) -> str:
    return "\n".join(_lines(summary, max_mistakes))
