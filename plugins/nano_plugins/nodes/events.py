"""Nodes that choose which messages go on."""

import re
import time
from collections import OrderedDict
from typing import Any

from pydantic import BaseModel

from nano import Plugin
from nano.arguments import as_list, check_number
from nano.errors import InputError
from nano_plugins.nodes.sinks import as_event, reply_details

_SOURCES_REMEMBERED = 256


class _Spacing:
    """Keeps each source's messages some seconds apart, by their own clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last: OrderedDict[Any, float] = OrderedDict()

    def allows(self, metadata: dict[str, Any]) -> bool:
        source, now = metadata.get("source"), metadata.get("timestamp", time.time())
        if source in self._last and 0 <= now - self._last[source] < self._seconds - 1e-6:
            return False
        self._last[source] = now
        self._last.move_to_end(source)
        if len(self._last) > _SOURCES_REMEMBERED:
            self._last.popitem(last=False)
        return True


class RateLimit(Plugin):
    """Lets through at most `rate` messages a second from each source, and drops the rest."""

    tunable = ("rate",)

    def __init__(self, rate: float) -> None:
        super().__init__(threaded=False)
        self.tune(rate)

    def tune(self, rate: float) -> None:
        check_number("rate", rate, "number above 0", lambda value: value > 0)
        self.rate, self._spacing = rate, _Spacing(1 / rate)

    def process(self, input: Any, **metadata: Any) -> None:
        if self._spacing.allows(metadata):
            self.output(input, **reply_details(metadata))


def field_at(value: Any, path: str) -> Any:
    """Follows a dotted path. A key may itself have dots, as that of a nested field's probabilities does."""
    members = dict(value) if isinstance(value, dict | BaseModel) else {}
    keys = path.split(".")
    for count in range(1, len(keys) + 1):
        if (key := ".".join(keys[:count])) in members:
            return members[key] if count == len(keys) else field_at(members[key], ".".join(keys[count:]))
    return None


class EventFilter(Plugin):
    """Passes text or an answer that meets every condition, at most once in `debounce` seconds for each source."""

    tunable = ("words", "fields", "at_least", "debounce")

    def __init__(
        self,
        words: str | list[str] | None = None,
        fields: dict[str, Any] | None = None,
        at_least: dict[str, float] | None = None,
        debounce: float = 0.0,
    ) -> None:
        super().__init__()
        self.tune(words, fields, at_least, debounce)

    def tune(
        self,
        words: str | list[str] | None,
        fields: dict[str, Any] | None,
        at_least: dict[str, float] | None,
        debounce: float,
    ) -> None:
        check_number("debounce", debounce, "number of seconds", lambda seconds: seconds >= 0)
        phrases = [r"\s+".join(map(re.escape, word.split())) for word in as_list(words)]
        if not all(phrases) or not (phrases or fields or at_least):
            raise InputError("EventFilter needs some words, fields or at_least.")
        self._words = re.compile(rf"(?<!\w)({'|'.join(phrases)})(?!\w)" if phrases else "", re.IGNORECASE)
        self._fields, self._at_least, self._spacing = fields or {}, at_least or {}, _Spacing(debounce)
        self.words, self.fields, self.at_least, self.debounce = words, fields, at_least, debounce

    def _matches(self, answer: dict[str, Any]) -> bool:
        amounts = [(field_at(answer, path), least) for path, least in self._at_least.items()]
        return (
            self._words.search(answer.get("text", "")) is not None
            and all(field_at(answer, path) in (as_list(wanted) or [None]) for path, wanted in self._fields.items())
            and all(isinstance(amount, int | float) and amount >= least for amount, least in amounts)
        )

    def process(self, input: str | dict[str, Any], **metadata: Any) -> None:
        if self._matches(as_event(input, metadata)) and self._spacing.allows(metadata):
            self.output(input, **reply_details(metadata))
