"""Reads what an English message would ask of the records, before it is known whether it is about them."""

import difflib
import re
from dataclasses import dataclass
from datetime import date

from nano_plugins.history import words
from nano_plugins.history.periods import WEEKDAYS, Days, Moment, Period, UnreadableTime
from nano_plugins.history.records import Records
from nano_plugins.history.time_parser import find_period
from nano_plugins.history.time_phrases import NUMBER, read_number
from nano_plugins.history.topics import Topic, mark_names, read_topic
from nano_plugins.history.words import normalized, term

_OLDEST_DAYS = 2 * 366
"""A date further back than this is history."""

_PARAPHRASES = {
    "happened": r"(?:went|going|gone|go) on(?! (?:the|a|foot|holiday|vacation)\b)|(?:took|taken?) place",
    "summarize": r"(?:run|walk|talk) me through|(?:brief me|update me|catch me up|fill me in)(?: on)?|sum up",
    "between": r"b w|btw|btwn",
    "any": r"any (?:signs?|traces?) of",
    "today": r"todays|2day",
    "show": r"^(?:(?:pull|bring|look|call) up|display|fetch)",
    "came": r"(?:call(?:ed)?|popped) (?:a?round|by|in)",
    "last": r"final",
    "anything": r"anything (?:that )?(?:i|we) (?:should|need to|ought to) (?:know|see|worry)",
}
_OFTEN_MISTYPED = ["people", "visitors", "happened", "yesterday", "between", "afternoon", "minutes", *WEEKDAYS]
_COURTESY = re.compile(
    r"(?:(?:hey|hi|hello|ok|okay|so|and|but|also|now|well|no|sorry|thanks|please|nano|just|only|i meant?|"
    r"roughly|approximately|exactly|about(?= how)|vs|versus|"
    r"(?:can|could|would) you|(?:tell|remind) me|let me know|do you (?:know|remember)|i (?:want|need|like) to know|"
    r"i (?:wonder|was wondering)|i (?:want|need)|check|find out|(?:what|how) about)"
    r"\b ?(?:(?=if|whether)\w+ (?P<indirect>))?)*"
)
_QUESTION_WORD = r"(?:(?:at )?(?:when|what)|who|which|show|list|give me)\b"
# The first pattern that fits the start of a message gives its intent. What it matches is not part of the topic.
_INTENTS = [
    ("last", r"how long (?:ago|since|(?:has|is) it (?:been )?since)|how long(?=.* the (?:last|latest) \w)"),
    ("first", r"how long(?=.* the first \w)"),
    ("duration", r"(?:for )?how (?:long|much time|many (?:seconds|minutes|hours))|total (?:time|duration)"),
    ("duration", rf"{_QUESTION_WORD}(?=.* longest)|(?:the )?longest"),
    ("count", r"how (?:many|often|frequently|busy|much)|total|(?=(?:\w+ ){1,2}count$)"),
    ("count", r"(?:what (?:is|was) |give me )?(?:the |a )?(?:total )?(?:number|count)"),
    ("last", rf"{_QUESTION_WORD}(?=.* (?:last|latest|most recent(?:ly)?)\b)|(?:the )?(?:last|latest|most recent)"),
    ("first", rf"{_QUESTION_WORD}(?=.* (?:first|earliest)\b)|(?:the )?(?:first|earliest)"),
    ("list", rf"(?=who\b)|{_QUESTION_WORD}|summari[sz]e|(?:a )?(?:summary|recap|report)"),
    ("any", r"was|were|is|are|did|has|have|had|do (?:we|i|you) have|all(?= quiet)|(?=any)"),
]
_INTENT_PATTERNS = [(intent, re.compile(rf"(?:{pattern})\b")) for intent, pattern in _INTENTS]
_HOW_MANY_LAST = re.compile(rf"\b(last|latest|most recent|first) ({NUMBER}|few)\b")
_TIME_CLAUSE = re.compile(rf"\b(?:{'|'.join(sorted(words.TIME_PREPOSITIONS))}) (?=\S)")
_YEAR = re.compile(r"\b(?:1\d|20)\d\ds?\b")


@dataclass(frozen=True)
class Question:
    """A question about the records. `intent` is count, list, any, last, first or duration, or empty if none is said."""

    intent: str
    topic: Topic
    period: Period | None = None
    is_time_unreadable: bool = False
    how_many: int = 1
    """How many of the first or the last incidents it asks for."""


@dataclass(frozen=True)
class Reading:
    """A message as a question, with the signs of whether it is one about the cameras."""

    question: Question
    text: str
    """The message without its courtesies and its period."""
    has_time: bool
    """Whether it names a recent time, even one that cannot be read, such as "while I was out"."""
    unknown: frozenset[str]
    """The terms that no rule, camera or word list knows."""
    is_elsewhere: bool
    """Whether it names a year or an unknown proper noun, as in "in Paris"."""
    continues: bool
    """Whether it opens as a follow-up does, with "and" or "what about"."""
    is_request: bool
    """Whether it has a question mark or asks for something, even if its opening gives no intent."""
    names_watched: bool
    """Whether its subject includes something that a rule watches for."""


