"""What has left a chat's context, and which of it returns with a question."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nano.chat.message import ChatMessage
from nano.chat.recall.indexes import GROUP, INDEXES, Index
from nano.chat.recall.passages import Passage, cut, terms
from nano.chat.wrapping import Length, Messages, turn_starts
from nano.errors import choose

DEFAULT_INDEX = "bm25"
MAX_PASSAGES, MAX_RECALLED, MAX_RECALLED_TOKENS = 10_000, 4, 512
_SHARE_OF_BEST = 0.8
"""A passage that scores less is left out: it would take time to compute, and mislead a small model."""
_QUESTION_CHARACTERS = 4000
_HEADING = "From earlier in this chat:"

Quotes = Mapping[ChatMessage, tuple[Passage, ...]]
"""Passages, by the message that they stand before."""


@dataclass(frozen=True)
class Archive:
    index: Index | None
    """None if recall is off. The passages of a saved chat are then only kept, to be saved again."""
    passages: tuple[Passage, ...] = ()

    @classmethod
    def empty(cls, recall: Any) -> "Archive":
        if recall is None or recall is False:
            return cls(None)
        return cls(INDEXES[DEFAULT_INDEX if recall is True else choose("recall method", recall, INDEXES)]())

    def holding(self, passages: Iterable[Passage]) -> "Archive":
        """The newest of these. The oldest go a group at a time, so that the others' groups stay as they are."""
        kept: deque[Passage] = deque()
        for passage in passages:
            if len(kept) == MAX_PASSAGES:
                for _ in range(GROUP):
                    kept.popleft()
            kept.append(passage)
        newest = tuple(kept)
        return Archive(self.index and self.index.holding(newest), newest)

    def plus(self, messages: Messages) -> "Archive":
        return self.holding([*self.passages, *cut(messages)]) if self.index and messages else self

    def search(self, question: str) -> list[int]:
        """The numbers of the passages that bear on it, best first. Of equals the newer wins: it may be a correction."""
        if not self.index or not self.passages:
            return []
        scores = self.index.scores(terms(question[-_QUESTION_CHARACTERS:]))
        good = np.flatnonzero((scores > 0) & (scores >= _SHARE_OF_BEST * scores.max()))
        found: dict[Passage, int] = {}
        for number in good[np.argsort(scores[good], kind="stable")[::-1]].tolist():
            found.setdefault(self.passages[number], number)
            if len(found) == MAX_RECALLED:
                break
        return list(found.values())


@dataclass(frozen=True)
class Window:
    """What a chat becomes once its next prompt is accepted."""

    messages: Messages
    archive: Archive
    quotes: Quotes = field(default_factory=dict)

    @property
    def shown(self) -> Messages:
        return quoted(self.messages, self.quotes)


def quoted(messages: Sequence[ChatMessage], quotes: Quotes) -> Messages:
    """The messages as the model sees them. A quotation is a user's text like any other, so it stays text."""
    shown = []
    for message in messages:
        if passages := quotes.get(message):
            shown.append(ChatMessage("user", "\n\n".join([_HEADING, *map(str, passages)]) + "\n"))
        shown.append(message)
    return shown


def choose_quotes(archive: Archive, messages: Messages, standing: Quotes, length: Length, limit: int) -> Quotes:
    """For the newest question, within `limit` tokens for the whole prompt.

    They go just before it, so that all earlier turns are found in the cache. Those `standing` before an earlier
    question stay while they serve, since taking them away means computing again all that follows them.
    """
    if not (starts := turn_starts(messages)):
        return {}
    turn = messages[starts[-1] :]
    found = archive.search("\n".join(each.content for each in turn if each.role == "user" and each.type == "text"))
    standing = {message: passages for message, passages in standing.items() if message in messages}
    shown = {passage for passages in standing.values() for passage in passages}
    choices = [standing] if shown and shown >= {archive.passages[number] for number in found} else []
    choices += [
        {turn[0]: tuple(archive.passages[number] for number in sorted(found[:count]))}
        for count in range(len(found), 0, -1)
    ]
    return next((quotes for quotes in choices if length(quoted(messages, quotes)) <= limit), {})
