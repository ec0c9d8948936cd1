"""The rules of one lane whose looks fail, as they do while a model is away."""

import time
from dataclasses import dataclass, field

from nano.backoff import Backoff
from nano.errors import NanoError
from nano_plugins.nodes.alerts.feed import Feed
from nano_plugins.nodes.alerts.rule_watch import RuleWatch
from nano_plugins.nodes.alerts.services import Services

_LONGEST_BLINDNESS = 60
"""The seconds for which an incident stays open while its model fails."""


@dataclass
class _Failure:
    since: float
    cause: str = ""
    retry_at: float = 0
    backoff: Backoff = field(default_factory=Backoff)


class Failures:
    """Paces and reports each rule's failures apart, so that one that cannot work leaves the others alone."""

    def __init__(self, feed: Feed, services: Services) -> None:
        self._feed = feed
        self._services = services
        self._failures: dict[RuleWatch, _Failure] = {}

    def __contains__(self, watch: RuleWatch) -> bool:
        return watch in self._failures

    def may_try(self, watch: RuleWatch) -> bool:
        """Returns whether a rule's pause is over. A file has none at first, since it would lose frames in it."""
        if watch not in self or (self._feed.is_file and not self.has_lasted_too_long(watch)):
            return True
        return time.monotonic() >= self._failures[watch].retry_at

    def has_lasted_too_long(self, watch: RuleWatch) -> bool:
        return watch in self and time.monotonic() - self._failures[watch].since > _LONGEST_BLINDNESS

    def add(self, watch: RuleWatch, error: Exception, asked_at: float) -> None:
        """Notes a failed look. For a file that counts as an error, since that part of it is never seen again."""
        node = self._services.node
        if watch not in self and (self._feed.is_file or not isinstance(error, NanoError)):
            node.report_problem(error)
        failure = self._failures.setdefault(watch, _Failure(asked_at))
        failure.cause = str(error)
        failure.retry_at = time.monotonic() + failure.backoff.next_pause()
        self._report()
        node.report_drop("failed")

    def clear(self, watch: RuleWatch) -> None:
        if self._failures.pop(watch, None):
            self._report()

    def _report(self) -> None:
        rules = ", ".join(watch.rule.name for watch in self._failures)
        causes = " ".join(dict.fromkeys(failure.cause for failure in self._failures.values()))
        problem = f"{self._feed.name} is not being watched for {rules}. {causes}"
        self._services.problems.set(self, problem if rules else None)
