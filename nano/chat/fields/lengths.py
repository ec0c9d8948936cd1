"""Holds plain words to a string's minLength and maxLength, so that a model need not write JSON to keep to them."""

import re
from typing import NamedTuple

from nano.json_schema import Schema

_SHORTEST_SENTENCE = 15
"""A string that must have this many characters is taken to want a sentence."""
_LAST_SENTENCE = 200
"""How far a text may run past its least length, in search of the end of a sentence."""
_LONGEST_PHRASE = 60
_STOPS = ".!?\N{IDEOGRAPHIC FULL STOP}"
_MARKUP = r"\n\r\t*#`"


class Lengths(NamedTuple):
    """The least and the most characters of a string."""

    least: int
    most: int | None

    @staticmethod
    def of(schema: Schema) -> "Lengths":
        return Lengths(int(schema.get("minLength", 0)), int(schema["maxLength"]) if "maxLength" in schema else None)

    @property
    def needs_sentences(self) -> bool:
        return self.least >= _SHORTEST_SENTENCE

    @property
    def enough_tokens(self) -> int | None:
        """How many tokens are sure to hold more than the longest string, at up to four for a character."""
        return None if self.most is None else 4 * (self.most + 2)

    def _longest(self, beyond_least: int) -> int:
        longest = self.least + beyond_least
        return longest if self.most is None else min(longest, self.most)

    def text_regex(self) -> str:
        """Matches a line that ends with the first sentence that makes it long enough. `shorten` bounds it."""
        start = r"\p{L}" if self.needs_sentences else r"[\p{L}\p{N}]"
        rest = self._longest(_LAST_SENTENCE) + 1 - self.least  # One character too many shows whether a word is whole.
        return rf"{start}[^{_MARKUP}]{{{self.least - 1}}}[^{_MARKUP}{_STOPS}]{{0,{rest}}}[{_STOPS}]?"

    def shorten(self, text: str) -> str:
        """Cuts a text that is too long after a sentence, or else a clause or a word, if enough is left."""
        if self.most is None or len(text) <= self.most:
            return text
        for end in (rf"(?<=[{_STOPS}]) ", ", ", " ") if self.needs_sentences else (" ",):
            cuts = [each.start() for each in re.finditer(end, text) if max(self.least, 1) <= each.start() <= self.most]
            if cuts:
                return text[: cuts[-1]]
        return text[: self.most]

    def list_regex(self, min_items: int, max_items: int) -> str:
        """Matches sentences in a row, or phrases with commas between them."""
        more = f"{{{min_items - 1},{max_items - 1}}}"
        if self.needs_sentences:
            lengths = f"{{{self.least - 2},{self._longest(_LAST_SENTENCE) - 2}}}"
            sentence = rf"\p{{L}}[^{_MARKUP}{_STOPS}]{lengths}[{_STOPS}]"
            return f"{sentence}( {sentence}){more}"
        lengths = f"{{{max(self.least - 1, 0)},{self._longest(_LONGEST_PHRASE) - 1}}}"
        phrase = rf"[\p{{L}}\p{{N}}][^{_MARKUP},.]{lengths}"
        return rf"{phrase}(, {phrase}){more}\.?"

    def split_list(self, text: str) -> list[str]:
        """Returns the items of a text that matches `list_regex`."""
        return re.split(rf"(?<=[{_STOPS}]) ", text) if self.needs_sentences else text.removesuffix(".").split(", ")
