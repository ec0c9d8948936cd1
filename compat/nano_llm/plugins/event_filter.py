"""Turns replies that mention something into events."""

import re
import time
from typing import Any

from nano_llm.chat.stream import remove_special_tokens
from nano_llm.plugin import Plugin

_EVENTS_KEPT = 1000


class EventFilter(Plugin, delivery="queued"):
    """Begins an event when text matches `filters`, in which a comma is OR and a plus is AND.

    An event lasts for as long as the same filters match.
    """

    filters: str | list[str] | None
    tags: str | None

    def __init__(self, filters: str | list[str] | None = None, tags: str | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "outputs": ["events", "alerts"]})
        self.add_parameters(filters=filters, tags=tags)
        self.history: list[dict[str, Any]] = []

    def _matches(self, text: str) -> list[str]:
        """Returns the filters that match. Each must begin a word: "no" is not in "know", but "smok" is in "smoking"."""
        wanted = (self.filters if isinstance(self.filters, str) else ",".join(self.filters or ())).lower()
        text = remove_special_tokens(text).lower()
        found = []
        for alternative in wanted.split(","):
            parts = list(filter(None, map(str.strip, alternative.split("+"))))
            if all(re.search(rf"(?<![a-z0-9]){re.escape(part)}", text) for part in parts):
                found += parts
        return found

    def process(self, input: str, prompt: str | None = None, **metadata: Any) -> dict[str, Any] | None:
        matches = self._matches(input)
        now = time.time()
        if self.history and "end" not in self.history[-1]:
            current = self.history[-1]
            if current["filters"] == matches:
                current["last"] = now
                return None
            current["end"] = now
        if not matches:
            return None
        number = self.history[-1]["id"] + 1 if self.history else 0
        event = {"id": number, "text": input.strip(), "filters": matches, "begin": now, "last": now}
        event |= {"tags": self.tags or ", ".join(matches), "prompt": prompt}
        self.history = [*self.history[1 - _EVENTS_KEPT :], event]
        self.send_alert(f"Event: {event['tags']}")
        self.output(event["tags"], "alerts", final=True)
        return event