def _proper_nouns(message: str) -> set[str]:
    found = re.findall(r"[^\W\d_][^\W_]*", message)
    capitalized = [word for word in found[1:] if word[0].isupper()]
    is_all_capitalized = len(found) > 2 and len(capitalized) == len(found) - 1
    return set() if is_all_capitalized else {term(word.lower()) for word in capitalized}


def _known_terms(records: Records) -> frozenset[str]:
    of_rules = (target.terms | words.terms(target.rule) for target in records.targets)
    return words.FAMILIAR.union(*of_rules, *map(words.place_terms, records.cameras.values()))


def _is_watched(topic: Topic, text: str, records: Records) -> bool:
    wanted = topic.subject_terms.union(*(words.KINDS.get(each, ()) for each in topic.subject_terms))
    if text.startswith("who "):  # "Who scored?" names no person that a camera saw.
        wanted -= {words.PERSON}
    if topic.is_definite:  # "Did the market fall?" is not about a fall.
        wanted -= words.STATES | {term("fall")}
    return any(wanted & target.terms for target in records.targets)


def _in_plain_words(text: str, known: frozenset[str]) -> str:
    """Replaces idioms, and slips in the words on which most depends."""

    def corrected(word: str) -> str:
        is_right = len(word) < 5 or term(word) in known | words.VERBS | words.TIME_WORDS
        return word if is_right else (difflib.get_close_matches(word, _OFTEN_MISTYPED, 1, 0.87) or [word])[0]

    for plain, idiom in _PARAPHRASES.items():
        text = re.sub(rf"\b(?:{idiom})\b", plain, text)
    return " ".join(map(corrected, text.split()))


def _take_intent(text: str) -> tuple[str, str]:
    for intent, pattern in _INTENT_PATTERNS:
        if found := pattern.match(text):
            return intent, re.sub(r"^ (?:day|date)\b", "", text[found.end() :])
    return "", text


def _take_how_many(text: str) -> tuple[int, str]:
    found = _HOW_MANY_LAST.search(text)
    if not found:
        return 1, text
    return 3 if found[2] == "few" else max(read_number(found[2]), 1), text.replace(found[0], found[1])


def read_message(message: str, records: Records, today: date) -> Reading:
    known = _known_terms(records)
    text = _in_plain_words(mark_names(normalized(message), records), known)
    try:
        period, text = find_period(text, today)
        is_misspoken = False
    except UnreadableTime as error:
        period, text, is_misspoken = None, error.rest, True
    text = " ".join(text.split())
    courtesy = _COURTESY.match(text)
    assert courtesy
    how_many, text = _take_how_many(text[courtesy.end() :])
    intent, rest = ("any", text) if courtesy["indirect"] is not None else _take_intent(text)
    # What follows "after" or "while" here is a time that was not understood.
    body, clause, *_ = *_TIME_CLAUSE.split(rest, maxsplit=1), ""
    topic = read_topic(body, records, known)
    everyday = known | words.TIME_WORDS | words.VERBS | words.ABSENCES | words.RECORD_WORDS
    unknown_in_clause = {each for each in words.terms(clause) - everyday if not each[0].isdigit()}
    unknown = (topic.terms - known) | unknown_in_clause

    is_unreadable = is_misspoken or bool(clause or topic.time_words)
    if not period and "earlier" in text.split():
        period = Period("during", Moment(Days(today)))
    if not period and re.match(r"how long (?:has|have)\b", text):  # It asks about the one that may still be open.
        intent = "last"
    only_has_numbers = not (is_misspoken or clause or topic.verbs or topic.time_words & words.TIME_WORDS)
    has_vague_time = is_unreadable and not unknown_in_clause and not only_has_numbers
    has_time = has_vague_time or bool(period and period.relation != "ever")

    # "Did John come today?" may be about a visitor.
    names = (_proper_nouns(message) & unknown) - (topic.subject_terms if topic.verbs & words.ARRIVING else set())
    days = period and period.moment.days
    is_history = bool(days and (today - days.first).days > _OLDEST_DAYS) or bool(_YEAR.search(text))
    continues = bool(re.search(r"\b(?:and|(?:what|how) about)\b", courtesy[0]))
    question = Question(intent, topic, period, is_unreadable, how_many)
    is_request = bool(intent) or message.rstrip().endswith("?") or bool(re.search(r"\bi (?:want|need)", courtesy[0]))
    is_elsewhere = bool(names) or is_history
    names_watched = _is_watched(topic, text, records)
    return Reading(question, text, has_time, unknown, is_elsewhere, continues, is_request, names_watched)
