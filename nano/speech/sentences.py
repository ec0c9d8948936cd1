"""Splits streamed text into the sentences that a voice says one at a time."""

import re
from dataclasses import dataclass

from nano.speech.spoken_text import language_code, spoken_text
from nano.speech.unspoken import UnspokenBlock, may_open_block, opens_block

LONGEST_SENTENCE = 240
"""The characters after which text without punctuation is cut at the next space."""
LONGEST_RUN = 600
"""The characters after which it is cut even within a word."""
_WRAPPED_LINE = 40
"""A line of this many characters that goes on in lower case was wrapped, and is no item of a list."""

_CLOSERS = "\"'\u2019\u201d\u201c\u00bb)]*_`~"
_OPENERS = "\"'\u2018\u201c\u201e\u00ab([*_`~"
_SENTENCE_MARKS = tuple(".!?\u2026\u0964\u061f\u06d4")
_CLAUSE_MARKS = tuple(",;:\u2014\u060c")
_UNSPACED_SENTENCE_MARKS = "\u3002\uff01\uff1f"
_UNSPACED_CLAUSE_MARKS = "\uff0c\uff1b"

_NEVER_LAST = re.compile(
    r"(?:Dr|Dra|Mr|Mrs|Ms|Prof|Sr|Sra|Mme|Mlle|Mt|Capt|Lt|Sgt|Rev|St|Hr|Nr|[A-HJ-Z]|U\.[SKN]"
    r"|(?i:e\.g|i\.e|vs|cf|approx|ca|bzw|z|z\.b|d\.h|p\.ej))\."
)
_SELDOM_LAST = re.compile(
    r"(?i:(?:[a-z]{1,2}\.){2,}|[\d:]+[ap]\.m\.|.*\.\.\.|.*\u2026"
    r"|(?:etc|usw|inc|ltd|co|jr|ave|rd|fig|vol|dept|min|max|sec|ft|lbs?|oz"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.)"
)
"""Words whose mark ends a sentence only if a capital letter follows."""
_LIST_NUMBER = re.compile(r"[\s#>*_]*\d{1,2}\.[*_]*")
_ORDINAL = re.compile(r"\d{1,2}\.")
_ORDINAL_LANGUAGES = ("cs", "da", "de", "et", "fi", "hu", "is", "lb", "lv", "nb", "no", "pl", "sk", "sl", "sr", "tr")
_STARTS_PHRASE = re.compile(
    r"and|but|or|because|although|while|when|where|which|who|that|if|unless|until|with|without|in|on|at|near|next"
    r"|under|behind|beside|from|for|during|after|before|standing|sitting|holding|wearing"
)
_NEEDS_NEXT_WORD = re.compile(
    r"an?|the|and|or|but|of|to|is|are|was|were|be|in|on|at|for|with|from|so|such|that|which|who|both|not|\d+"
)


@dataclass(frozen=True)
class Sentence:
    """A piece of text to say. The pieces follow each other without gaps."""

    text: str
    """The words to say. It is empty for code, thinking, tool calls and mere symbols."""
    start: int
    end: int
    """The offsets in all the text that was fed."""


@dataclass(frozen=True)
class _Cuts:
    """The characters that a piece must have before it may end short of its sentence."""

    at_clause: int
    at_phrase: int


_USUAL_CUTS = _Cuts(at_clause=140, at_phrase=190)
_EARLY_CUTS = (_Cuts(3, 18), _Cuts(15, 40), _Cuts(50, 90))
"""The first pieces grow step by step, so that each is ready by the time the one before it has been played."""


