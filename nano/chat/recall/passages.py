"""Cuts the turns that have left the context into passages that are short enough to quote."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nano.arrays import Array
from nano.chat.message import ChatMessage
from nano.prompt.calls import parse

PASSAGE_CHARACTERS = 320
SPEAKERS = {"user": "User", "bot": "Assistant"}
"""The results of tools are left out: they go stale, and a quotation would pass them off as part of a user's turn."""

# Matches the longest piece that fits and ends the text, or else a sentence, or else a word, or else anywhere.
_PIECE = re.compile(
    rf".{{1,{PASSAGE_CHARACTERS}}}\Z"
    rf"|.{{1,{PASSAGE_CHARACTERS - 1}}}(?:[.!?](?=\s)|[\n\u3002])"
    rf"|.{{1,{PASSAGE_CHARACTERS}}}(?=\s)"
    rf"|.{{{PASSAGE_CHARACTERS}}}",
    re.DOTALL,
)
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese have no spaces, so each character counts as a word."""
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
"""This is compiled at its first use, because that takes long enough to show in every program's start-up."""
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)$")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about again am an and any are as at be been but by can could d did do does for from had has have he her
        him his how i if in is it its just ll m me my no not of ok okay on or our please re s she should so t tell
        than thank thanks that the their them then there these they this those to us ve was we were what when where
        which who whose why will with would yes you your""",
    )
)


def terms(text: str) -> Array:
    """Returns a hash of each word but the stop words, in order, ignoring case and the commonest English endings."""
    words = re.findall(_WORD, unicodedata.normalize("NFKC", text).casefold())
    return np.array(
        [zlib.crc32(_ENDING.sub("", word).encode()) for word in words if word not in _STOP_WORDS], np.uint32
    )


@dataclass(frozen=True)
class Passage:
    """A piece of one message, or a question with the start of its answer."""

    lines: tuple[tuple[str, str], ...]
    """Pairs of a role and what it said."""

    @cached_property
    def terms(self) -> Array:
        return terms("\n".join(text for _, text in self.lines))

    def __str__(self) -> str:
        """Returns the quotation. Further lines are indented, so that none can pass for another speaker's."""
        return "\n".join(f"{SPEAKERS[role]}: " + "\n  ".join(text.splitlines()) for role, text in self.lines)


def cut(messages: Iterable[ChatMessage]) -> Iterator[Passage]:
    """Cuts messages into passages. A short question stays with its answer, which may mean nothing without it."""
    lines: list[tuple[str, str]] = []
    for message in messages:
        if message.type != "text" or message.role not in SPEAKERS:
            continue
        text = parse(message.content).text if message.role == "bot" else message.content
        for piece in filter(None, (match[0].strip() for match in _PIECE.finditer(text))):
            answers_question = len(lines) == 1 and (lines[0][0], message.role) == ("user", "bot")
            if lines and not answers_question:
                yield Passage(tuple(lines))
                lines = []
            lines.append((message.role, piece))
    if lines:
        yield Passage(tuple(lines))
