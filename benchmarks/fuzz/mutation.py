"""Changes JSON values and text by whole parts, since a change of random bytes seldom gets past the syntax."""

import contextlib
import json
import random
from collections.abc import Sequence
from typing import Any

_NUMBERS = (0, 1, -1, 2, 3, 16, 31, 32, 255, 65536, 2**31, 2**63, 10**9, 10**30, 10**400, 0.5, -0.0, 1e-9, 1e308)
_ODD_VALUES = (None, True, False, float("nan"), float("inf"), [], {}, [[]], [None], [{}], {"": None})
_ODD_TEXT = (
    *("", " ", "\n", "\r", "\t", "\0", "\x1b", "\x85", "\u2028", "\ufeff", "\ud800", "é", "😀", "²", "٣", "İ"),
    *("/", "..", "../", "~", "*", "**", ".", "#", "%", "%00", "\\", '"', "'", ":", "@", "?", "=", "&", "[", "{", "("),
)


def _places(holder: list[Any] | dict[str, Any]) -> list[tuple[Any, Any]]:
    """Returns the container and the key of every value inside `holder`."""
    places = []
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        places.append((holder, key))
        if isinstance(holder[key], dict | list):
            places += _places(holder[key])
    return places


def _copy(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str, skipkeys=True))


class Mutator:
    """Makes random changes, with a target's keywords and with pieces of its seeds."""

    def __init__(self, words: Sequence[str], seeds: Sequence[bytes] = (), seed: int = 0) -> None:
        self.random = random.Random(seed)
        self._words = words
        self._texts = [each.decode(errors="replace") for each in seeds] or [""]
        self._members = [(word, word) for word in words]
        """The keys and values to graft on."""
        for text in self._texts:
            with contextlib.suppress(ValueError):
                places = _places([json.loads(text)])
                self._members += [(key, holder[key]) for holder, key in places if isinstance(key, str)]

    def word(self) -> str:
        return self.random.choice(self._words if self.random.random() < 0.7 else _ODD_TEXT)

    def text(self, text: str) -> str:
        """Returns the text with one stretch replaced, repeated or taken out."""
        start = self.random.randint(0, len(text))
        end = min(start + self.random.choice((0, 0, 1, 2, 5, 20)), len(text))
        donor = self.random.choice(self._texts)
        repeated = (text[start:end] or self.word()) * self.random.choice((2, 2, 3, 40, 1500))
        pieces = ("", self.word(), self.word(), donor[self.random.randint(0, len(donor)) :][:200], repeated[:6000])
        return text[:start] + self.random.choice(pieces) + text[end:]

    def new_value(self) -> Any:
        grafted = self.random.choice(self._members)[1]
        odd = self.random.choice(_ODD_VALUES)
        return _copy(self.random.choice((grafted, grafted, odd, self.word(), self.random.choice(_NUMBERS))))

    def value(self, value: Any) -> Any:
        """Returns a copy of a JSON value with a few changes."""
        root = [_copy(value)]
        for _ in range(self.random.choice((1, 1, 2, 3))):
            places = _places(root)
            holder, key = self.random.choice(places)
            other_holder, other_key = self.random.choice(places)
            other = _copy(other_holder[other_key])
            old = holder[key]
            chance = self.random.random()
            if chance < 0.1 and holder is not root:
                del holder[key]
            elif chance < 0.2:
                holder[key] = self.random.choice(([old], {self.word(): old}, {self.word(): [old, other]}, other))
            elif chance < 0.45:
                holder[key] = self.new_value()
            else:
                holder[key] = self._varied(old, other)
        return root[0]

    def _varied(self, old: Any, other: Any) -> Any:
        """Returns a value of the same type. `other` is another part of the document."""
        if isinstance(old, str):
            return self.random.choice((self.word(), self.text(old)))
        if isinstance(old, dict):
            key, member = self.random.choice(self._members)
            additions = ((key, _copy(member)), (self.word(), self.new_value()), (self.text(key), other))
            return old | dict([self.random.choice(additions)])
        if isinstance(old, list):
            return self.random.choice(([*old, self.new_value()], [other, *old], old[::-1], _copy(old * 2)))
        if type(old) is int:
            return self.random.choice((old + 1, old - 1, old * 2, -old, self.random.choice(_NUMBERS)))
        return not old if isinstance(old, bool) else self.random.choice(_NUMBERS)
