"""The queue of what waits to be said, with its rules for what goes first and what is given up. It has no threads."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

CAPACITY = 16
TOO_OLD = "too old to say"
REPLACED = "replaced by a newer one"


@dataclass(eq=False)
class Utterance:
    """One text or reply."""

    text: str = ""
    """As much of it as has come."""
    is_complete: bool = True
    is_event: bool = False
    """Whether it announces an event. Those go first, and an interrupt leaves them waiting."""
    expires: float = math.inf
    topic: Hashable = None
    """A later utterance on the same topic takes its place."""
    envelope: dict[str, Any] = field(default_factory=dict)
    on_cut: Callable[[str], None] | None = None
    """Gets the part that was heard, if the rest never will be."""


class Utterances:
    """Holds plain text until it is said, and what can expire only while it is recent."""

    def __init__(self, on_drop: Callable[[Utterance, str], None]) -> None:
        self.waiting: list[Utterance] = []
        self._on_drop = on_drop

    @property
    def has_room_for_text(self) -> bool:
        return sum(each.expires == math.inf for each in self.waiting) < CAPACITY

    def add(self, utterance: Utterance) -> None:
        for older in list(self.waiting):
            if utterance.topic is not None and older.topic == utterance.topic:
                self.drop(older, REPLACED)
        self.waiting.append(utterance)
        expiring = [each for each in self.waiting if each.expires < math.inf]
        if len(expiring) > CAPACITY:
            self.drop(min(expiring, key=lambda each: each.is_event), TOO_OLD)

    def take(self, now: float) -> Utterance | None:
        for expired in [each for each in self.waiting if each.expires < now]:
            self.drop(expired, TOO_OLD)
        if not self.waiting:
            return None
        first = min(self.waiting, key=lambda each: not each.is_event)
        self.waiting.remove(first)
        return first

    def drop(self, utterance: Utterance, reason: str) -> None:
        self.waiting.remove(utterance)
        self._on_drop(utterance, reason)
