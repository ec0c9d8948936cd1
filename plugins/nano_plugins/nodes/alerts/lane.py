"""A thread that looks at one camera's frames for the rules of one kind."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from nano.backoff import Backoff
from nano.errors import NanoError
from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.feed import Feed
from nano_plugins.nodes.alerts.models import SharedBoxes, Stopped
from nano_plugins.nodes.alerts.recent_frames import RecentFrames, clock_of
from nano_plugins.nodes.alerts.reporter import Reporter
from nano_plugins.nodes.alerts.rule_watch import RuleWatch
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services
from nano_vision.frame import Frame

_POLL_SECONDS = 0.25
_LONGEST_BLINDNESS = 60
"""The seconds for which an incident stays open while its model fails."""
_FEED_ENDINGS = {"lost": "camera lost", "ended": "input ended"}


class Orders(Protocol):
    """What a lane asks of its node."""

    def rules(self) -> list[Rule]: ...

    def why_paused(self, rule: Rule) -> str | None: ...

    def claim_leftover(self, rule: Rule, camera: str) -> Incident | None: ...


class Lane:
    """Takes the rules in turn. Questions and detections have separate lanes, so a slow answer never breaks a track."""

    def __init__(
        self,
        feed: Feed,
        services: Services,
        orders: Orders,
        rules: Callable[[], list[Rule]],
        on_need: Callable[[], None],
    ) -> None:
        """`on_need` is called when the next frame is needed even if it is unchanged."""
        self.watches: dict[str, RuleWatch] = {}
        self.recent = RecentFrames()
        self.failing_since: float | None = None
        self.is_retired = False
        self._feed = feed
        self._services = services
        self._orders = orders
        self._rules = rules
        self._on_need = on_need
        self._stopping = services.node.stopping
        self._leaving: list[Reporter] = []
        """The reporters of rules that have gone, until their last incident is out."""
        self._changed = threading.Condition()
        self._has_news = True
        self._is_working = False
        self._has_rewound = False
        self._offered_until: float | None = None
        self._backoff = Backoff()
        self._thread = threading.Thread(target=self._run, name=f"{services.node.name}-looking", daemon=True)
        self._thread.start()

    @property
    def reporters(self) -> list[Reporter]:
        return [*self._leaving, *(watch.reporter for watch in self.watches.values())]

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return self._has_news or self._is_working or any(reporter.is_busy for reporter in self.reporters)

    def wake(self) -> None:
        with self._changed:
            self._has_news = True
            self._changed.notify_all()

    def offer(self, frame: Frame) -> None:
        with self._changed:
            if self._offered_until is not None and clock_of(frame) < self._offered_until and not frame.live:
                self._has_rewound = True
                self.recent.frames = ()
            self._offered_until = clock_of(frame)
            self.recent.add(frame)
            self.wake()

    def wait_until_seen(self) -> None:
        """Waits until the frames so far have been dealt with, as a file can."""
        with self._changed:
            while (self._has_news or self._is_working) and not self._stopping.is_set():
                self._changed.wait(_POLL_SECONDS)

    def join(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))
        for reporter in self.reporters:
            reporter.wait(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while not self._stopping.is_set() and not self.is_retired:
            with self._changed:
                self._changed.wait_for(lambda: self._has_news, _POLL_SECONDS)
                self._has_news = False
                self._is_working = True
            try:
                while self._look(self._follow_orders()):
                    pass
            except Stopped:
                break
            except Exception as error:
                self._note_failure(error)
            with self._changed:
                self._is_working = False
                self._changed.notify_all()
            self._services.on_progress()
        for watch in self.watches.values():
            watch.suspend()

    def _follow_orders(self) -> list[RuleWatch]:
        """Follows changes to the rules and to the camera, and returns the watches that are in force."""
        rules = {rule.name: rule for rule in self._rules()}
        self._leaving = [reporter for reporter in self._leaving if reporter.is_busy]
        watches = {}
        for name, watch in self.watches.items():
            if rules.get(name) == watch.rule:
                watches[name] = watch
            else:
                watch.interrupt("rule changed")
                self._leaving = [*self._leaving, watch.reporter]
        for name, rule in rules.items():
            if name not in watches:
                watches[name] = RuleWatch(rule, self._feed, self._services, Reporter(self._services, rule.region))
                if leftover := self._orders.claim_leftover(rule, self._feed.name):
                    watches[name].resume(leftover)
        self.watches = watches

        has_rewound, self._has_rewound = self._has_rewound, False
        is_blind = self.failing_since is not None and time.monotonic() - self.failing_since > _LONGEST_BLINDNESS
        in_force = []
        for watch in watches.values():
            reason = self._orders.why_paused(watch.rule) or _FEED_ENDINGS.get(self._feed.state)
            if reason or has_rewound or (is_blind and watch.incident):
                watch.interrupt(reason or ("input ended" if has_rewound else "no answers"))
            if not reason:
                in_force.append(watch)
        return in_force

    def _look(self, watches: list[RuleWatch]) -> bool:
        """Gives each watch one frame, and returns whether any took one."""
        if self._stopping.is_set():
            raise Stopped
        with self._changed:
            self.recent.forget_until(min((watch.seen_until for watch in watches), default=float("inf")))
            frames = self.recent.frames
        chosen = [(watch, frame) for watch in watches if (frame := watch.choose(frames))]
        boxes = SharedBoxes(self._services.finder, [label for watch, _ in chosen for label in watch.rule.detect])
        failure = None
        for watch, frame in chosen:
            try:
                if not watch.take(frame, boxes):
                    self._services.node.report_drop("unchanged")
            except NanoError as error:  # The other rules must have their turn.
                failure = error
        if failure:
            raise failure
        if chosen or not watches:
            self.failing_since = None
            self._backoff.reset()
            self._services.problems.set(self, None)
        if any(watch.needs_look for watch in watches):
            self._on_need()
        return bool(chosen)

    def _note_failure(self, error: Exception) -> None:
        """A camera's failure lasts until a look works. A file's is an error, since that part is never seen again."""
        if self.failing_since is None:
            self.failing_since = time.monotonic()
            if self._feed.is_file or not isinstance(error, NanoError):
                self._services.node.report_problem(error)
        self._services.node.report_drop("failed")
        self._services.problems.set(self, f"{self._feed.name} is not being watched. {error}")
        self._on_need()
        if not self._feed.is_file:
            self._stopping.wait(self._backoff.next_pause())
