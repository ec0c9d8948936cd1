"""What a question is answered from: the incident stores, and the rules and cameras that are or were at work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nano_plugins.history.words import terms
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore, Query
from nano_plugins.nodes.alerts.status import RuleStatus

_PAGE = 100
_YEAR_SECONDS = 365 * 86400


@dataclass(frozen=True)
class Target:
    """One thing that a rule watches for. A rule that detects several labels has a target for each."""

    rule: str
    question: str | None
    label: str | None
    has_line: bool

    @cached_property
    def terms(self) -> frozenset[str]:
        return terms(f"{self.question or ''} {self.label or ''}")


def targets_of(rule: str, settings: dict[str, Any]) -> list[Target]:
    """Returns the targets of a rule, from its settings as `Rule.as_json` gives them."""
    labels = settings.get("detect") or [None]
    return [Target(rule, settings.get("question"), label, "line" in settings) for label in labels]


def target_of(incident: Incident) -> Target:
    """Returns what an incident was about, by its rule as that was then."""
    targets = targets_of(incident.rule, incident.settings)
    return next((target for target in targets if target.label == incident.label), targets[0])


def is_from_file(incident: Incident) -> bool:
    """Returns whether an incident's frames were timed from the start of a video, and not by the calendar."""
    return incident.date - incident.start > _YEAR_SECONDS


class Records:
    """Some stores, with the present state of the rules that write to them. It is made anew for each question."""

    def __init__(self, stores: Sequence[IncidentStore], statuses: Sequence[RuleStatus] | None = None) -> None:
        self.stores = stores
        self.statuses = statuses or ()
        self.has_alerts = statuses is not None
        """Whether there is an Alerts node, even one that has no rules yet."""

    @cached_property
    def targets(self) -> list[Target]:
        """The targets of the running rules, and of each stored rule as it last was."""
        running = [(status.rule.name, status.rule.as_json()) for status in self.statuses]
        newest = [store.page(Query(rule=rule), limit=1) for store in self.stores for rule in store.rules()]
        stored = [(incident.rule, incident.settings) for page in newest for incident in page]
        return list(dict.fromkeys(target for rule in running + stored for target in targets_of(*rule)))

    def targets_during(self, since: float | None, until: float) -> list[Target]:
        """Returns `targets`, and those that the rules had for their first and their last incident of a span."""
        rules = list(dict.fromkeys(target.rule for target in self.targets))
        query = Query(since=since, until=until)
        ends = [next(each, None) for backwards in (True, False) for each in self.read(query, rules, backwards)]
        earlier = [target for each in ends if each for target in targets_of(each.rule, each.settings)]
        return list(dict.fromkeys(self.targets + earlier))

    @cached_property
    def cameras(self) -> dict[str, str]:
        """The name to show for each camera, by its name in incidents. A running one has the name of its node."""
        stored = {source: source for store in self.stores for source in store.sources()}
        return stored | {camera.source: camera.node for status in self.statuses for camera in status.cameras}

    def applies(self, rule: str, source: str) -> bool:
        """Returns whether a rule watches a camera, or has ever recorded anything from it."""
        running = [camera.source for status in self.statuses if status.rule.name == rule for camera in status.cameras]
        return source in running or any(store.page(Query(rule=rule, source=source), limit=1) for store in self.stores)

    def oldest(self, rule: str | None = None) -> float | None:
        """Returns the date of the oldest incident, or of a rule's oldest."""
        firsts = [next(store.each(Query(rule=rule)), None) for store in self.stores]
        return min((incident.date for incident in firsts if incident), default=None)

    def has_files(self, sources: Sequence[str]) -> bool:
        """Returns whether any of some cameras is a video file."""
        pages = (store.page(Query(source=source), limit=1) for store in self.stores for source in sources)
        return any(is_from_file(incident) for page in pages for incident in page)

    def is_ongoing(self, incident: Incident) -> bool:
        """Returns whether a running rule holds an incident open. One that a crash left open is not ongoing."""
        cameras = (camera for status in self.statuses for camera in status.cameras)
        return any(camera.is_watched and camera.incident and camera.incident.id == incident.id for camera in cameras)

    def read(self, query: Query, rules: Sequence[str], newest_first: bool) -> list[Iterator[Incident]]:
        """Returns a lazy sequence of incidents for each store and each rule."""
        read = _newest_first if newest_first else IncidentStore.each
        return [read(store, replace(query, rule=rule)) for store in self.stores for rule in rules]


def _newest_first(store: IncidentStore, query: Query) -> Iterator[Incident]:
    page = store.page(query, limit=_PAGE)
    while page:
        yield from page
        page = store.page(query, before=page[-1].id, limit=_PAGE)
