"""Writes out English dates, times, money, units, symbols and abbreviations, which espeak-ng would read sign by sign."""

import re
from collections.abc import Callable

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MONTH = "|".join(_MONTHS)
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS} | {"Sept": "September"}
_DECADES = "hundreds tens twenties thirties forties fifties sixties seventies eighties nineties".split()  # noqa: SIM905
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_SCALES = {"k": "thousand", "K": "thousand", "m": "million", "M": "million", "B": "billion", "bn": "billion"}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_CURRENCY = f"[{''.join(_CURRENCIES)}]"
_UNIT_TABLE = """
mm millimeter*; cm centimeter*; m meter*; km kilometer*; nm nanometer*; µm micrometer*; mi mile*; yd yard*; ft feet
mg milligram*; g gram*; kg kilogram*; lb pound*; lbs pound*; oz ounce*; ml milliliter*; mL milliliter*; L liter*
tsp teaspoon*; tbsp tablespoon*; ns nanosecond*; µs microsecond*; ms millisecond*; s second*; sec second*
secs second*; min minute*; mins minute*; h hour*; hr hour*; hrs hour*; mph mile* per hour; kph kilometer* per hour
Hz hertz; kHz kilohertz; MHz megahertz; GHz gigahertz; mV millivolt*; V volt*; kV kilovolt*; mA milliamp*; A amp*
mAh milliamp hour*; Ah amp hour*; mW milliwatt*; W watt*; kW kilowatt*; MW megawatt*; Wh watt hour*
kWh kilowatt hour*; Ω ohm*; kΩ kiloohm*; Nm newton meter*; Pa pascal*; hPa hectopascal*; kPa kilopascal*; dB decibel*
kB kilobyte*; KB kilobyte*; MB megabyte*; GB gigabyte*; TB terabyte*; KiB kibibyte*; MiB mebibyte*; GiB gibibyte*
kbps kilobit* per second; Mbps megabit* per second; Gbps gigabit* per second; fps frame* per second; px pixel*
rpm R P M; ppm part* per million; kcal kilocalorie*; ° degree*; °C degree* Celsius; °F degree* Fahrenheit; % percent
"""
"""Each unit's symbol and name. A star marks where the plural has its s."""
_UNITS = dict(entry.strip().split(" ", 1) for entry in re.split("[;\n]", _UNIT_TABLE.strip()))
_UNIT = "|".join(sorted(map(re.escape, _UNITS), key=len, reverse=True))
_POWERS = {None: "", "²": "square ", "³": "cubic "}
_FRACTIONS = {
    "1/2": "one half",
    "1/3": "one third",
    "2/3": "two thirds",
    "1/4": "one quarter",
    "3/4": "three quarters",
    "1/8": "one eighth",
}
_PLAIN_FORMS = str.maketrans(
    {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "⅛": " 1/8", "\u03bc": "µ", "º": "°"}
)
_ABBREVIATIONS = {
    "Dr.": "Doctor",
    "Mr.": "Mister",
    "Mrs.": "Missus",
    "Ms.": "Miz",
    "Prof.": "Professor",
    "Mt.": "Mount",
    "e.g.": "for example",
    "E.g.": "For example",
    "i.e.": "that is",
    "I.e.": "That is",
    "vs.": "versus",
    "vs": "versus",
    "approx.": "approximately",
    "Approx.": "Approximately",
    "w/o": "without",
    "w/": "with",
    "N/A": "not available",
    "24/7": "24 7",
}
_SYMBOLS = {
    "<=": "is at most",
    ">=": "is at least",
    "!=": "is not",
    "==": "equals",
    "->": "to",
    "=>": "to",
    "→": "to",
    "≤": "at most",
    "≥": "at least",
    "≠": "is not",
    "≈": "about",
    "±": "plus or minus",
    "\u00d7": "times",
    "÷": "divided by",
    "√": "the square root of",
    "=": "equals",
    "+": "plus",
    "&": "and",
    "@": "at",
    "²": "squared",
    "³": "cubed",
}


def _ordinal(day: str) -> str:
    number = int(day)
    suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _two_digits(digits: str) -> str:
    """Returns the minutes of a time or the end of a year, where 05 is "oh 5"."""
    return f"oh {digits[1]}" if digits[0] == "0" else digits


def _year(year: str) -> str:
    if year[1:3] == "00":
        return year
    return f"{year[:2]} {'hundred' if year[2:] == '00' else _two_digits(year[2:])}"


