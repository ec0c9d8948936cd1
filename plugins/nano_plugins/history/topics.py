"""Reads what a question is about: its subjects, places, cameras, rules and direction."""

import re
from dataclasses import dataclass, field, replace

from nano_plugins.history import words
from nano_plugins.history.records import Records
from nano_plugins.history.words import FILLERS, normalized, place_terms, term

_ARTICLES = ("the", "my", "our")
_MOVING = r"went|go|goes|going|gone|cross(?:ed|ing|ings)?|head(?:ed|ing)|mov(?:ed|ing)|travell?(?:ed|ing)|passed"
_DIRECTIONS = [
    re.compile(r"\b(?:from )?(?:the )?(?:left|right|top|bottom) to (?:the )?(left|right|top|bottom)\b"),
    re.compile(r"\b(up|down|left|right) ?(?:wards?|bound)\b"),
    re.compile(r"\b(?:to|towards?) the (left|right|top|bottom)\b"),
    re.compile(
        rf"\b(?P<verb>{_MOVING}|drove|driving|walked|walking)(?: the line)? (?P<way>up|down|left|right)\b(?! to\b)"
    ),
    re.compile(r"\b(?P<verb>came|come|coming) (?P<way>up|down)$"),
    re.compile(r"^(up|down|left|right)$"),
]
_NAME_MARK = re.compile(r"(source|rule)#(\d+)")


@dataclass(frozen=True)
class Subject:
    """One thing that is asked about, such as "red cars"."""

    text: str
    terms: frozenset[str]


@dataclass(frozen=True)
class Topic:
    """What a question is about. With no subject and no rule, it is about everything."""

    subjects: tuple[Subject, ...] = ()
    """Its alternatives, as in "dogs or cats"."""
    place: str = ""
    sources: tuple[str, ...] = ()
    """The cameras that it names outright."""
    rules: tuple[str, ...] = ()
    direction: str | None = None
    verbs: frozenset[str] = frozenset()
    time_words: frozenset[str] = frozenset()
    """What is left of a time that was not understood."""
    mentions_camera: bool = False
    mentions_records: bool = False
    is_definite: bool = False
    """Whether the subject follows "the", as one that is in the news does."""

    @property
    def subject_terms(self) -> frozenset[str]:
        return frozenset().union(*(subject.terms for subject in self.subjects))

    @property
    def places(self) -> frozenset[str]:
        return place_terms(self.place)

    @property
    def terms(self) -> frozenset[str]:
        return self.subject_terms | self.places

    def changed_by(self, other: "Topic") -> "Topic":
        """Returns this topic with what a follow-up names in place of its own."""
        changed = replace(self, direction=other.direction or self.direction)
        if other.subjects or other.rules:
            changed = replace(changed, subjects=other.subjects, rules=other.rules, direction=other.direction)
            changed = replace(changed, verbs=other.verbs)
        if other.place or other.sources:
            changed = replace(changed, place=other.place, sources=other.sources)
        return changed


def _names(records: Records) -> dict[str, list[str]]:
    return {"source": list(records.cameras), "rule": sorted({target.rule for target in records.targets})}


def mark_names(text: str, records: Records) -> str:
    """Replaces the names of cameras and rules that are given as such, so that "gate 2" is not read as a time."""
    names = _names(records)
    spellings = [(rule, "rule", index) for index, rule in enumerate(names["rule"])]
    for index, source in enumerate(names["source"]):
        spellings += [(name, "source", index) for name in (records.cameras[source], source, source.rpartition("/")[2])]
    for spelling, kind, index in sorted(spellings, key=lambda each: -len(each[0])):
        name = normalized(spelling)
        if not name or name not in text:
            continue
        label, escaped = "rule" if kind == "rule" else "cam(?:era)?", re.escape(name)
        forms = [f"{label} (?:called |named )?{escaped}", f"{escaped} {label}"]
        is_unmistakable = re.search(r"\d", name) and re.search(r"[a-z]", name)
        if is_unmistakable or (kind == "source" and name != normalized(records.cameras[names[kind][index]])):
            forms += [escaped] if " " in name or is_unmistakable else []
        text = re.sub(rf"(?<![\w#])(?:{'|'.join(forms)})(?![\w#])", f"{kind}#{index}", text)
    return text


def _take_direction(text: str) -> tuple[str | None, str]:
    for pattern in _DIRECTIONS:
        if found := pattern.search(text.strip()):
            way = found.groupdict().get("way") or found[1]
            verb = found.groupdict().get("verb") or ""
            return {"top": "up", "bottom": "down"}.get(way, way), text.replace(found[0], verb)
    return None, text


