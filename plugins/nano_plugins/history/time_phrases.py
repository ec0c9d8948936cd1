"""Reads single English phrases of time, such as "last Monday", "3 March" or "half past two"."""

import re
from datetime import date, time, timedelta

from nano_plugins.history.periods import MONTHS, PARTS_OF_DAY, WEEKDAYS, Clock, Days, Moment, UnreadableTime

_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ONES = {word: value for value, word in enumerate(_NUMBER_WORDS.split())}
_TENS = {word: 20 + 10 * index for index, word in enumerate(_TENS_WORDS.split())}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "mo": 30 * 86400}

NUMBER = rf"(?:\d{{1,4}}|(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(list(_ONES)[1:10])}))?|{'|'.join(_ONES)})"
_UNIT = r"(?:seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|weeks?|months?|(?<=\d)[mhd])"
_AMOUNT = rf"(?P<amount>half an?|half|(?:a )?quarter of an|(?:a )?couple(?: of)?|an?|\d{{1,3}}\.\d+|{NUMBER})"
MONTH = rf"(?P<month>{'|'.join(MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)"
_WEEKDAY = rf"{'|'.join(WEEKDAYS)}|tues?|weds?|thur?s?|fri|(?:(?<=on )|(?<=last )|(?<=since ))(?:mon|sat|sun)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?![:.]\d| ?[ap]m\b)"
_YEAR = r"(?: (?P<year>\d{4}))?"
_CLOCK = (
    rf"(?:(?:a )?(?P<offset>half|quarter|{NUMBER}(?= (?:minutes )?past))(?: minutes)? (?P<side>past|to) )?"
    rf"(?:(?:12 )?(?P<named>noon|midday|midnight)|(?P<hour>\d\d?|{'|'.join(list(_ONES)[1:13])})"
    r"(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d))?| (?P<spoken>fifteen|thirty|forty[ -]five))?"
    r"(?P<oclock> ?o ?clock|h)?(?: ?(?P<half>[ap]m))?)"
)


def read_number(text: str) -> int:
    return int(text) if text.isdigit() else sum((_ONES | _TENS)[word] for word in re.split("[ -]", text))


def _seconds(found: re.Match[str]) -> float:
    amount = found["amount"] or "a"
    vague = {"half": 0.5, "quarter": 0.25, "couple": 2, "a": 1, "an": 1}
    number = next((value for word, value in vague.items() if word in amount.split()), None)
    if number is None:
        number = float(amount) if "." in amount else read_number(amount)
    unit = found["unit"]
    return number * _UNIT_SECONDS["mo" if unit.startswith("mo") else unit[0]]


def _ago(found: re.Match[str], today: date) -> Moment:
    seconds = _seconds(found)
    if found["unit"].startswith("mo"):
        raise UnreadableTime
    if found["unit"][0] in "dw":
        return Moment(Days(today - timedelta(seconds=seconds)))
    return Moment(ago=seconds)


def read_clock(found: re.Match[str]) -> Clock:
    written = found["hour"] or ("0" if found["named"] == "midnight" else "12")
    hour = read_number(written)
    if found["half"]:
        if hour > 12 and found["half"] == "am":
            raise UnreadableTime
        hours = [hour if hour > 12 else hour % 12 + 12 * (found["half"] == "pm")]
    elif found["named"] or hour > 12 or written.startswith("0"):
        hours = [0 if hour == 24 else hour]
    else:
        hours = [hour % 12, hour % 12 + 12]
    minute = read_number(found["minute"] or found["spoken"] or "0")
    offset = {None: 0, "half": 30, "quarter": 15}.get(found["offset"])
    if offset is None:
        offset = read_number(found["offset"])
    if max(hours) > 23 or minute > 59:
        raise UnreadableTime
    minutes = [(60 * each + minute + (-offset if found["side"] == "to" else offset)) % 1440 for each in hours]
    readings = tuple(time(*divmod(each, 60), int(found["second"] or 0)) for each in minutes)
    return Clock(readings, readings[hours.index(hour)] if found["minute"] and hour >= 10 and hour in hours else None)


def _month_number(name: str) -> int:
    return next(number for number, month in enumerate(MONTHS, 1) if month.startswith(name))


def _month(year: int, month: int) -> Days:
    first = date(year, month, 1)
    return Days(first, ((first + timedelta(31)).replace(day=1) - first).days)


def _date(found: re.Match[str], today: date) -> Moment:
    """Reads a date. One that lacks its year or its month is the latest that fits."""
    parts = found.groupdict()
    name, year = parts.get("month"), parts.get("year")
    month = name and (int(name) if name.isdigit() else _month_number(name))
    if "day" not in parts:
        assert month
        return Moment(_month(int(year or today.year - (month > today.month)), month))
    day = int(parts["day"])
    if year and month:
        return Moment(Days(date(int(year), month, day)))
    earlier = (today - timedelta(back) for back in range(4 * 366))
    fitting = next((each for each in earlier if each.day == day and month in (None, each.month)), None)
    if fitting is None:
        raise UnreadableTime
    return Moment(Days(fitting))