def _decade(match: re.Match[str]) -> str:
    century, tens = match.groups()
    return "two thousands" if (century, tens) == ("20", "0") else f"{century or ''} {_DECADES[int(tens)]}"


def _time(match: re.Match[str]) -> str:
    hour, minute, second, half = match.groups()
    words = [str(int(hour))]
    if minute != "00":
        words.append(_two_digits(minute))
    elif not half:
        words.append("o'clock" if 1 <= int(hour) <= 12 else "hundred")
    if half:
        words.append(half)
    if second and int(second):
        words.append(f"and {int(second)} s")
    return " ".join(words)


def _money(match: re.Match[str]) -> str:
    one, many, one_cent, cents = _CURRENCIES[match["sign"]]
    amount = match["amount"]
    if scale := (match.groupdict().get("scale") or "").strip():
        return f"{amount} {_SCALES.get(scale, scale)} {many}"
    whole, _, fraction = amount.partition(".")
    if len(fraction) not in (0, 2):
        return f"{amount} {many}"
    parts = [f"{whole} {one if whole == '1' else many}"]
    if fraction.strip("0"):
        parts.append(f"{int(fraction)} {one_cent if fraction == '01' else cents}")
    return parts[-1] if whole == "0" else " and ".join(parts)


def _unit_name(symbol: str, power: str | None, is_one: bool) -> str:
    name = "foot" if symbol == "ft" and is_one else _UNITS[symbol]
    return _POWERS[power] + name.replace("*", "" if is_one else "s")


def _measure(match: re.Match[str]) -> str:
    amount, space, unit, power, per, per_power = match.groups()
    if unit in ("A", "L") and not space and "." not in amount:  # Gate 4A is no current.
        return match[0]
    words = f"{amount} {_unit_name(unit, power, amount == '1' or space == '-')}"
    if per:
        words += f" per {_unit_name(per, None, True)}{per_power or ''}"
    return words


def _telephone(match: re.Match[str]) -> str:
    return ", ".join(" ".join(group) for group in re.findall(r"\d+", match[0]))


def _fraction(match: re.Match[str]) -> str:
    whole, fraction = match.groups()
    return f"{whole} and {_FRACTIONS[fraction]}" if whole else _FRACTIONS[fraction]


def _any_of(table: dict[str, str]) -> str:
    return "|".join(map(re.escape, table))


