"""Asks for one field, and turns what the model says into a value of the field's type."""

import re
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from nano.backends.response import StreamingResponse
from nano.chat.fields.layout import Field, enum_choices, spoken, value_text
from nano.chat.fields.lengths import Lengths
from nano.chat.fields.wording import (
    ask_by_legend,
    ask_for_sentences,
    ask_if_shown,
    ask_if_value,
    is_description,
    is_title,
    legend,
    question_for,
    with_options,
)

T = TypeVar("T")

_CATCH_ALLS = ("none", "other", "nothing", "neither")
_NOTHING = re.compile(r"(none|nothing|n/a|unknown|no|there (is|are) no)\b", re.I)
_MAX_LISTED_OPTIONS = 20
_DEFAULT_MAX_ITEMS = 8
"""The limit for a list of strings with no maxItems. A small model would go on until it is cut off."""
_NUMBER_TOKENS = 32
"""More digits than this change nothing in a float."""
_AS_A_LIST = "Answer with a short list, separated by commas."
_WORD = r'[^\s,.:;"\[\]]{1,24}'
_ITEM = rf"\p{{L}}({_WORD})?( {_WORD}){{0,3}}"
"""A few words that start with a letter, since a digit would be the start of a numbered list."""


class Question(NamedTuple):
    """One question to put to the model."""

    text: str
    options: dict[str, Any]
    """The generation options that constrain its answer."""
    enough_tokens: int | None = None
    """The length at which the answer is complete, even if the model would go on. A small one may repeat itself."""


Probabilities = dict[str, float]
Asking = Generator[Question, StreamingResponse, T]
"""A coroutine that yields each question, is sent the complete reply to it, and returns its result."""


def _boolean_probabilities(yes: float) -> Probabilities:
    return {"true": yes, "false": 1 - yes}


def _yes_or_no(question: str) -> Asking[tuple[bool, float]]:
    """Returns whether the answer is yes, and the probability of yes."""
    reply = yield Question(question, {"choices": ["yes", "no"]})
    assert reply.probabilities
    return reply.data == "yes", reply.probabilities["yes"]


def _choose(question: str, values: list[Any]) -> Asking[tuple[Any, Probabilities]]:
    """Returns the value that the model chooses, and each value's probability."""
    if len(values) == 1:
        return values[0], {value_text(values[0]): 1.0}
    said = list(map(spoken, values))
    reply = yield Question(question, {"choices": said})
    assert reply.probabilities
    return values[said.index(reply.data)], {value_text(each): reply.probabilities[spoken(each)] for each in values}


def _catch_all(field: Field, catch_alls: list[Any]) -> Asking[Any]:
    """Tells "other" from "none" by asking whether there is any such thing at all."""
    others = [each for each in catch_alls if spoken(each).lower() == "other"]
    nones = [each for each in catch_alls if each not in others]
    if not (others and nones and field.path):
        return catch_alls[0]
    is_there, _ = yield from _yes_or_no(ask_if_shown(spoken(field.path[-1])))
    return others[0] if is_there else nones[0]


def _enum(field: Field, own_question: str | None) -> Asking[tuple[Any, Probabilities]]:
    """Returns an enum's value, and each value's probability. "None" and "other" are settled by a second question."""
    values = enum_choices(field)
    catch_alls = [value for value in values if spoken(value).lower() in _CATCH_ALLS]
    named = [value for value in values if spoken(value).lower() not in _CATCH_ALLS]
    question = own_question or question_for(field)
    if own_question or "?" in field.description or not named:
        return (yield from _choose(question, values))
    is_short = len(named) <= _MAX_LISTED_OPTIONS
    value, probabilities = yield from _choose(with_options(question, named) if is_short else question, named)
    if not catch_alls:
        return value, probabilities
    # A small model seldom chooses "none" or "other", but it does say no when it is asked about its best guess.
    is_there, yes = yield from _yes_or_no(ask_if_value(field, value))
    fallback = catch_alls[0] if is_there else (yield from _catch_all(field, catch_alls))
    probabilities = {text: probabilities.get(text, 0.0) * yes for text in map(value_text, values)}
    probabilities[value_text(fallback)] = 1 - yes
    return (value if is_there else fallback), probabilities


def _set(field: Field) -> Asking[tuple[list[Any], list[float]]]:
    """Asks about each value. Returns those that are there, and each value's probability.

    Where the schema bounds the list's length, the likeliest values are chosen.
    """
    answers = []
    for value in field.values:
        answers.append((yield from _yes_or_no(ask_if_shown(spoken(value)))))
    ranked = sorted(range(len(answers)), key=lambda index: answers[index], reverse=True)
    count = max(sum(is_there for is_there, _ in answers), field.schema.get("minItems", 0))
    chosen = sorted(ranked[:count][: field.schema.get("maxItems")])
    return [field.values[index] for index in chosen], [yes for _, yes in answers]


