"""Words a question for a field from its description or its name.

Each form was chosen by its accuracy with SmolVLM, among several that mean the same to a person.
"""

import re
from dataclasses import replace

from nano.chat.fields.layout import Field, keywords_of, spoken
from nano.chat.fields.prompt import name_words, topic

_CONDITION = re.compile(r"(?:whether(?: or not)?|(?:set to )?true (?:if|when)|indicates (?:if|whether)|if) (.+)", re.I)
_OTHERWISE = re.compile(r",? (?:or not|(?:and )?(?:false otherwise|otherwise false|else false))$", re.I)
_QUESTION = re.compile(r"(is|are|does|what|which|where|who)\b", re.I)
_STATEMENT = re.compile(r"(.+?) (is|are|can) (.+)")
_COUNT = re.compile(r"(?:the )?(?:total )?(?:number|count) of (.+)|how many (.+)", re.I)
_COUNTING_WORDS = {"count", "counts", "number", "num", "n", "total", "people"}
_DESCRIPTIONS = {"description", "caption", "summary", "describe"}
_ACCOUNTS = {"scene", "narrative", "story", "observations", "events", "happens"}
_TITLE = re.compile(r"(?:an? )?(?:\w+ )?(?:title|headline) for ", re.I)
_LEGEND_ENTRY = re.compile(r"(?<![\w.-])(\d{1,3}) ?[=:] ?([^\W\d][\w -]*?)(?= *(?:[,;.()\n]|$))")
_IN_THE_PICTURE = re.compile(
    r"(?: (?:that )?(?:is|are))?(?: visible)?(?: in (?:the|this) (?:picture|image|photo|frame))?$"
)


def ask_if_shown(thing: str) -> str:
    """Returns the question of whether a thing is there. Its form suits nouns and adjectives alike."""
    return f"Does this picture show {thing}?"


def _subject(field: Field) -> str:
    return " ".join(topic(field) or [word for name in field.path[-1:] for word in name_words(name)]) or "subject"


def _noun(field: Field) -> str:
    """Returns a noun for what a field holds, to follow "the": its description, unless that is a question."""
    described = "" if _QUESTION.match(field.description) else field.description.strip().rstrip(".")
    noun = _IN_THE_PICTURE.sub("", re.sub(r"^(the|an?|list of) ", "", described, flags=re.I)) or _subject(field)
    return noun[0].lower() + noun[1:]


def is_description(field: Field) -> bool:
    """Whether a text field wants a sentence, and not a word or two."""
    return bool(_DESCRIPTIONS & set(name_words(f"{' '.join(field.path[-1:])} {field.description}")))


def is_title(field: Field) -> bool:
    """Whether a text field wants a title to be made up, as in "A title for the event", and not one to be read."""
    return field.kind == "text" and bool(_TITLE.match(field.description)) and "?" not in field.description


def legend(field: Field) -> dict[str, int]:
    """Returns the words for an integer's values, if its description names each one, as in "0 = calm, 1 = windy"."""
    named = {words: int(number) for number, words in _LEGEND_ENTRY.findall(field.description)}
    numbers = sorted(named.values())
    if field.kind != "integer" or len(named) < 2 or keywords_of(field.schema) != {"type", "minimum", "maximum"}:
        return {}
    bounds = (field.schema["minimum"], field.schema["maximum"])
    return named if bounds == (numbers[0], numbers[-1]) and numbers == list(range(numbers[0], numbers[-1] + 1)) else {}


def ask_by_legend(field: Field) -> str:
    """Returns the question for an integer that has a legend, which is left out of it."""
    before_legend = _LEGEND_ENTRY.split(field.description)[0].rstrip(" :,(")
    return question_for(replace(field, kind="enum", description=before_legend))


def ask_for_sentences(field: Field) -> str:
    """Returns the question for a field that must hold one or more whole sentences."""
    words = set(name_words(f"{' '.join(field.path[-1:])} {field.description}"))
    is_general = len(topic(field)) <= 1 and words & (_ACCOUNTS | _DESCRIPTIONS)
    if is_general and "?" not in field.description:
        return "Describe what happens in this picture."
    return question_for(field)


def _yes_or_no(field: Field, description: str) -> str:
    """Returns the question for a boolean field."""
    condition = _CONDITION.fullmatch(description)
    claim = _OTHERWISE.sub("", condition[1] if condition else description)
    if statement := _STATEMENT.fullmatch(claim):
        subject, verb, rest = statement.groups()
        return f"{verb.capitalize()} {subject[0].lower()}{subject[1:]} {rest}?"
    if condition:
        return f"Tell me whether {claim}. Answer yes or no."
    return ask_if_shown(claim or _subject(field))


def _how_many(field: Field, description: str) -> str | None:
    """Returns the question for a count, or None for an integer that is no count, such as a year."""
    if counted := _COUNT.fullmatch(description):
        return f"How many {_IN_THE_PICTURE.sub('', counted[1] or counted[2])} are in this picture?"
    words = [word for name in field.path[-2:] for word in name_words(name)]
    if not description and words and (_COUNTING_WORDS & set(words) or words[-1].endswith("s")):
        things = _subject(field) if topic(field) else "objects"
        plural = "people" if things in ("person", "people") else things.removesuffix("s") + "s"
        return f"How many {plural} are in this picture?"
    return None


def question_for(field: Field) -> str:
    description = field.description.strip().rstrip(".")
    if "?" in description:
        return field.description
    if _QUESTION.match(description):
        return f"{description}?"
    if field.kind == "boolean":
        return _yes_or_no(field, description)
    if field.kind == "integer" and (count := _how_many(field, description)):
        return count
    if field.kind == "text" and is_description(field) and (not description or not topic(field)[:-1]):
        return "Describe this picture in one sentence."
    if is_title(field):
        return "Give a short title for this picture."
    verb = "are" if field.kind in ("set", "words", "strings") else "is"
    return f"What {verb} the {_noun(field)} in this picture?"


def ask_if_value(field: Field, value: object) -> str:
    """Returns the question of whether an enum field has this value."""
    return f"Is the {_noun(field)} in this picture {spoken(value)}?"


def with_options(question: str, values: list[object]) -> str:
    return f"{question} Choose from: {', '.join(map(spoken, values))}."
