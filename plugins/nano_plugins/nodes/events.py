"""Nodes that choose which messages go on."""

import json
import re
import time
from collections import OrderedDict
from difflib import get_close_matches
from typing import Any

from nano import Plugin
from nano.arguments import as_list, check_number
from nano.errors import InputError
from nano_plugins.nodes.event_fields import MISSING, fields_of, look_up, may_have, paths_of
from nano_plugins.nodes.event_values import Values, values_of
from nano_plugins.nodes.sinks import as_event, forwarded_metadata
from nano_vision.url_names import is_called

_SOURCES_REMEMBERED = 256
_CLOCK_TOLERANCE = 1e-6
_INPUTS_BEFORE_WARNING = 5
"""How many inputs may lack a field before the filter says so. One that was cut off has no `data`, for instance."""
_MOST_FIELDS_LISTED = 12


class _Spacing:
    """Keeps each source's messages some seconds apart, by their own timestamps."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last_passed: OrderedDict[Any, float] = OrderedDict()

    def allows(self, metadata: dict[str, Any]) -> bool:
        source = metadata.get("source")
        now = metadata.get("timestamp", time.time())
        if source in self._last_passed and 0 <= now - self._last_passed[source] < self._seconds - _CLOCK_TOLERANCE:
            return False
        self._last_passed[source] = now
        self._last_passed.move_to_end(source)
        if len(self._last_passed) > _SOURCES_REMEMBERED:
            self._last_passed.popitem(last=False)
        return True


class RateLimit(Plugin, produces="input"):
    """Lets through at most `rate` messages a second from each source, and drops the rest."""

    tunable = ("rate",)

    def __init__(self, rate: float) -> None:
        super().__init__(threaded=False)
        self.tune(rate)

    def tune(self, rate: float) -> None:
        check_number("rate", rate, "number above 0", lambda value: value > 0)
        self.rate = rate
        self._spacing = _Spacing(1 / rate)

    def largest_frame_side(self) -> int:
        return 0

    def process(self, input: Any, **metadata: Any) -> None:
        if self._spacing.allows(metadata):
            self.output(input, **forwarded_metadata(metadata))
        else:
            self.report_drop("over the rate")


def field_at(value: Any, path: str) -> Any:
    """Returns the field at a dotted path, or None."""
    found = look_up(value, path)
    return None if found is MISSING else found


def _advice(path: str, known: list[str]) -> str:
    close = get_close_matches(path, known, n=1, cutoff=0.75)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"The fields are: {', '.join(known[:_MOST_FIELDS_LISTED])}."


def _listed(values: list[Any]) -> str:
    shown = [json.dumps(value, ensure_ascii=False, default=str)[:80] for value in values[:_MOST_FIELDS_LISTED]]
    return " or ".join(shown) + (" and others" if len(values) > len(shown) else "")


def _has_value(event: dict[str, Any], path: str, wanted: list[Any]) -> bool:
    value = field_at(event, path)
    if path == "source" and isinstance(value, str):
        return any(isinstance(name, str) and is_called(value, name) for name in wanted)
    return value in wanted


class EventFilter(Plugin, accepts=str | dict, produces="input", delivery="queued"):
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
        self._has_complained = False
        self._last_keys: list[str] = []
        self.tune(words, fields, at_least, debounce)

    def largest_frame_side(self) -> int:
        return 0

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
        self._words = re.compile(rf"(?<!\w)({'|'.join(phrases)})(?!\w)", re.IGNORECASE) if phrases else None
        self._wanted_values = {path: as_list(wanted) or [None] for path, wanted in (fields or {}).items()}
        self._minimums = at_least or {}
        self._spacing = _Spacing(debounce)
        self._misses = dict.fromkeys(self._needed_paths(), 0)
        """For each needed field that no input has had yet, how many inputs there have been."""
        self.words = words
        self.fields = fields
        self.at_least = at_least
        self.debounce = debounce

    def _needed_paths(self) -> list[str]:
        """Returns the fields without which nothing can match. A field that may be null need not be there."""
        paths = [path for path, wanted in self._wanted_values.items() if None not in wanted]
        return [*(["text"] if self._words else []), *paths, *self._minimums]

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        offers = [fields_of(sender, output) for sender, output in senders]
        for path in self._needed_paths():
            if offers and not any(may_have(fields, path) for fields in offers):
                names = " or ".join(dict.fromkeys(sender.name for sender, _ in senders))
                known = list(dict.fromkeys(known for fields in offers for known in paths_of(fields)))
                advice = _advice(path, known)
                if path.partition(".")[0] in ("data", "probabilities") and not advice.startswith("Did"):
                    advice += " Only choices or a schema give data, and only a local model gives probabilities."
                raise InputError(f"{self.name} can never match: {names} puts out no field {path!r}. {advice}")
        reasons = [self._mismatch(sender.name, values_of(sender, output)) for sender, output in senders]
        if reasons and all(reasons):
            raise InputError(f"{self.name} can never match: {reasons[0]}. Change one of the two.")

    def _mismatch(self, sender: str, possible: Values) -> str | None:
        """Returns why none of the values that a sender can put out would pass, or None if one may."""
        for path, wanted in self._wanted_values.items():
            if path in possible and None not in wanted and not any(value in wanted for value in possible[path]):
                return f"it wants {path} to be {_listed(wanted)}, and {sender} gives only {_listed(possible[path])}"
        if self._words and "text" in possible and not any(map(self._words.search, possible["text"])):
            words = _listed(as_list(self.words))
            return f"it wants the words {words}, and {sender} gives only {_listed(possible['text'])}"
        return None

    def process(self, input: str | dict[str, Any], **metadata: Any) -> None:
        event = as_event(input, metadata)
        missing = self._note_missing_fields(event)
        if missing:
            self.report_drop(f"no field {missing[0]}")
        elif not self._matches(event):
            self.report_drop("no match")
        elif not self._spacing.allows(metadata):
            self.report_drop("debounced")
        else:
            self.output(input, **forwarded_metadata(metadata))

    def close(self) -> None:
        self._complain_of_fields(after=1)

    def _matches(self, event: dict[str, Any]) -> bool:
        if self._words and not self._words.search(event.get("text", "")):
            return False
        if not all(_has_value(event, path, wanted) for path, wanted in self._wanted_values.items()):
            return False
        amounts = [(field_at(event, path), least) for path, least in self._minimums.items()]
        return all(isinstance(amount, int | float) and amount >= least for amount, least in amounts)

    def _note_missing_fields(self, event: dict[str, Any]) -> list[str]:
        """Returns the needed fields that the event lacks, and keeps count of those that have never been seen."""
        misses = self._misses
        missing = [path for path in self._needed_paths() if look_up(event, path) is MISSING]
        for path in list(misses):
            if path in missing:
                misses[path] += 1
            else:
                del misses[path]
        self._last_keys = list(map(str, event))
        self._complain_of_fields(after=_INPUTS_BEFORE_WARNING)
        return missing

    def _complain_of_fields(self, after: int) -> None:
        never_seen = [path for path, count in list(self._misses.items()) if count >= after]
        if never_seen and not self._has_complained:
            keys = ", ".join(self._last_keys[:_MOST_FIELDS_LISTED])
            problem = f"No input has had the field {never_seen[0]!r}, so none has matched. The last had: {keys}."
            self.report_problem(problem, lasting=True)
        elif self._has_complained and not never_seen:
            self.clear_problem()
        self._has_complained = bool(never_seen)