@dataclass
class _Slots:
    """The words of a question, sorted by the part that they play."""

    subjects: list[list[str]] = field(default_factory=lambda: [[]])
    place: list[str] = field(default_factory=list)
    verbs: set[str] = field(default_factory=set)
    time_words: set[str] = field(default_factory=set)
    is_definite: bool = False
    mentions_records: bool = False


def _names_records(word: str, before: str) -> bool:
    """Returns whether a word is a noun for incidents, as in "the last visit" and unlike in "did anyone visit"."""
    is_verb = word.endswith("ed") or word == "cross" or (word == "visit" and before not in FILLERS)
    return term(word) in words.RECORD_WORDS and not is_verb


def _sort_words(tokens: list[str], camera_terms: frozenset[str], known: frozenset[str]) -> _Slots:
    slots = _Slots()
    places = words.PLACES | words.ANYWHERE | camera_terms
    in_place = False
    for before, word, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        names_device = term(after) in words.CAMERA_WORDS or _names_records(after, word)
        as_place = place_terms(word)
        is_place = bool(as_place) and as_place <= places and term(word) not in words.KINDS
        if is_place and (in_place or names_device) and (word not in FILLERS or before in _ARTICLES or names_device):
            slots.place.append(word)
        elif (
            word in words.SIDES
            and (before in _ARTICLES or term(after) in places)
            and word not in words.PLACE_PREPOSITIONS
        ):
            (slots.place if in_place or names_device else slots.subjects[-1]).append(word)
        elif word in ("and", "or") and slots.subjects[-1] and not in_place:
            slots.subjects.append([])
        elif word in FILLERS:
            in_place = word in words.PLACE_PREPOSITIONS or (
                in_place and word in (*_ARTICLES, "and", "or", "up", "down", "first", "last")
            )
        elif term(word) in words.CAMERA_WORDS or _names_records(word, before) or _NAME_MARK.fullmatch(word):
            slots.verbs |= {term(word)} & words.VERBS
            slots.mentions_records = slots.mentions_records or _names_records(word, before)
            in_place = False
        elif term(word) in words.VERBS | words.RECORD_WORDS:
            slots.verbs.add(term(word))
            in_place = bool(slots.subjects[-1]) and term(word) != term("see")  # as in "entered the garage"
        elif word.isdigit() and term(before) in words.CAMERA_WORDS:
            slots.place += [before, word]
        elif term(word) not in known and (term(word) in words.TIME_WORDS or word[0].isdigit()):
            slots.time_words.add(term(word))
        elif (in_place and term(word) not in known) or term(after) in words.CAMERA_WORDS:
            slots.place.append(word)
        else:
            slots.is_definite = slots.is_definite or (before == "the" and not slots.subjects[-1])
            slots.subjects[-1].append(word)
    return slots


def _subject(said: list[str]) -> Subject:
    text = re.sub(r"\b(?:who|(?:any|some)(?:one|body))\b", "people", " ".join(said))
    return Subject(" ".join(dict.fromkeys(text.split())), words.terms(text))


def read_topic(text: str, records: Records, known: frozenset[str]) -> Topic:
    """Reads a question's words, without its opening and its period. `known` holds the terms that are understood."""
    direction, text = _take_direction(text)
    tokens = re.sub(r"\b(?:in front of|next to|close to|out of)\b", "at", text).split()
    camera_terms = frozenset().union(*map(place_terms, records.cameras.values())) - (words.FAMILIAR - words.PLACES)
    slots = _sort_words(tokens, camera_terms, known)
    if slots.subjects[0] and place_terms(" ".join(slots.subjects[0])) <= camera_terms and not slots.place:
        slots.place = slots.subjects.pop(0)  # as in "And the garden?"
    watches_people = any(words.PERSON in target.terms for target in records.targets)
    if watches_people and not any(slots.subjects) and slots.mentions_records and term("visit") in slots.verbs:
        slots.subjects = [["people"]]  # Replies use "visit" for a person's incident.
    names = _names(records)
    marks = [(found[1], int(found[2])) for found in map(_NAME_MARK.fullmatch, tokens) if found]
    named = {kind: tuple(names[kind][index] for each, index in marks if each == kind) for kind in names}
    said = {term(word) for word in tokens if word not in FILLERS}
    return Topic(
        tuple(_subject(each) for each in slots.subjects if words.terms(" ".join(each))),
        " ".join(slots.place),
        named["source"],
        named["rule"],
        direction,
        frozenset(slots.verbs),
        frozenset(slots.time_words),
        bool(marks or said & words.CAMERA_WORDS - {term("rule")}),
        slots.mentions_records,
        slots.is_definite,
    )
