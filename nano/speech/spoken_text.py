"""Turns a sentence as it is written into what a person would say: no Markdown, addresses, emoji or stray symbols."""

import html
import re
import unicodedata

from nano.speech.english import english_words
from nano.speech.other_languages import other_words

_HTML_TAGS = r"a|b|i|u|p|br|hr|em|strong|code|pre|div|span|img|su[bp]|[ou]l|li|h\d|t[rdh]|table"
_MARKUP = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"\]\([^\s()]*(?:\([^\s()]*\)[^\s()]*)*(?: \"[^\"]*\")?\)", "]"),  # a link's address
        (r"!\[", "["),
        (r"\[\^\d{1,2}\]|(?<=[.,\]])\[\d{1,2}\](?!\w)", ""),  # a footnote, but not "camera [2]"
        (r"^\s*\[[^\]]+\]: \S+\.[a-z]\S*$", ""),  # a link's definition, but not "[ALARM]: fire"
        (r"<(https?://[^\s>]+)>", r"\1"),
        (r"\b(?:https?|rtsps?|ftp|wss?)://(?:[^\s/]*@)?(?:www\.)?([\w.-]*\w)(?:\S*[\w/=])?", r"\1"),
        (r"<\|\w+\|>|</?(?:s|eos|end_of_turn|think|tool_call)>", " "),
        (rf"</?(?:{_HTML_TAGS})(?:\s[^<>=]*=[^<>]*|\s*/?)>", " "),
        (r"^[\s|:=*_-]+$", ""),  # a rule, or the line under a table's head
        (r"^\s*(?:(?:#{1,6}|>+|[-+*\u2022]|\[[ xX]\])\s+)+", ""),
        (r"^[\s*_]*(\d{1,2})[.)][*_]*\s+(?=\S)", r"\1: "),
        (r"\\(?:text|mathrm|mathbf|boxed)\b|\\[()\[\]]", " "),
        (r"\\frac\{(\w+)\}\{(\w+)\}", r"\1/\2"),
        (r"\\(?:times|cdot)\b", "\u00d7"),
        (r"\\(?=[^\w\s])", ""),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"(?<=\d) ?\* ?(?=\d)", " \u00d7 "),
        (r"\*+|`+|~~", ""),
        (r"\|", ", "),
        (r"(?<!\w)[:;]-?[()DP](?!\w)", ""),  # a smiley
    )
]
_PUNCTUATION = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s-+\s|--+|[\u2013\u2014]|\s\(|\)(?=\s)", ", "),
        (r"[\[\](){}<>\"\u201c\u201d\u201e\u00ab\u00bb\u00bf\u00a1_#^~\\/\u2022\u00b7]", " "),
        (r"\.{2,}(?=\s*\w)", ", "),
        (r"\s+", " "),
        (r" ([,;:.!?])(?!\w)", r"\1"),
        (r"[,;:]+(?=[.!?])|(?<=[,;:!?])[,;:.!?]+|(?<=\.)\.+", ""),
        (r"^(?:[ ,;:!?]|\.(?!\d))+", ""),
    )
]
_PLAIN_FORMS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2212": "-", "\u2011": "-", "\u2026": "...", "\u2103": "°C", "\u2109": "°F"}
    | {"\u3002": ". ", "\uff01": "! ", "\uff1f": "? ", "\uff0c": ", ", "\u3001": ", ", "\uff1b": "; ", "\uff1a": ": "}
    | {"\u0964": ".", "\u06d4": ".", "\u061f": "?", "\u060c": ",", "\u00ad": "", "\ufe0f": "", "\u20e3": ""}
)
_SPOKEN_SYMBOLS = "°+=\u00d7\u00f7\u00b1"
_JOINERS = "\u200c\u200d"
"""These are part of the spelling in Persian and Indian scripts."""


def language_code(language: str) -> str:
    """Returns the language of a locale, such as "en" for en_US."""
    return re.split("[-_]", language)[0].lower()


def spoken_text(text: str, language: str = "en") -> str:
    """Returns the words of one sentence with their punctuation, or nothing if it has no word.

    Plain numbers stay as digits, which espeak-ng reads in every language.
    """
    text = unicodedata.normalize("NFC", html.unescape(text)).translate(_PLAIN_FORMS)
    is_table_row = text.lstrip().startswith("|")
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    text = " ".join(text.split())
    code = language_code(language)
    text = english_words(text) if code == "en" else other_words(text, code)
    text = "".join(character if _is_spoken(character) else " " for character in text)
    for pattern, replacement in _PUNCTUATION:
        text = pattern.sub(replacement, text)
    text = text.rstrip(", " if is_table_row else " ")
    return text if any(character.isalnum() for character in text) else ""


def _is_spoken(character: str) -> bool:
    """Returns False for emoji, arrows, box drawing and control characters, which espeak-ng would name or obey."""
    category = unicodedata.category(character)
    return category[0] in "LMNP" or category == "Sc" or character in _SPOKEN_SYMBOLS + _JOINERS
