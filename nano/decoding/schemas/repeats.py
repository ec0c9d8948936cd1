"""Bans the tokens that would repeat a set's item or a dict's key, which a grammar cannot do."""

import copy
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.decoding.schemas.scanner import Scanner, has_free_keys
from nano.errors import InputError
from nano.json_schema import Schema, Tree, properties, required

_CONTROL_ESCAPE = re.compile(r"\\u00([01].|7f)")


@cache
def _byte_vocabulary() -> Any:
    from llguidance import LLTokenizer

    return LLTokenizer("byte")


def can_repeat(schema: Schema) -> bool:
    """Returns whether the schema has a set or a dict in it."""
    return any(node.get("uniqueItems") or has_free_keys(node) for node in Tree(schema).nodes)


def check_spellings(schema: Schema) -> None:
    """Refuses a listed value or a key that needs a \\u escape.

    A reply with a set or a dict has no such escapes, so that each text has one spelling. llguidance would then leave
    the character out.
    """
    for node in Tree(schema).nodes:
        listed = json.dumps([node.get("enum"), node.get("const"), list(properties(node)), required(node)])
        if found := _CONTROL_ESCAPE.search(listed.replace("\\\\", "")):
            raise InputError(f"A schema with a set or a dict cannot list a text with the control character {found[0]}.")


class TokenIndex:
    """The tokens of a vocabulary by their bytes, and those that can end an item or a key."""

    def __init__(self, vocabulary: Any, size: int) -> None:
        self.pieces: list[bytes] = [vocabulary.decode_bytes([token]) for token in range(size)]
        self.quotes = self._containing(b'"')
        self.punctuation = self._containing(b",:]}")
        self._longest = max(map(len, self.pieces))
        self._sorted = np.array(sorted(range(size), key=self.pieces.__getitem__), np.int32)

    def _containing(self, characters: bytes) -> Array:
        found = [token for token, piece in enumerate(self.pieces) if piece.translate(None, characters) != piece]
        return np.array(found, np.int64)

    def prefixes_of(self, text: bytes) -> Iterator[int]:
        """Yields the tokens with which the text can begin."""
        for end in range(1, min(len(text), self._longest) + 1):
            first = bisect_left(self._sorted, text[:end], key=self.pieces.__getitem__)
            last = bisect_right(self._sorted, text[:end], first, key=self.pieces.__getitem__)
            yield from self._sorted[first:last]


class RepeatGuard:
    """Tracks one reply's sets and dicts, and bans repeats. It looks ahead by bytes, to avoid dead ends."""

    def __init__(self, schema: Schema, grammar: str, index: TokenIndex) -> None:
        from llguidance import LLMatcher

        self._index = index
        self._scanner = Scanner(Tree(schema))
        self._matcher = LLMatcher(_byte_vocabulary(), grammar, log_level=0)

    def copy(self) -> "RepeatGuard":
        twin = copy.copy(self)
        twin._matcher = self._matcher.deep_copy()
        return twin

    def accept(self, token: int) -> None:
        piece = self._index.pieces[token]
        scanner = self._scanner.after(piece)
        if scanner is None:
            raise InputError("The reply repeats an item or a key that its schema says is unique.")
        self._scanner = scanner
        self._matcher.consume_tokens(list(piece))

    def restrict(self, mask: Array) -> Array:
        """Returns the grammar's mask without the tokens after which a repeat cannot be avoided."""
        if not self._scanner.is_watching:
            return mask
        allowed = np.unpackbits(mask.view(np.uint8), bitorder="little")
        endings = self._index.quotes if self._scanner.in_string else self._index.punctuation
        suspects = set(endings[allowed[endings] == 1].tolist())
        for remainder in self._scanner.remainders():
            suspects.update(token for token in self._index.prefixes_of(remainder) if allowed[token])
        for token in suspects:
            allowed[token] = self._can_follow(self._index.pieces[token])
        if not allowed.any():
            raise InputError("The schema asks for more unique items than there are. Lower minItems or minProperties.")
        return np.packbits(allowed, bitorder="little").view(np.uint32)

    def _can_follow(self, piece: bytes) -> bool:
        """Returns whether the grammar allows some text after the piece that differs from every earlier entry."""
        scanner = self._scanner.after(piece)
        if scanner is None:
            return False
        if not scanner.remainders():
            return True
        pending = [(piece, scanner)]
        while pending:
            ahead, scanner = pending.pop()
            for byte in self._next_bytes(ahead):
                further = scanner.after(byte)
                if further is None:
                    continue
                if not further.remainders():
                    return True
                pending.append((ahead + byte, further))
        return False

    def _next_bytes(self, ahead: bytes) -> Iterator[bytes]:
        """Returns the bytes that the grammar allows after `ahead`, and leaves the matcher where it was."""
        self._matcher.consume_tokens(list(ahead))
        allowed = self._matcher.compute_logit_bias()
        self._matcher.rollback(len(ahead))
        if self._matcher.is_error():
            raise InputError(f"The reply cannot be kept to its schema: {self._matcher.get_error()[:300]}")
        return (bytes([byte]) for byte in range(256) if allowed[byte])