def _level(field: Field, own_question: str | None) -> Asking[tuple[int, Probabilities]]:
    """Returns an integer that is chosen by the words of its legend, and each value's probability."""
    numbers = legend(field)
    words, probabilities = yield from _choose(
        own_question or with_options(ask_by_legend(field), [*numbers]), [*numbers]
    )
    return numbers[words], {str(numbers[each]): chance for each, chance in probabilities.items()}


def _text(field: Field, own_question: str | None) -> Asking[str | None]:
    """Returns sentences for a description, and otherwise a few words, or None if the model finds nothing."""
    lengths = Lengths.of(field.schema)
    question = own_question or question_for(field)
    if lengths.needs_sentences:
        reply = yield Question(own_question or ask_for_sentences(field), {"regex": lengths.text_regex()})
        text = reply.text
    elif is_description(field) or is_title(field):
        reply = yield Question(question, {"stop_tokens": ["\n", ". "]}, lengths.enough_tokens)
        text = reply.text.strip()
        if is_title(field):
            text = text.strip('"').removesuffix(".")
        elif re.search(r"\w$", text):
            text += "."
    else:
        reply = yield Question(f"{question} Give a very brief answer.", {}, lengths.enough_tokens)
        text = reply.text.strip().removesuffix(".")
    if field.nullable and _NOTHING.match(text):
        return None
    if len(text) < lengths.least:
        reply = yield Question(question, {"regex": lengths.text_regex()})
        text = reply.text
    return lengths.shorten(text)


def _strings(field: Field, own_question: str | None) -> Asking[list[str]]:
    """Returns a list of sentences or phrases of the right lengths. Repeats stay only if minItems needs them."""
    lengths = Lengths.of(field.schema["items"])
    min_items = field.schema.get("minItems", 0)
    max_items = field.schema.get("maxItems", max(min_items, _DEFAULT_MAX_ITEMS))
    if not max_items or lengths.most == 0:
        return [""] * min_items
    if lengths.needs_sentences:
        question = own_question or ask_for_sentences(field)
    else:
        question = f"{own_question or question_for(field)} {_AS_A_LIST}"
    reply = yield Question(question, {"regex": lengths.list_regex(max(min_items, 1), max_items)})
    if _NOTHING.match(reply.text) and not min_items:
        return []
    items = lengths.split_list(reply.text)
    distinct = list(dict.fromkeys(items))
    return distinct if len(distinct) >= min_items else items[:min_items]


def _words(field: Field, own_question: str | None) -> Asking[list[str]]:
    """Returns a list of short strings, with no repeats."""
    max_items = field.schema.get("maxItems", _DEFAULT_MAX_ITEMS)
    if not max_items:
        return []
    question = f"{own_question or question_for(field)} {_AS_A_LIST}"
    reply = yield Question(question, {"regex": rf"{_ITEM}(, {_ITEM}){{0,{max_items - 1}}}\.?"})
    if _NOTHING.match(reply.text) and not field.schema.get("minItems"):
        return []
    items = [item.removeprefix("and ") for item in reply.text.removesuffix(".").lower().split(", ")]
    return list(dict.fromkeys(items))


def only_shown(field: Field, value: Any) -> Asking[Any]:
    """Returns a list of words without those that the picture does not show, and any other field's value as it is.

    After a long prompt, a small model lists what the prompt mentions. It does say no when it is asked about each.
    """
    if field.kind != "words" or field.schema.get("minItems"):
        return value
    shown = []
    for item in value:
        is_there, _ = yield from _yes_or_no(ask_if_shown(item))
        if is_there:
            shown.append(item)
    return shown


def answer_field(field: Field, own_question: str | None) -> Asking[tuple[Any, dict[tuple[str, ...], Probabilities]]]:
    """Returns the field's value, and the probabilities of whatever was chosen, by its path."""
    value: Any
    if field.kind == "boolean":
        value, yes = yield from _yes_or_no(own_question or question_for(field))
        return value, {field.path: _boolean_probabilities(yes)}
    if field.kind == "enum":
        value, probabilities = yield from _enum(field, own_question)
        return value, {field.path: probabilities}
    if field.kind == "set":
        value, chances = yield from _set(field)
        paths = [(*field.path, value_text(each)) for each in field.values]
        return value, dict(zip(paths, map(_boolean_probabilities, chances), strict=True))
    if field.kind == "text":
        return (yield from _text(field, own_question)), {}
    if field.kind == "words":
        return (yield from _words(field, own_question)), {}
    if field.kind == "strings":
        return (yield from _strings(field, own_question)), {}
    if legend(field):
        value, probabilities = yield from _level(field, own_question)
        return value, {field.path: probabilities}
    enough = _NUMBER_TOKENS if field.kind == "number" else None
    form = "Answer in JSON." if field.kind == "json" else "Answer with a number."
    reply = yield Question(f"{own_question or question_for(field)} {form}", {"schema": field.schema}, enough)
    if reply.finish_reason == "length":
        return float(reply.text.rstrip(".eE+-")), {}
    return reply.data, {}
