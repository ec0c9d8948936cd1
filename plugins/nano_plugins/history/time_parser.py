"""Finds the phrases of time in a question, and joins them into one period by the words between them."""

import re
from dataclasses import dataclass, replace
from datetime import date

from nano_plugins.history.periods import Moment, Period, UnreadableTime
from nano_plugins.history.time_phrases import CLOCK_PATTERN, MONTH, PATTERNS, read_clock

_OPENERS = {
    "between": "between", "from": "since", "since": "since", "after": "after", "before": "before", "until": "before",
    "till": "before", "up to": "before", "up until": "before", "prior to": "before", "earlier than": "before",
    "later than": "after", "at": "at", "around": "at", "about": "at", "by": "before",
}  # fmt: skip
_OPENER = re.compile(rf"\b(?<!what )(?<!how )({'|'.join(_OPENERS)})(?: (?:about|around|roughly|the))* $")
_JOINER = re.compile(r" ?(?:and|to|until|till|through|-|(?:and |but )?before)(?: about| around| the)? ?")
_LINK = re.compile(r"\b(?:(?:on|in|during|over|for|within|of|the|as of) )+$")
_DAY_RANGE = r"(?P<first>\d\d?)(?:st|nd|rd|th)? ?(?P<joiner>and|to|-) ?(?:the )?(?P<last>\d\d?)(?:st|nd|rd|th)?"
_PARAPHRASES = [
    (r"\bfrom (.+?) on(?:wards?\b|$)", r"since \1"),
    (r"\b(?:early|late) (?=this |last |yesterday|today|in the )", ""),
    (rf"\b{MONTH} {_DAY_RANGE}$", r"\g<month> \g<first> \g<joiner> \g<month> \g<last>"),
    (rf"(?<![\w:.-]){_DAY_RANGE} (?:of )?{MONTH}\b(?! \d\d?\b)", r"\g<first> \g<month> \g<joiner> \g<last> \g<month>"),
]
_EVER = re.compile(r"\b(?:ever|of all time|all time|on record|to date|in total|in all|altogether|overall)\b")


@dataclass(frozen=True)
class _Phrase:
    start: int
    end: int
    moment: Moment
    relation: str | None = None


def _find_phrases(text: str, today: date) -> list[_Phrase]:
    phrases = []
    for pattern, read, relation in PATTERNS:
        for found in pattern.finditer(text):
            phrases.append(_Phrase(*found.span(), read(found, today), relation))
            text = text[: found.start()] + "#" * len(found[0]) + text[found.end() :]
    previous_end = None
    for found in CLOCK_PATTERN.finditer(text):
        before = text[: found.start()]
        ends = [previous_end, *(phrase.end for phrase in phrases)]
        is_joined = any(end and _JOINER.fullmatch(before[end:]) for end in ends)
        starts_range = re.match(r" ?(?:-|to) ?\d", text[found.end() :])
        # A bare number is a time only beside a word that says so.
        if found[0] != found["hour"] or _OPENER.search(before) or is_joined or starts_range:
            phrases.append(_Phrase(*found.span(), Moment(clock=read_clock(found))))
            previous_end = found.end()
    return sorted(phrases, key=lambda phrase: phrase.start)


def _merged(first: Moment, second: Moment) -> Moment:
    """Joins two phrases about one time, such as "on Monday" and "at 3"."""
    given = {key: value for key, value in vars(second).items() if value is not None}
    if any(vars(first)[key] not in (None, value) for key, value in given.items()):
        raise UnreadableTime
    return replace(first, **given)


def find_period(text: str, today: date) -> tuple[Period | None, str]:
    """Returns the period that some lower-case text names, if any, and the text without those words."""
    for said, plain in _PARAPHRASES:
        text = re.sub(said, plain, text)
    try:
        return _join_phrases(text, _find_phrases(text, today))
    except (UnreadableTime, ValueError, OverflowError, StopIteration):  # such as from 31 February
        error = UnreadableTime()
        error.rest = text
        for pattern in [*(pattern for pattern, _, _ in PATTERNS), CLOCK_PATTERN]:
            error.rest = pattern.sub("0", error.rest)
        raise error from None


def _join_phrases(text: str, phrases: list[_Phrase]) -> tuple[Period | None, str]:
    moments = [Moment()]
    relation = None
    rest = []
    end = 0
    for index, phrase in enumerate(phrases):
        gap = text[end : phrase.start]
        opener = _OPENER.search(gap)
        opened = phrase.relation or (opener and _OPENERS[opener[1]])
        is_exact = phrase.moment.clock or phrase.moment.ago
        if opener and opener[1] in ("at", "around", "about", "by", "from") and not is_exact:
            opened = None  # as in "came by yesterday" and "the alerts from Monday"
        may_be_range = relation in ("between", "since", "after") or "and" not in gap
        if (
            index
            and len(moments) == 1
            and may_be_range
            and _JOINER.fullmatch(gap)
            and (relation or "before" not in gap)
        ):
            moments.append(Moment())
            relation, gap = "between", ""
        elif opened:
            if relation and opened != "at":
                raise UnreadableTime
            relation = relation or opened
        rest.append(_LINK.sub("", _OPENER.sub("", gap)))
        moments[-1] = _merged(moments[-1], phrase.moment)
        end = phrase.end
    remainder, ever_count = _EVER.subn("", " ".join([*rest, text[end:]]))
    if not phrases:
        return (Period("ever") if ever_count else None), remainder
    if relation == "between" and len(moments) == 1:
        raise UnreadableTime
    default = "at" if moments[0].clock or moments[0].ago else "during"
    return Period(relation or default, *moments), remainder
