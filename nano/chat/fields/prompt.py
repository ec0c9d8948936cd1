"""Finds the questions in what the user wrote, and the field that each of them is about. It knows English only."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nano.chat.fields.layout import Field

AUXILIARIES = "is|are|was|were|do|does|did|has|have|can|could|will|would|should"
_QUESTION_WORDS = "how|what|which|where|who|when|why"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_NEXT_CLAUSE = re.compile(rf"(?:[,;]\s+(?:and\s+)?|\s+and\s+)(?=(?:{AUXILIARIES}|how many|what|which)\b)", re.I)
_ABOUT_THE_FORM = re.compile(r"\b(json|schema)\b", re.I)
_GENERAL_REQUEST = re.compile(r"(please )?(describe|analy[sz]e|look at|examine|fill in) (the|this|what you)\b", re.I)
_LONGEST_CONTEXT = 1000
"""The most characters of a prompt that may stand between the pictures and a question."""
_FILLERS = {
    *("a", "an", "the", "any", "in", "of", "is", "are", "has", "have", "there", "contains", "shows", "this"),
    *("picture", "image", "photo", "frame", "scene", "present", "visible", "detected", "found", "seen", "exists"),
    *("answer", "result", "value", "label", "response", "object", "objects", "count", "counts", "number", "num", "n"),
}
"""Words in a field's name that do not say what it is about."""
_SINGULARS = {"people": "person", "anyone": "person", "someone": "person", "colour": "color"}


def name_words(name: str) -> list[str]:
    """Splits snake_case and camelCase."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())


def topic(field: Field) -> list[str]:
    """Returns the words that say what a field is about: "door open" for `is_door_open` and for `door.open`."""
    parent = [word for name in field.path[-2:-1] if not name.endswith("s") for word in name_words(name)]
    words = list(dict.fromkeys(parent + [word for name in field.path[-1:] for word in name_words(name)]))
    while words and words[0] in _FILLERS:
        del words[0]
    while words and words[-1] in _FILLERS:
        del words[-1]
    return words


def _stems(words: Sequence[str]) -> set[str]:
    return {_SINGULARS.get(word, word).removesuffix("s") for word in words if word not in _FILLERS}


def _is_question(sentence: str) -> bool:
    return sentence.endswith("?") or bool(re.match(rf"(is|are|does|{_QUESTION_WORDS})\b", sentence, re.I))


def _can_answer(field: Field, question: str) -> bool:
    """Whether the field has the type that the question asks for."""
    if re.search(r"\bhow many\b", question, re.I):
        return field.kind in ("integer", "number", "enum")
    if re.match(rf"({AUXILIARIES})\b", question, re.I):
        offers_alternatives = " or " in question or any(str(value).lower() == "yes" for value in field.values)
        return field.kind == "boolean" or (field.kind in ("enum", "text") and offers_alternatives)
    return field.kind != "boolean" or not re.match(rf"({_QUESTION_WORDS})\b", question, re.I)


class ParsedPrompt(NamedTuple):
    """The user's text, split into context and questions."""

    context: str
    """The sentences that are neither questions nor about the form of the answer. They come before every question."""
    questions: dict[Field, str]
    """The user's own question, for each field that has one."""


def _pair(fields: Sequence[Field], clauses: list[str]) -> dict[Field, str]:
    """Matches each question to the field that it names. The rest are matched in order, if as many fields are left."""
    paired: dict[Field, str] = {}

    def candidates(field: Field) -> list[str]:
        return [each for each in clauses if each not in paired.values() and _can_answer(field, each)]

    for field in fields:
        named = _stems(topic(field))
        clause = next((each for each in candidates(field) if named and named <= _stems(name_words(each))), None)
        if clause:
            paired[field] = clause
    for field in (field for field in fields if field not in paired):
        same_kind = [each for each in fields if each not in paired and each.kind == field.kind]
        found = candidates(field)
        # "What is in the picture?" suits any field, and so is worse than a question made from the field's name.
        is_in_order = field.kind in ("boolean", "integer") and len(found) == len(same_kind)
        if found and (is_in_order or not topic(field)):
            paired[field] = found[0]
    return paired


def is_briefing(text: str) -> bool:
    """Whether a prompt is so long that it must come before the pictures, and whole.

    A small model that reads pages of instructions after the pictures answers from the instructions.
    """
    return len(text) > _LONGEST_CONTEXT


def read_prompt(text: str, fields: Sequence[Field]) -> ParsedPrompt:
    sentences = [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]
    if is_briefing(text):  # Only its questions are needed. Without a question mark, "When ..." starts an instruction.
        sentences = [each for each in sentences if each.endswith("?")]
        text = " ".join(sentences)
    wanted = [each for each in sentences if _is_question(each) or not _ABOUT_THE_FORM.search(each)]
    questions = [each for each in wanted if _is_question(each)]
    statements = [each for each in wanted if not _is_question(each) and not _GENERAL_REQUEST.match(each)]
    clauses = [each.rstrip("?. ") for question in questions for each in _NEXT_CLAUSE.split(question)]
    if len(fields) == len(clauses) == 1 and _can_answer(fields[0], clauses[0]):
        # A lone field gets the same prompt as a plain answer would.
        return ParsedPrompt("", {fields[0]: text if wanted == sentences else " ".join(wanted)})
    return ParsedPrompt(" ".join(statements), _pair(fields, [f"{each[:1].upper()}{each[1:]}?" for each in clauses]))
