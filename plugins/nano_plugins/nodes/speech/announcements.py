"""Turns events into sentences, by templates such as "Alert from {camera}: {rule}."."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from nano import Plugin
from nano.errors import InputError, unknown
from nano_plugins.nodes.event_fields import MISSING, TEXT_FIELDS, Fields, fields_of, look_up, may_have, paths_of

Template = str | dict[str, str | None] | None

DEFAULT_TEMPLATES: dict[str, str | None] = {
    "start": "Alert from {camera}: {rule}.",
    "end": None,
    "crossing": "In view of {camera}, {label} crossed the line.",
    "camera_lost": "There is no picture from {camera}.",
    "camera_back": "The picture from {camera} is back.",
    "answer": "{text}",
}
"""The template for each kind of event. "answer" stands for every dict that does not come from Alerts."""

_FIELD = re.compile(r"\{\s*([\w.-]+)\s*\}")
_LONGEST_TEMPLATE = 1000
_FIRST_DATE = 1e9
"""A greater `time` is a date, and not a place in a file."""


def _camera_words(source: object, nodes: Sequence[Plugin]) -> str:
    """Returns words for a camera, from the name of its node. An address is not read out."""
    names = [node.name for node in nodes if source in (node.name, getattr(getattr(node, "address", None), "name", ""))]
    name = names[0] if names else source
    if not isinstance(name, str) or not re.fullmatch(r"[\w -]+", name):
        return "the camera"
    words = " ".join(re.sub(r"(?<![a-z])cam(era)?(?![a-z])|[_-]", " ", name, flags=re.IGNORECASE).split())
    if words.isdigit():
        return f"camera {words}"
    return f"the {words} camera" if words else "the camera"


def _value_words(path: str, value: Any) -> str:
    if value is MISSING or value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if path in ("time", "start") and isinstance(value, int | float) and value > _FIRST_DATE:
        return time.strftime("%H:%M", time.localtime(value))
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"
    if isinstance(value, list):
        return ", ".join(_value_words("", member) for member in value)
    return str(value).replace("_", " ") if path in ("rule", "event", "direction") else str(value)


class Announcements:
    """Templates by the kind of event, or by kind and rule as in "start.visitor". An empty one says nothing."""

    def __init__(self, template: Template) -> None:
        """A single text is the template for "start" and "answer"."""
        given = dict.fromkeys(("start", "answer"), template) if isinstance(template, str) else template or {}
        for key, text in given.items():
            kind = key.partition(".")[0]
            if kind not in DEFAULT_TEMPLATES:
                advice = "Put a template that has braces in quotes."
                raise InputError(f"{unknown('kind of event', kind, DEFAULT_TEMPLATES)} {advice}")
            if text and len(text) > _LONGEST_TEMPLATE:
                raise InputError(f"A template has at most {_LONGEST_TEMPLATE:,} characters.")
            if text and re.search("[{}]", _FIELD.sub("", text)):
                raise InputError(f"In a template, braces hold the name of a field, as in {{rule}}, unlike in {text!r}.")
        self._given = given
        self._templates = DEFAULT_TEMPLATES | given

    def sentence(self, event: Mapping[str, Any], sources: Sequence[Plugin]) -> str:
        """Returns what to say of an event, which may be nothing. `sources` are the nodes that it may come from."""
        kind = event.get("event")
        if not isinstance(kind, str) or kind not in DEFAULT_TEMPLATES:
            kind = "answer"
        template = self._templates.get(f"{kind}.{event.get('rule')}", self._templates[kind]) or ""
        fields = {"camera": _camera_words(event.get("source"), sources), **event}
        text = _FIELD.sub(lambda field: _value_words(field[1], look_up(fields, field[1])), template)
        return text.strip() if re.search(r"\w", text) else ""

    def check_senders(self, senders: Sequence[tuple[Plugin, str]]) -> None:
        """Raises InputError if a template names a field or a rule that the senders' events never have."""
        known = [fields_of(sender, output) for sender, output in senders]
        if None in known:
            return
        incidents = [fields for fields in known if may_have(fields, "incident")]
        answers = [fields for fields in known if fields not in incidents and fields != TEXT_FIELDS]
        rules = [rule.name for sender, _ in senders for rule in getattr(sender, "rules", list)()]
        for key, template in self._given.items():
            kind, _, rule = key.partition(".")
            if rule and incidents and rule not in rules:
                raise (
                    unknown("rule", rule, rules) if rules else InputError(f"There is no rule {rule!r}, nor any other.")
                )
            _check_fields(template or "", answers if kind == "answer" else incidents)


def _check_fields(template: str, events: list[Fields]) -> None:
    for path in _FIELD.findall(template):
        if events and path != "camera" and not any(may_have(fields, path) for fields in events):
            paths = ["camera", *(path for fields in events for path in paths_of(fields))]
            raise InputError(f"The template {template!r} cannot be filled. {unknown('field', path, paths)}")
