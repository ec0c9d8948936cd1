"""Holds the passages that have left a chat's context, and chooses those to quote for a question."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nano.chat.message import ChatMessage
from nano.chat.recall.embeddings import EmbeddingIndex
from nano.chat.recall.indexes import GROUP, Bm25Index, HypervectorIndex, Index
from nano.chat.recall.passages import Passage, cut
from nano.chat.wrapping import Length, Messages, turn_starts
from nano.errors import choose

INDEXES: dict[str, Callable[[], Index]] = {
    "bm25": Bm25Index,
    "hypervector": HypervectorIndex,
    "embedding": EmbeddingIndex,
}
DEFAULT_INDEX = "bm25"
MAX_PASSAGES = 10_000
MAX_RECALLED = 4
MAX_RECALLED_TOKENS = 512
_SHARE_OF_BEST = 0.8
"""A passage below this share of the best score is left out: it would take prefill time, and mislead a small model."""
_MAX_QUESTION_CHARACTERS = 4000
_HEADING = "From earlier in this chat:"

Quotes = Mapping[ChatMessage, tuple[Passage, ...]]
"""The quoted passages, keyed by the message that they precede."""


@dataclass(frozen=True)
class Archive:
    """The passages that have left a chat's context, oldest first, and an index over them."""

    index: Index | None
    """None if recall is off. The passages of a saved chat are then only kept, to be saved again."""
    passages: tuple[Passage, ...] = ()

    @classmethod
    def empty(cls, recall: Any) -> "Archive":
        if recall is None or recall is False:
            return cls(None)
        if hasattr(recall, "embed_pieces"):  # a TextEncoderModel, whose module is imported only by those who use it
            return cls(EmbeddingIndex(recall))
        method = DEFAULT_INDEX if recall is True else choose("recall method", recall, INDEXES)
        return cls(INDEXES[method]())

    def holding(self, passages: Iterable[Passage]) -> "Archive":
        """Returns an archive of the newest of these passages, up to MAX_PASSAGES.

        The oldest are dropped a group at a time, so that the index's other groups stay as they are.
        """
        kept: deque[Passage] = deque()
        for passage in passages:
            if len(kept) == MAX_PASSAGES:
                for _ in range(GROUP):
                    kept.popleft()
            kept.append(passage)
        newest = tuple(kept)
        return Archive(self.index and self.index.holding(newest), newest)

    def plus(self, messages: Messages) -> "Archive":
        """Returns the archive with these messages added, if recall is on."""
        return self.holding([*self.passages, *cut(messages)]) if self.index and messages else self

    def search(self, question: str) -> list[int]:
        """Returns the numbers of the relevant passages, best first. The newer wins a tie: it may be a correction."""
        if not self.index or not self.passages:
            return []
        scores = self.index.search(question[-_MAX_QUESTION_CHARACTERS:])
        good = np.flatnonzero((scores > 0) & (scores >= _SHARE_OF_BEST * scores.max()))
        found: dict[Passage, int] = {}
        for number in good[np.argsort(scores[good], kind="stable")[::-1]].tolist():
            found.setdefault(self.passages[number], number)
            if len(found) == MAX_RECALLED:
                break
        return list(found.values())


@dataclass(frozen=True)
class Window:
    """The messages, archive and quotations that a chat has once its next prompt is accepted."""

    messages: Messages
    archive: Archive
    quotes: Quotes = field(default_factory=dict)

    @property
    def shown(self) -> Messages:
        return quoted(self.messages, self.quotes)


def quoted(messages: Sequence[ChatMessage], quotes: Quotes) -> Messages:
    """Returns the messages with their quotations. A quotation is a user's text, so it is never read as markup."""
    shown = []
    for message in messages:
        if passages := quotes.get(message):
            shown.append(ChatMessage("user", "\n\n".join([_HEADING, *map(str, passages)]) + "\n"))
        shown.append(message)
    return shown


def choose_quotes(archive: Archive, messages: Messages, standing: Quotes, length: Length, limit: int) -> Quotes:
    """Chooses the passages to quote for the newest question, so that the whole prompt is within `limit` tokens.

    They go just before the question, so that all earlier turns hit the prefix cache. `standing` has the quotations
    before an earlier question. They stay while they hold all that is needed, since removing them means prefilling
    again all that follows them.
    """
    starts = turn_starts(messages)
    if not starts:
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
