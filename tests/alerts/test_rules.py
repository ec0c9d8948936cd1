import time

import pytest

from nano.errors import InputError
from nano_plugins.nodes.alerts.hours import Hours
from nano_plugins.nodes.alerts.rules import parse_rule, parse_rules


def test_a_rule_reads_back_from_its_json():
    written = {"question": "Open?", "detect": "a door", "zone": "0,0,.5,1", "masks": ["0,0,.1,.1"], "hours": "22-6"}
    rule = parse_rule("door", written)
    assert parse_rule("door", rule.as_json()) == rule
    assert rule.as_json()["hours"] == "22:00-06:00" and rule.as_json()["detect"] == ["a door"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"a": {}}, "needs a question"),
        ({"a": " "}, "question must be some text"),
        ({"a": ["Open?"]}, "must be a question, or a mapping"),
        ({"a": {"question": "Open?", "treshold": 0.5}}, "Did you mean 'threshold'"),
        ({"a": {"question": "Open?", "threshold": 90}}, "at most 1, not 90"),
        ({"a": {"question": "Open?", "end_after": "2s"}}, "number of seconds"),
        ({"a": {"question": "Open?", "line": "0,0,1,1"}}, "goes with detect"),
        ({"a": {"question": "Open?", "hours": "10pm-6am"}}, "24-hour clock"),
        ({"a": {"question": "Open?", "hours": "8-8"}}, "24-hour clock"),
        ({"a": {"detect": [1]}}, "detect must be some text"),
        ({"a/b": "Open?"}, "letters, digits"),
        ({"question": "Open?", "zone": "0,0,1,1"}, "Give the rule a name"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(rules, message):
    with pytest.raises(InputError, match=message):
        parse_rules(rules)


@pytest.mark.parametrize(
    ("written", "hours"),
    [("22:00-03:00", [0, 1, 2, 22, 23]), ("8 to 10, 13:30\N{EN DASH}15", [8, 9, 14]), ("22-24", [22, 23])],
)
def test_hours_go_by_local_time_and_may_pass_midnight(written, hours):
    dates = {hour: time.mktime((2026, 6, 1, hour, 0, 0, 0, 0, -1)) for hour in range(24)}
    assert [hour for hour, date in dates.items() if Hours.parse(written).include(date)] == hours
