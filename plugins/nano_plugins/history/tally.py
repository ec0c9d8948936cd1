"""Runs a question's query, and adds up what it finds. Every number in a reply comes from here."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from nano_plugins.history.matching import Scope
from nano_plugins.history.questions import Question
from nano_plugins.history.records import Records, target_of
from nano_plugins.history.spans import Span
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import Query

MOST_LISTED = 10


class Group(NamedTuple):
    """The incidents that a reply counts together."""

    kind: str
    rule: str
    source: str
    direction: str | None


@dataclass
class Tally:
    """The sums over a question's incidents, and the few of them that are listed."""

    counts: Counter[Group] = field(default_factory=Counter)
    seconds: dict[Group, float] = field(default_factory=dict)
    """How long each group lasted within the span. It is complete only if the question asks how long."""
    listed: list[Incident] = field(default_factory=list)
    wrong: int = 0
    """How many were left out because they are marked wrong."""
    earlier: int = 0
    """How many began before the span and lasted into it. A count leaves them out."""
    other_settings: int = 0
    """How many were left out because their rule then watched for something else."""
    still_open: int = 0

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def duration(incident: Incident, records: Records, now: float) -> float:
    """Returns how long an incident lasted, or has so far."""
    if incident.duration is not None:
        return incident.duration
    return max(now - incident.date if records.is_ongoing(incident) else 0, incident.last_seen - incident.start)


def add_up(question: Question, scope: Scope, span: Span, records: Records, now: float) -> Tally:
    """Reads the incidents of a span. For the first or the last, it stops as soon as it has them."""
    tally = Tally()
    is_ordinal = question.intent in ("first", "last")
    most = min(question.how_many, MOST_LISTED) if is_ordinal else MOST_LISTED
    start = span.start or 0
    rules = list(dict.fromkeys(target.rule for target in scope.targets))
    asked = {(target.rule, target.question, target.has_line) for target in scope.targets}

    def rank(incident: Incident) -> float:
        if question.intent == "duration":
            return -duration(incident, records, now)
        return incident.date if question.intent == "first" else -incident.date

    def add(incident: Incident, number: int) -> bool:
        """Adds an incident that stands for `number` like it, and returns whether it is counted."""
        end = incident.date + duration(incident, records, now)
        if incident.date < start and (end <= start or is_ordinal):
            return False
        if not scope.includes(incident):
            target = target_of(incident)
            has_changed = (target.rule, target.question, target.has_line) not in asked
            if has_changed and scope.is_on_camera(incident) and not scope.searches_descriptions:
                tally.other_settings += number
            return False
        if incident.mark == "wrong":
            tally.wrong += number
            return False
        tally.earlier += incident.date < start
        if incident.date < start and question.intent == "count":
            return False
        group = Group(incident.kind, incident.rule, incident.source, incident.direction)
        tally.counts[group] += number
        # A file is read faster than it plays, so its incidents may seem to last into the future.
        within = (min(end, span.end) if span.end < now else end) - max(incident.date, start)
        tally.seconds[group] = tally.seconds.get(group, 0) + within
        tally.still_open += incident.end is None
        tally.listed.append(incident)
        if len(tally.listed) > 100 * most:
            tally.listed = sorted(tally.listed, key=rank)[:most]
        return True

    query = Query(since=span.start, until=span.end, overlapping=True)
    if is_ordinal or question.intent == "duration" or scope.searches_descriptions:
        for incidents in records.read(query, rules, newest_first=question.intent == "last"):
            found = 0
            for incident in incidents:
                found += add(incident, 1)
                if is_ordinal and found == most:
                    break
    else:
        for store, rule in product(records.stores, rules):
            for incident, number in store.summary(replace(query, rule=rule), most):
                add(incident, number)
    tally.listed = sorted(tally.listed, key=rank)[:most]
    return tally
