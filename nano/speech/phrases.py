"""Judges a transcript: whether it is finished, whether it says anything, and whether it has the wake phrase."""

import re
import unicodedata
from difflib import SequenceMatcher

from nano.errors import InputError

_WORD = re.compile(r"\w+(?:['\u2019]\w+)*")
_SOUND_NOTE = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*")
_TRAILING_OFF = ("...", "\u2026", ",", "-", "\u2013", "\u2014", ":", ";", "\u3001", "\uff0c")
_FILLER = re.compile(r"u+h+m*|h+m+|m+h*m+|a+h+e?m*|e+r+m+|e+h+m*|o+h+|ä+h+m*|euh|huh|ugh|ha(ha)*|cough(s|ing)?")


def _word_sets(**texts: str) -> dict[str, frozenset[str]]:
    return {language: frozenset(text.split()) for language, text in texts.items()}


_NEVER_LAST = _word_sets(
    en="a an the and or but because if than my your our their its very um er i i'm i'd i'll whether",
    de="der dem den des eine einen einem einer und oder aber weil dass wenn ob mein meine",
    es="el la los las un una y o pero porque mi mis del al",
    fr="le la les un une des du et ou mais parce mon ma mes au aux je",
    pt="o a os as um uma e ou mas porque meu minha do da",
)
_LAST_IN_QUESTIONS = _word_sets(
    en="of to for with from at about into is are was were can could would should will what which so then also",
    de="von für ist sind",
    es="de en con para por que es",
    fr="de à dans avec pour sur que est",
    pt="de em com para por que",
)
"""Words that end a question, such as "What is it for?", but hardly any other sentence."""
_NOTHING_ALONE = _word_sets(en="you well it")

_QUIET = re.compile(
    r"(?:(?:ok|okay|no|please|thanks) )*(?:stop(?: talking| it)?|(?:be )?quiet|shut up|never ?mind"
    r"|cancel|(?:that's )?enough|stopp|ruhe|basta|silencio|silence|arrête|chega)(?: (?:stop|please|thanks|thank you))*"
)

_WAKE_SIMILARITY = 0.8
_PROMPT_END = "wakes it up"
_SPELLINGS = (
    ("^okay$", "ok"),
    ("ph", "f"),
    ("ck", "k"),
    ("c", "k"),
    ("q", "k"),
    ("z", "s"),
    ("y", "i"),
    ("h", ""),
    ("ow$", "o"),
)


def _words(text: str) -> list[str]:
    return _WORD.findall(_SOUND_NOTE.sub(" ", text).lower().replace("\u2019", "'"))


def is_unfinished(text: str, language: str | None) -> bool:
    """Returns whether the speaker has probably more to say. Whisper adds a full stop to almost anything."""
    text = text.rstrip(" \"'")
    words = _words(text)
    if not words:
        return False
    last = words[-1]
    if text.endswith(_TRAILING_OFF) or _FILLER.fullmatch(last) or last in _NEVER_LAST.get(language or "", ()):
        return True
    return last in _LAST_IN_QUESTIONS.get(language or "", ()) and not text.endswith("?")


def says_nothing(text: str, language: str | None) -> bool:
    """Returns whether a transcript is only a cough, a murmur, or a false start such as "I, uh"."""
    words = [word for word in _words(text) if not _FILLER.fullmatch(word)]
    if not words:
        return True
    if len(words) > 2 or (text.rstrip().endswith("?") and words == ["what"]):
        return False
    tables = (_NEVER_LAST, _LAST_IN_QUESTIONS, _NOTHING_ALONE)
    return all(any(word in table.get(language or "", ()) for table in tables) for word in words)


def asks_for_quiet(text: str) -> bool:
    """Returns whether a transcript is only "stop", "never mind" or the like."""
    return _QUIET.fullmatch(" ".join(_words(text))) is not None


def _sounds(words: list[str]) -> str:
    """Returns a spelling that is the same for most words that sound the same, wherever their spaces are."""
    spelled = ""
    for word in words:
        letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word.lower())))
        for pattern, replacement in _SPELLINGS:
            letters = re.sub(pattern, replacement, letters)
        spelled += letters
    return re.sub(r"(.)\1+", r"\1", spelled)


def _similarity(one: str, other: str) -> float:
    """Compares two spellings, from 0 to 1. Which vowel is written counts only half, as Whisper often mistakes it."""
    blurred, other_blurred = (re.sub("[aeiou]+", "a", spelling) for spelling in (one, other))
    return (SequenceMatcher(None, one, other).ratio() + SequenceMatcher(None, blurred, other_blurred).ratio()) / 2


class WakePhrase:
    """Finds a phrase in transcripts, however Whisper spells it: "Hey Nano" may come as "Hey, Nanno" or "Hay Na-No"."""

    def __init__(self, phrase: str) -> None:
        words = _WORD.findall(phrase) if isinstance(phrase, str) else []
        self._sounds = _sounds(words)
        self._most_words = len(words) + 2
        if len(self._sounds) < 3 or len(words) > 6:
            raise InputError(f"A wake phrase must be one to six words, such as 'hey nano', not {phrase!r}.")
        self.prompt = f'"{" ".join(words).title()}" {_PROMPT_END}.'
        """Tells Whisper the spelling, in English. Given the phrase alone, it would leave it out as said already."""

    def request(self, text: str) -> str | None:
        """Returns what follows the phrase, or else its sentence's words before it. Returns None if it is absent."""
        if _PROMPT_END in text:  # Whisper may answer noise with its prompt.
            return None
        words = list(_WORD.finditer(text))
        best = None
        best_similarity = _WAKE_SIMILARITY
        for first in range(len(words)):
            for last in range(first, min(first + self._most_words, len(words))):
                sounds = _sounds([word[0] for word in words[first : last + 1]])
                similarity = _similarity(sounds, self._sounds)
                if similarity > best_similarity and len(sounds) >= _WAKE_SIMILARITY * len(self._sounds):
                    best = (words[first].start(), words[last].end())
                    best_similarity = similarity
        if best is None:
            return None
        after = text[best[1] :].lstrip(" ,.!?:;-\u2026")
        before = re.split(r"[.!?]\s", text[: best[0]])[-1].strip(" ,")
        request = after or before
        return request[:1].upper() + request[1:]