_SCALE = rf"(?P<scale>{_any_of(_SCALES)}| (?:thousand|million|billion|trillion))"
_BOUND = rf"{_CURRENCY}?\d[\d.,:]*"
"""One end of a range."""
_AFTER_COUNT = rf"[.,]\d| ?(?:{_UNIT})\b| [a-z]{{3,}}s\b"
"""What shows that four digits are no year: more digits, a unit or a plural."""
_TICKS = dict.fromkeys("✅✓✔☑", "yes") | dict.fromkeys("❌✗✘❎", "no")
"""These are said after a colon or in a table, where "Locked: ❌" would otherwise sound like "Locked"."""
_STREETS = {"Dr": "Drive", "St": "Street"}
_Replacement = str | Callable[[re.Match[str]], str]
_REWRITES: list[tuple[str, _Replacement]] = [
    (r"\b([A-Z][a-z]+|\d+(?:st|nd|rd|th)) (Dr|St)\.(?! [A-Z])", lambda m: f"{m[1]} {_STREETS[m[2]]}"),
    (rf"(?<![\w.])(?:{_any_of(_ABBREVIATIONS)})(?!\w)", lambda m: _ABBREVIATIONS[m[0]]),
    (r"\bSt\.(?= [A-Z])", "Saint"),
    (r"\bNo\. ?(?=\d)|#(?=\d+\b)", "number "),
    (r"\b([CF])#", r"\1 sharp"),
    (r"(?<![\w$])\$+(?=[^\d\s.])([^$]+)\$+(?!\d)", r"\1"),  # a formula
    (rf"(?<=[:,]) *({_any_of(_TICKS)})( (?=\w))?", lambda m: f" {_TICKS[m[1]]}{', ' if m[2] else ''}"),
    (r"\b(\d+(?:\.\d+){3}):(?=\d)", r"\1 port "),
    (r"\b(\d\.\d+|\d(?=[eE][-+]))[eE]\+?(-?)0?(\d{1,3})\b", r"\1 times 10 to the power of \2\3"),
    # Dates and times
    (r"(?<=\d{4}-\d\d-\d\d)T(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(Z?)", lambda m: f" at {m[1]}{m[2] and ' UTC'}"),
    (r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)\b", lambda m: f"{_MONTHS[int(m[2]) - 1]} {m[3]}, {m[1]}"),
    (r"\b(\d\d?)/(\d\d?)/(\d{4})\b", lambda m: f"{int(m[1])}, {int(m[2])}, {_year(m[3])}"),
    (rf"\b({_any_of(_SHORT_MONTHS)})\.?(?= \d)", lambda m: _SHORT_MONTHS[m[1]]),
    (rf"\b({_MONTH}) ([0-3]?\d)\b(?![:.,]\d)", lambda m: f"{m[1]} {_ordinal(m[2])}"),
    (rf"(?<![\w:.])(?:the )?([0-3]?\d) ({_MONTH})\b(?! \d\d?[a-z])", lambda m: f"the {_ordinal(m[1])} of {m[2]}"),
    (
        rf"\b((?:{_MONTH})(?: \d+[a-z]{{2}})?,?|[Ii]n|[Ss]ince|year) (1[1-9]\d\d|20\d\d)\b(?!{_AFTER_COUNT})",
        lambda m: f"{m[1]} {_year(m[2])}",
    ),
    (r"(?:\b(1\d|20)|(?<=the )|(?<=their )|')(\d)0'?s\b", _decade),
    (r"(?i)(?<=\d) ?([ap])(?:\.m\b(?:\.(?!$))?|m\b)", lambda m: f" {m[1].upper()}M"),
    (r"(?<![\w-])(?:\+\d{1,3}[ -])?(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4}\b|\b\d{3}-(?!\d{2}00)\d{4}\b", _telephone),
    (r"(?<=\d) ?- ?(?=[\d.]+ ?=)", " minus "),
    (rf"(?<![\w.,:-])({_BOUND}(?:%|°[CF]?| [AP]M)?)(?:-| ?\u2013 ?)(?={_BOUND}(?![\d-]))", r"\1 to "),
    (r"(?<![\d:])([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)?(?![\d]|:\d)(?: ([AP]M)\b)?", _time),
    (r"(?<=\d):(?=\d)", " to "),
    # Amounts
    (rf"(?<![\w)%°])-(?={_CURRENCY}?\.?\d)", " minus "),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"(?P<sign>{_CURRENCY}) ?(?P<amount>{_NUMBER})(?:{_SCALE}\b)?", _money),
    (rf"(?<![\d.,])(?P<amount>{_NUMBER}) ?(?P<sign>{_CURRENCY})(?!\w)", _money),
    (r"\b(\d)' ?(\d\d?)(?:\"|\u201d|'')", r"\1 foot \2"),
    (r"\b1(0{1,3})s(?= of\b)", lambda m: ("tens", "hundreds", "thousands")[len(m[1]) - 1]),
    (r"\bv?(\d+(?:\.\d+){2,})", lambda m: m[1].replace(".", " dot ")),
    (r"(?<=\d) ?x ?(?=\d)", " by "),
    (r"(?<=\d)x\b", " times"),
    (r"° ([CF])\b", r"°\1"),
    (rf"(?<![\w.])({_NUMBER})([ -]?)({_UNIT})([²³])?(?:/({_UNIT})([²³])?)?(?![\w'-])", _measure),
    (rf"(?<![\w/.])(?:(\d+) +)?({_any_of(_FRACTIONS)})(?![\w/])", _fraction),
    (r"(?<=\d) ?/ ?(?=\d)", " over "),
    (r"/(?=(?:second|minute|hour|day|week|month|year)\b)", " per "),
    # Symbols
    (r"(?<=\w)\^2\b", "²"),
    (r"(?<=\w)\^(?=-?\w)", " to the power of "),
    (_any_of(_SYMBOLS), lambda m: f" {_SYMBOLS[m[0]]} "),
    (r"<(?= ?\d)|(?<= )<(?= )", " less than "),
    (r">(?= ?\d)|(?<= )>(?= )", " more than "),
    (r"~(?= ?\d)", "about "),
    (r"(?<=\w\w)\.(?=[a-z]{2})", " dot "),
]
_RULES = [(re.compile(pattern), replacement) for pattern, replacement in _REWRITES]


def english_words(text: str) -> str:
    """Returns the text with words in place of signs. Whole numbers, decimals and ordinals keep their digits."""
    text = text.translate(_PLAIN_FORMS)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text
