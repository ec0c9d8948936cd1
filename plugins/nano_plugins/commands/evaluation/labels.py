"""Matches the labels that people write with the answers that a model can give."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nano.chat.fields.layout import value_text
from nano.decoding.grammar import matches
from nano.errors import InputError
from nano_plugins.commands.evaluation.dataset import Example
from nano_plugins.commands.evaluation.text import listed, printable
from nano_plugins.nodes.answer_fields import AnswerField, answer_fields

Labels = dict[Path, dict[AnswerField, str]]
"""The right value of each labelled field, for each picture."""

_TRUTH_VALUES = dict.fromkeys(("yes", "true", "y", "1"), True) | dict.fromkeys(("no", "false", "n", "0"), False)


def normal_text(value: Any) -> str:
    """Spells a value so that letter case, spacing, underscores and the form of a whole number make no difference."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", value_text(value)).replace("_", " ").casefold().split())


def choices_from(examples: Sequence[Example]) -> list[str]:
    """Returns the distinct labels, to serve as the choices. JSON's true and false become yes and no."""
    choices: dict[str, str] = {}
    for example in examples:
        label = example.label
        if isinstance(label, dict | list):
            raise _needs_schema(example)
        if isinstance(label, bool):
            label = "yes" if label else "no"
        choices.setdefault(normal_text(label), label.strip() if isinstance(label, str) else normal_text(label))
    for word, synonym in (("yes", "true"), ("no", "false")):
        if word in choices:
            choices.pop(synonym, None)
    choices.pop("", None)
    if len(choices) < 2:
        raise _one_answer(next(iter(choices.values()), ""))
    return [choices[key] for key in sorted(choices, key=lambda key: (key not in ("yes", "true"), key))]


def _needs_schema(example: Example) -> InputError:
    return InputError(f"{example.origin}: the answer is an object or a list, so it needs a --schema.")


def _one_answer(answer: str) -> InputError:
    return InputError(
        f"Every picture that can be read has the answer {answer!r}. "
        "Add pictures with another answer, since both misses and false alarms must be measured."
    )


def _match_value(label: Any, values: Sequence[str]) -> str | None:
    """Returns the value that a label means: the same text, else a respelling, else the same truth value."""
    if value_text(label) in values:
        return value_text(label)
    text = normal_text(label)
    found = [value for value in values if normal_text(value) == text]
    if not found and text in _TRUTH_VALUES:
        found = [value for value in values if _TRUTH_VALUES.get(normal_text(value)) == _TRUTH_VALUES[text]]
    return found[0] if len(found) == 1 else None


def _as_number(label: Any) -> float | None:
    try:
        number = float(value_text(label))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _expected(field: AnswerField, label: Any, regex: str | None, origin: str) -> str:
    subject = f"{origin}: the answer {value_text(label)!r}"
    if field.keys:
        subject += f" for {printable(field.name)}"
    if field.values:
        value = _match_value(label, field.values)
        if value is None:
            raise InputError(f"{subject} is not one that the model can give: {listed(field.values)}.")
        return value
    if field.kind == "number":
        number = _as_number(label)
        if number is None:
            raise InputError(f"{subject} is not a number.")
        return normal_text(number)
    if regex is not None and not any(matches(regex, text) for text in (value_text(label), normal_text(label))):
        raise InputError(f"{subject} does not match --regex, so the model cannot give it.")
    return normal_text(label)


def _members(label: Any, name: str, fields: Mapping[str, AnswerField], origin: str) -> Iterator[tuple[str, Any]]:
    """Yields the dotted name and the value of each field that an object labels."""
    if name in fields:
        yield name, label
    elif isinstance(label, dict) and label:
        for key, member in label.items():
            yield from _members(member, f"{name}.{key}" if name else key, fields, origin)
    else:
        raise InputError(f"{origin}: the schema has no field {name!r}. It has {listed(list(fields))}.")


def _only_field(fields: Sequence[AnswerField], origin: str) -> AnswerField:
    """Returns the field that a bare label is about: the only one, or else the only boolean or enum."""
    candidates = [field for field in fields if field.values] or fields
    if len(candidates) > 1:
        raise InputError(
            f"{origin} gives one answer, but the schema has the fields {listed([f.name for f in fields])}. "
            'Use a JSON-lines file whose answers name their fields, such as "answer": {"door_open": true}.'
        )
    return candidates[0]


def match_labels(examples: Sequence[Example], options: Mapping[str, Any]) -> Labels:
    """Returns each picture's right answer as the model would spell it. A label that it cannot give is an error."""
    fields = {field.name: field for field in answer_fields(options)}
    labels: Labels = {}
    for example in examples:
        if isinstance(example.label, dict | list) and options.get("schema") is None:
            raise _needs_schema(example)
        if isinstance(example.label, dict):
            members = dict(_members(example.label, "", fields, example.origin))
        else:
            members = {_only_field(list(fields.values()), example.origin).name: example.label}
        labels[example.path] = {
            fields[name]: _expected(fields[name], label, options.get("regex"), example.origin)
            for name, label in members.items()
        }
    return labels


def check_variety(labels: Labels) -> None:
    """Refuses labels that are all the same."""
    if not labels:
        raise InputError("None of the pictures can be read.")
    pairs = {pair for expected in labels.values() for pair in expected.items()}
    if len(pairs) == len({field for field, _ in pairs}):
        raise _one_answer(", ".join(sorted(value for _, value in pairs)))
