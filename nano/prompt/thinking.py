"""Separates a model's reasoning from its answer. A reply has at most one thinking block, and it comes first."""

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True)
class ThinkingTags:
    """The text that opens and closes a thinking block in one family of models."""

    opening: str
    closing: str
    separator: str
    """The whitespace that the model writes between the block and its answer."""


THINK = ThinkingTags("<think>", "</think>", "\n\n")
CHANNEL = ThinkingTags("<|channel>thought", "<channel|>", "")


def find_tags(template_source: str) -> ThinkingTags | None:
    """Returns the tags that a chat template mentions, if it is a thinking model's."""
    known = (THINK, CHANNEL)
    return next((tags for tags in known if tags.opening in template_source or tags.closing in template_source), None)


@dataclass(frozen=True)
class ThinkingBlock:
    """Describes the thinking block that may follow a chat's prompt."""

    tags: ThinkingTags = THINK
    is_open: bool = False
    """Whether the prompt ends inside the block. If it does not, the reply may open the block itself."""
    expected: bool = False
    """Whether the template has the model think. A block that comes unexpectedly is still kept out of the text."""


class _State(Enum):
    """Where a reply is: maybe before a block, inside it, in the whitespace after it, or in the answer."""

    UNDECIDED = auto()
    THINKING = auto()
    CLOSED = auto()
    ANSWERING = auto()


class ThinkingSplitter:
    """Takes a reply's text in pieces, collects the reasoning, and passes the answer on.

    It holds back whatever might be part of a tag, and drops the whitespace around the tags.
    """

    def __init__(self, block: ThinkingBlock | None, typed: bool = False) -> None:
        """Without a `block`, all text is the answer. A `typed` answer starts with the piece after the closing tag."""
        self._tags = block.tags if block else THINK
        self._typed = typed
        self._held = ""
        if block is None:
            self._state = _State.ANSWERING
        elif block.is_open:
            self._state = _State.THINKING
        else:
            self._state = _State.UNDECIDED
        self.reasoning = ""
        self.skipped = 0
        """The number of characters that came before the answer in the piece that began it."""

    @property
    def is_thinking(self) -> bool:
        """Whether the block is open."""
        return self._state is _State.THINKING

    @property
    def awaits_answer(self) -> bool:
        """Whether all the text so far belongs to a thinking block or to the whitespace after it."""
        return self._state in (_State.THINKING, _State.CLOSED)

    def feed(self, piece: str) -> str:
        """Returns the part of the answer that this piece releases."""
        text = self._held + piece
        self._held = ""
        if self._state is _State.UNDECIDED:
            text = self._look_for_opening(text)
        if self._state is _State.THINKING:
            text = self._look_for_closing(text)
        if self._state is _State.CLOSED:
            text = text.lstrip()
            if text:
                self._state = _State.ANSWERING
                self.skipped = len(piece) - len(text)
        return text

    def flush(self) -> str:
        """Ends the reply, and returns the part of the answer that was held back."""
        held = self._held
        self._held = ""
        if self._state is _State.THINKING:
            self._add_reasoning(held.rstrip())
            return ""
        if self._state is _State.UNDECIDED:
            self._state = _State.ANSWERING
        return held

    def _look_for_opening(self, text: str) -> str:
        start = text.lstrip()
        if start.startswith(self._tags.opening):
            self._state = _State.THINKING
            return start.removeprefix(self._tags.opening)
        if self._tags.opening.startswith(start):
            self._held = text
            return ""
        self._state = _State.ANSWERING
        return text

    def _look_for_closing(self, text: str) -> str:
        closing = self._tags.closing
        reasoning, found, rest = text.partition(closing)
        if found:
            self._add_reasoning(reasoning.rstrip())
            self._state = _State.ANSWERING if self._typed else _State.CLOSED
            return "" if self._typed else rest
        partial_tag = max(length for length in range(len(closing)) if text.endswith(closing[:length]))
        settled = text[: len(text) - partial_tag].rstrip()
        self._add_reasoning(settled)
        self._held = text[len(settled) :]
        return ""

    def _add_reasoning(self, text: str) -> None:
        self.reasoning += text if self.reasoning else text.lstrip()
