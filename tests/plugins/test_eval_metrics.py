import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nano_plugins.commands.evaluation.curve import draw_curves
from nano_plugins.commands.evaluation.dataset import Example
from nano_plugins.commands.evaluation.labels import match_labels
from nano_plugins.commands.evaluation.metrics import Rate, RocCurve
from nano_plugins.commands.evaluation.report import format_report
from nano_plugins.commands.evaluation.scoring import score_answers
from nano_plugins.commands.evaluation.summary import Summary

probabilities = st.lists(st.floats(0, 1) | st.sampled_from([0.0, 0.25, 0.5, 1.0]), min_size=1, max_size=20)


def results_of(options, rows):
    """Each row is a label, an answer's data, and its probabilities."""
    paths = [Path(f"{number}.jpg") for number in range(len(rows))]
    labels = match_labels([Example(path, row[0], "here") for path, row in zip(paths, rows, strict=True)], options)
    answers = {
        path: {"data": data, "probabilities": shares, "finish_reason": "length" if data is None else "stop"}
        for path, (_, data, shares) in zip(paths, rows, strict=True)
    }
    return list(score_answers("model", "Anyone?", labels, answers))


def yes_no(positives, negatives):
    rows = [
        (label, "yes" if chance > 0.5 else "no", {"yes": chance, "no": 1 - chance})
        for label, chances in (("yes", positives), ("no", negatives))
        for chance in chances
    ]
    return results_of({"choices": ["no", "yes"]}, rows)


def report_of(results):
    text = format_report(Summary("photos", len(results[0].outcomes), {}, [], None, results, {}, []), 2)
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 8), (3, 8), (8, 8), (97, 100), (1, 5000)])
def test_intervals_are_scipys(count, total):
    expected = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert Rate(count, total).interval == pytest.approx(tuple(expected))


@given(probabilities, probabilities)
def test_auc_is_the_mann_whitney_statistic(positives, negatives):
    statistic = stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    assert RocCurve(positives, negatives).auc == pytest.approx(statistic / len(positives) / len(negatives))


@given(probabilities, probabilities)
def test_the_advised_threshold_reaches_the_kolmogorov_smirnov_distance(positives, negatives):
    curve = RocCurve(positives, negatives)
    threshold = curve.best_threshold()
    assert (threshold is None) == (curve.auc < 0.5 + 1e-9)
    if threshold is not None:
        found, false_alarms = np.mean(np.array(positives) >= threshold), np.mean(np.array(negatives) >= threshold)
        assert [rate.share for rate in curve.rates_at(threshold)] == pytest.approx([found, false_alarms])
        with np.errstate(all="ignore"):
            distance = stats.ks_2samp(negatives, positives, alternative="greater").statistic
        assert found - false_alarms == pytest.approx(distance)


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"),
    [
        ([0.9, 0.95], [0.1, 0.7], 0.8),
        ([0.2, 0.9], [0.1, 0.3], 0.6),  # Two gaps are equally good, and this is the wider.
        ([0.99981], [0.99962], 0.9997),
        ([math.nextafter(0.5, 1)], [0.5], math.nextafter(0.5, 1)),
    ],
)
def test_the_advised_threshold_is_a_short_number_in_the_middle_of_its_gap(positives, negatives, expected):
    assert RocCurve(positives, negatives).best_threshold() == expected


def test_the_report_of_two_answers():
    lines = report_of(yes_no([0.99, 0.9, 0.45], [0.1, 0.6, 0.7, 0.2]))
    assert "Found 67% (2 of 3) [21% to 94%] said yes where the label is yes" in lines
    assert "False alarms 50% (2 of 4) [15% to 85%] said yes where the label is no" in lines
    assert "AUC 0.833 1 is perfect, and 0.5 is chance" in lines
    advice = lines.index("Advised for watch: --choices no yes --threshold 0.8")
    assert lines[advice + 2] == "False alarms 0% (0 of 4) [0% to 49%]"
    worst = lines.index("Worst mistakes (2 of 3):")
    assert lines[worst + 1 : worst + 4] == [
        "5.jpg is no, said yes P(yes) = 0.700",
        "4.jpg is no, said yes P(yes) = 0.600",
        "",
    ]
    assert any("chosen on these same pictures" in line for line in lines)


def test_no_threshold_is_advised_for_probabilities_that_point_the_wrong_way():
    text = "\n".join(report_of(yes_no([0.1, 0.2, 0.95], [0.8, 0.9])))
    assert "No threshold helps" in text and "--threshold" not in text


def test_three_answers_have_rates_for_each():
    said = {"cat": ["cat", "cat", "dog"], "dog": ["dog", "fox"], "fox": ["dog"]}
    rows = [(label, answer, None) for label in said for answer in said[label]]
    (result,) = results_of({"choices": [*said, "owl"]}, rows)
    assert result.accuracy == Rate(3, 6)
    assert [(score.answer, score.found, score.false_alarms) for score in result.scores] == [
        ("cat", Rate(2, 3), Rate(0, 3)),
        ("dog", Rate(1, 2), Rate(2, 4)),
        ("fox", Rate(0, 1), Rate(1, 5)),
        ("owl", Rate(0, 0), Rate(0, 6)),
    ]
    assert "owl no such pictures 0% (0 of 6) [0% to 39%] -" in report_of([result])


def test_each_labelled_field_of_a_schema_is_scored_and_a_cut_off_reply_is_wrong():
    door = {"properties": {"open": {"type": "boolean"}}}
    schema = {"properties": {"door": door, "people": {"type": "integer"}, "note": {"type": "string"}}}

    def reply(chance, people):
        data = {"door": {"open": chance > 0.5}, "people": people, "note": ""}
        return data, {"door.open": {"true": chance, "false": 1 - chance}}

    rows = [
        ({"door": {"open": True}, "people": 2}, *reply(0.9, 2)),
        ({"door.open": "No", "people": "1.0"}, *reply(0.7, 1)),
        ({"people": 0}, *reply(0.1, 3)),
        ({"door": {"open": True}}, None, None),
    ]
    opened, people = results_of({"schema": schema}, rows)
    assert (opened.field.name, opened.accuracy, opened.unanswered) == ("door.open", Rate(1, 3), 1)
    assert opened.advice.threshold == 0.8
    assert (people.field.name, people.accuracy, people.advice) == ("people", Rate(2, 3), None)
    lines = report_of([opened, people])
    assert "Advised for watch: --threshold 0.8" in lines and "3.jpg is true, gave no answer" in lines


def test_a_perfect_curve_runs_along_the_top_and_a_reversed_one_along_the_bottom():
    def row_of_the_line(results):
        pixels = np.asarray(draw_curves(results)).astype(int)[:660]
        return np.argmax((pixels[..., 2] - pixels[..., 0] > 100).sum(axis=1))

    assert row_of_the_line(yes_no([0.9], [0.1])) < 60 < 640 < row_of_the_line(yes_no([0.1], [0.9]))
