"""Rules, which say what counts as an incident, and how they are read from what users write."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nano.arguments import as_list, check_number, is_valid_unicode
from nano.errors import InputError, unknown
from nano_plugins.nodes.alerts.hours import Hours
from nano_vision.zones import Line, Region

QUESTION_THRESHOLD = 0.5
DETECTION_THRESHOLD = 0.2
START_AFTER = 1.5
END_AFTER = 2.0
MOST_RULES = 32
LONGEST_NAME = 40

_KEYS = ("question", "detect", "camera", "zone", "masks", "line", "threshold", "start_after", "end_after", "hours")
_NAME = re.compile(rf"\w[\w -]{{0,{LONGEST_NAME - 1}}}")
_LONGEST_QUESTION = 1000
_LONGEST_LABEL = 100
_MOST_LABELS = 16
_LONGEST_WAIT = 86400


@dataclass(frozen=True)
class Rule:
    """A condition that is watched for: a question, a detection, or a question about each thing that is detected."""

    name: str
    question: str | None = None
    detect: tuple[str, ...] = ()
    camera: str | None = None
    """The name of the one source node that it applies to, or None for all."""
    region: Region = Region()  # noqa: RUF009 - It is frozen.
    line: Line | None = None
    """The line at which objects are counted. A rule that has one reports crossings and no incidents."""
    threshold: float = QUESTION_THRESHOLD
    """The least probability of yes if there is a question, and otherwise the detector's least score."""
    start_after: float = START_AFTER
    end_after: float = END_AFTER
    hours: Hours | None = None

    @property
    def detection_threshold(self) -> float:
        return DETECTION_THRESHOLD if self.question else self.threshold

    def as_json(self) -> dict[str, Any]:
        """Returns the rule as `parse_rule` reads it, with its defaults filled in and without what it leaves unset."""
        zone = self.region.zone
        settings = {
            "question": self.question,
            "detect": list(self.detect) or None,
            "camera": self.camera,
            "zone": zone and zone.as_json(),
            "masks": [mask.as_json() for mask in self.region.masks] or None,
            "line": self.line and self.line.as_json(),
            "threshold": self.threshold,
            "start_after": self.start_after,
            "end_after": self.end_after,
            "hours": self.hours and str(self.hours),
        }
        return {key: value for key, value in settings.items() if value is not None}


def _text(name: str, value: Any, longest: int) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= longest or not is_valid_unicode(value):
        raise InputError(f"{name} must be some text of at most {longest:,} characters.")
    return value.strip()


def _seconds(name: str, given: Mapping[str, Any], default: float) -> float:
    seconds = given.get(name, default)
    check_number(name, seconds, f"number of seconds from 0 to {_LONGEST_WAIT}", lambda each: 0 <= each <= _LONGEST_WAIT)
    return float(seconds)


def parse_rule(name: str, written: Any) -> Rule:
    """Reads one rule, which is a mapping, or only the text of a question."""
    if isinstance(written, str):
        written = {"question": written}
    if not isinstance(written, Mapping):
        raise InputError("It must be a question, or a mapping with question or detect.")
    for key in written:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    given = {key: value for key, value in written.items() if value is not None}
    question = _text("question", given["question"], _LONGEST_QUESTION) if "question" in given else None
    labels = tuple(dict.fromkeys(_text("detect", label, _LONGEST_LABEL) for label in as_list(given.get("detect"))))
    if not question and not labels:
        raise InputError("It needs a question, or something to detect.")
    if len(labels) > _MOST_LABELS:
        raise InputError(f"It may detect at most {_MOST_LABELS} things.")
    if "line" in given and question:
        raise InputError("A line counts what is detected, so it goes with detect and not with a question.")
    threshold = given.get("threshold", QUESTION_THRESHOLD if question else DETECTION_THRESHOLD)
    check_number("threshold", threshold, "number above 0 and at most 1", lambda value: 0 < value <= 1)
    return Rule(
        name,
        question,
        labels,
        _text("camera", given["camera"], _LONGEST_QUESTION) if "camera" in given else None,
        Region.parse(given.get("zone"), given.get("masks")),
        Line.parse("A line", given["line"]) if "line" in given else None,
        float(threshold),
        _seconds("start_after", given, START_AFTER),
        _seconds("end_after", given, END_AFTER),
        Hours.parse(given["hours"]) if "hours" in given else None,
    )


def parse_rules(written: Mapping[str, Any]) -> dict[str, Rule]:
    """Reads a mapping of names to rules."""
    if not isinstance(written, Mapping) or len(written) > MOST_RULES:
        raise InputError(f"rules must be a mapping of at most {MOST_RULES} names to their rules.")
    if isinstance(written.get("question"), str) or isinstance(written.get("detect"), str | list):
        raise InputError("Give the rule a name, as in rules: {visitor: {question: ...}}.")
    rules = {}
    for name, rule in written.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name != name.strip():
            raise InputError(f"A rule's name is up to {LONGEST_NAME} letters, digits, spaces, _ and -, not {name!r}.")
        try:
            rules[name] = parse_rule(name, rule)
        except InputError as error:
            raise InputError(f"The rule {name!r} is wrong. {error}") from None
    return rules