class SentenceSplitter:
    """Takes text in pieces and returns its sentences. The result does not depend on how the text was cut.

    With `early_start`, the first sentences are split into clauses, so that the first sound comes sooner.
    """

    def __init__(self, language: str = "en", early_start: bool = False) -> None:
        self._language = language_code(language)
        self._early_cuts = list(_EARLY_CUTS) if early_start else []
        self._start = 0
        self._text = ""
        """The sentence so far."""
        self._held = ""
        """What came after `_text`, and may be the opening of an unspoken block."""
        self._block: UnspokenBlock | None = None
        self._block_length = 0
        self._ready: list[Sentence] = []

    @property
    def is_in_block(self) -> bool:
        """Whether the text so far ends within code, JSON, thinking or a tool call."""
        return self._block is not None

    def feed(self, piece: str) -> list[Sentence]:
        """Returns the sentences that this piece completes."""
        for character in piece:
            if self._block:
                self._skip(character, self._block)
            else:
                self._look_for_block(character)
        return self._take_ready()

    def flush(self) -> list[Sentence]:
        """Ends the text, and returns what is left of it."""
        for character in self._held:
            self._add(character)
        self._held = ""
        self._cut(len(self._text))
        self._end_block()
        return self._take_ready()

    def _take_ready(self) -> list[Sentence]:
        ready = self._ready
        self._ready = []
        return ready

    def _look_for_block(self, character: str) -> None:
        self._held += character
        while self._held and not may_open_block(self._held):
            if opens_block(self._held):
                self._cut(len(self._text))
                self._block = UnspokenBlock(self._held)
                self._block_length = len(self._held)
                self._held = ""
            else:
                self._add(self._held[0])
                self._held = self._held[1:]

    def _skip(self, character: str, block: UnspokenBlock) -> None:
        self._block_length += 1
        if block.ends_with(character):
            self._end_block()

    def _end_block(self) -> None:
        self._emit("", self._block_length)
        self._block = None
        self._block_length = 0

    def _add(self, character: str) -> None:
        if self._ends_before(character):
            self._cut(len(self._text))
        elif len(self._text) >= LONGEST_RUN:
            self._cut(len(self._text), goes_on=True)
        elif character.isspace() and self._text[-1:].strip():
            self._cut_at_phrase()
        self._text += character

    def _ends_before(self, character: str) -> bool:
        """Returns whether the piece is complete, now that the next character is known."""
        text = self._text.rstrip()
        if not text:
            return False
        if text[-1] in _UNSPACED_SENTENCE_MARKS:
            return character not in _UNSPACED_SENTENCE_MARKS + _CLOSERS
        if text[-1] in _UNSPACED_CLAUSE_MARKS:
            return len(text) >= self._cuts.at_clause
        gap = self._text[len(text) :]
        if not gap and not character.isspace():
            return False
        word = text.rsplit(maxsplit=1)[-1]
        bare = word.rstrip(_CLOSERS).lstrip(_OPENERS)
        if "\n" in gap + character and (bare.endswith(_SENTENCE_MARKS) or len(text) < _WRAPPED_LINE):
            return True
        if "\n" in gap and not character.islower():
            return True
        if bare.endswith(_SENTENCE_MARKS):
            return self._ends_sentence(text, word, bare, character)
        if bare.endswith(_CLAUSE_MARKS) and len(text) >= self._cuts.at_clause:
            # "March 5, 2024" and "a 1, 2, 3" stay together.
            return not bare[:-1].isdigit() or not (character.isspace() or character.isdigit())
        return False

    def _ends_sentence(self, text: str, word: str, bare: str, following: str) -> bool:
        if _NEVER_LAST.fullmatch(bare) or _LIST_NUMBER.fullmatch(text):
            return False
        if self._language in _ORDINAL_LANGUAGES and _ORDINAL.fullmatch(bare):
            return False
        if bare == "No.":
            return not (following.isspace() or following.isdigit())
        if _SELDOM_LAST.fullmatch(bare):
            return following.isupper()
        if word[-1] in '"\u201d)':  # "Stop!" he said.
            return not (following.isspace() or following.islower())
        return True

    def _cut_at_phrase(self) -> None:
        """Cuts a long piece before its last word if a phrase starts there, and an overlong one in any case."""
        words = self._text.rsplit(maxsplit=2)
        before_last = len(self._text) - len(words[-1])
        is_long = len(words) == 3 and before_last > self._cuts.at_phrase and self._language == "en"
        if is_long and _STARTS_PHRASE.fullmatch(words[-1]) and not _NEEDS_NEXT_WORD.fullmatch(words[-2]):
            self._cut(before_last, goes_on=True)
        elif len(self._text) >= LONGEST_SENTENCE:
            self._cut(len(self._text), goes_on=True)

    @property
    def _cuts(self) -> _Cuts:
        return self._early_cuts[0] if self._early_cuts else _USUAL_CUTS

    def _cut(self, length: int, goes_on: bool = False) -> None:
        words = spoken_text(self._text[:length], self._language)
        self._text = self._text[length:]
        if goes_on and words[-1:].isalnum():
            words += ","  # The voice then keeps its pitch up.
        if words:
            del self._early_cuts[:1]
        self._emit(words, length)

    def _emit(self, words: str, length: int) -> None:
        if length:
            self._ready.append(Sentence(words, self._start, self._start + length))
            self._start += length