def _weekday(found: re.Match[str], today: date) -> Moment:
    number = next(number for number, name in enumerate(WEEKDAYS) if name.startswith(found["name"][:3]))
    if found["week"]:
        return Moment(Days(today + timedelta(number - today.weekday() - 7 * (found["week"] == "last"))))
    back = (today.weekday() - number) % 7
    return Moment(Days(today - timedelta(back or (7 if found["which"] == "last" else 0))))


def _calendar(found: re.Match[str], today: date) -> Moment:
    """Reads this or last week, weekend, month or year. A week begins on Monday."""
    is_last = found["which"] in ("last", "previous")
    if found["unit"] == "week":
        return Moment(Days(today - timedelta(today.weekday() + 7 * is_last), 7))
    if found["unit"] == "weekend":
        back = (today.weekday() - 5) % 7
        return Moment(Days(today - timedelta(back + 7 * (is_last and back < 2)), 2))
    if found["unit"] == "month":
        day = today.replace(day=1) - timedelta(is_last)
        return Moment(_month(day.year, day.month))
    first = date(today.year - is_last, 1, 1)
    return Moment(Days(first, (first.replace(year=first.year + 1) - first).days))


def _named_day(found: re.Match[str], today: date) -> Moment:
    back = {"today": 0, "earlier": 0, "yesterday": 1, "tomorrow": -1}.get(found[0], 2)
    return Moment(Days(today - timedelta(back)))


def _part_of_day(found: re.Match[str], today: date) -> Moment:
    if found[0] == "the night before last":
        return Moment(Days(today - timedelta(2)), "night")
    if found[0] in ("last night", "last evening"):
        return Moment(Days(today - timedelta(1)), found[0].split()[1])
    part = "lunchtime" if "lunch" in found[0] else next(part for part in PARTS_OF_DAY if part in found[0])
    return Moment(Days(today, is_current=True) if found[0].startswith(("this", "tonight")) else None, part)


# The first pattern to claim some words keeps them. A reader may come with the relation that its words imply.
_READERS = [
    (r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", _date, None),
    (rf"(?:the )?{_DAY} (?:of )?{MONTH}(?! \d\d?\b){_YEAR}", _date, None),
    (rf"{MONTH} (?:the )?{_DAY}{_YEAR}", _date, None),
    (rf"(?:(?<=\bin )|(?<=since )|(?<=during )){MONTH}{_YEAR}", _date, None),
    (r"the (?P<day>\d\d?)(?:st|nd|rd|th)(?= *$| (?:and|to|at|in|between|from|after|before|until) )", _date, None),
    (rf"{_AMOUNT} ?(?P<unit>{_UNIT}) (?:ago|back)", _ago, None),
    (r"the night before last|(?:last|this) (?:night|evening)|tonight|overnight", _part_of_day, None),
    (r"(?:the )?day before yesterday|today|yesterday|tomorrow", _named_day, None),
    (r"(?:this )?(?:morning|afternoon|evening|night(?: ?time)?|lunch ?time)", _part_of_day, None),
    (rf"(?:(?P<which>last|this past|this) )?(?P<name>{_WEEKDAY})(?: (?P<week>this|last) week)?", _weekday, None),
    (r"(?<!the )(?P<which>this|last) (?P<unit>week|month|year)", _calendar, None),
    (r"the (?P<which>previous|current) (?P<unit>week|month|year)", _calendar, None),
    (r"(?P<which>this past|this|last|the) (?P<unit>weekend)", _calendar, None),
    (
        rf"(?:the |this )?(?:last|past|previous) (?:{_AMOUNT}[ -]?)?(?P<unit>{_UNIT})",
        lambda found, today: Moment(ago=_seconds(found)),
        "since",
    ),
    (r"the (?:(?:day|night) before(?: that)?|previous (?:day|night))$", lambda found, today: Moment(), "day before"),
    (r"the (?:(?:day|night) after(?: that)?|(?:next|following) day)$", lambda found, today: Moment(), "day after"),
    (r"the week before(?: that)?$", lambda found, today: Moment(), "week before"),
    (r"just now|a moment ago", lambda found, today: Moment(ago=600), "since"),
    (r"(?<!most )recently|lately", lambda found, today: Moment(ago=86400), "since"),
    (r"(?:(?<=and )|(?<=to )|(?<=until )|(?<=till ))now", lambda found, today: Moment(ago=0), None),
]  # fmt: skip
PATTERNS = [(re.compile(rf"\b(?:{pattern})\b"), read, relation) for pattern, read, relation in _READERS]
CLOCK_PATTERN = re.compile(rf"(?<![\w:./]){_CLOCK}(?![\w:/]|\.\d| (?:{_UNIT}|times|people|of)\b)")
