"""A thread that looks at one camera's frames for the rules of one kind."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.failures import Failures
from nano_plugins.nodes.alerts.feed import Feed
from nano_plugins.nodes.alerts.models import SharedBoxes, Stopped
from nano_plugins.nodes.alerts.recent_frames import RecentFrames, clock_of
from nano_plugins.nodes.alerts.reporter import Reporter
from nano_plugins.nodes.alerts.rule_watch import RuleWatch
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services
from nano_vision.frame import Frame

_POLL_SECONDS = 0.25
_PAUSE_AFTER_FAULT = 10
_FEED_ENDINGS = {"lost": "camera lost", "ended": "input ended"}


class Orders(Protocol):
    """What a lane asks of its node."""

    def rules(self) -> list[Rule]: ...

    def why_paused(self, rule: Rule) -> str | None: ...

    def claim_leftover(self, rule: Rule, camera: str) -> Incident | None: ...

    def reporter_for(self, rule: Rule, camera: str) -> Reporter: ...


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
        self.failures = Failures(feed, services)
        self.is_retired = False
        self._feed = feed
        self._services = services
        self._orders = orders
        self._rules = rules
        self._on_need = on_need
        self._stopping = services.node.stopping
        self._changed = threading.Condition()
        self._has_news = True
        self._is_working = False
        self._has_rewound = False
        self._offered_until: float | None = None
        self._thread = threading.Thread(target=self._run, name=f"{services.node.name}-looking", daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return self._has_news or self._is_working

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
            except Exception as error:  # Without this thread, the camera would go unwatched for good.
                self._services.node.report_problem(error)
                self._stopping.wait(0 if self._feed.is_file else _PAUSE_AFTER_FAULT)
            with self._changed:
                self._is_working = False
                self._changed.notify_all()
            self._services.on_progress()
        for watch in self.watches.values():
            watch.suspend()

    def _follow_orders(self) -> list[RuleWatch]:
        """Follows changes to the rules and to the camera, and returns the watches that are in force."""
        rules = {rule.name: rule for rule in self._rules()}
        watches = {}
        for name, watch in self.watches.items():
            if rules.get(name) == watch.rule:
                watches[name] = watch
            else:
                watch.interrupt("rule changed")
                self.failures.clear(watch)
        for name, rule in rules.items():
            if name not in watches:
                reporter = self._orders.reporter_for(rule, self._feed.name)
                watches[name] = RuleWatch(rule, self._feed, self._services, reporter)
                if leftover := self._orders.claim_leftover(rule, self._feed.name):
                    watches[name].resume(leftover)
        self.watches = watches

        with self._changed:
            has_rewound = self._has_rewound
            self._has_rewound = False
        in_force = []
        for watch in watches.values():
            if reason := self._orders.why_paused(watch.rule) or _FEED_ENDINGS.get(self._feed.state):
                watch.interrupt(reason)
                self.failures.clear(watch)
                continue
            if has_rewound:
                watch.interrupt("input ended")
            elif watch.incident and self.failures.has_lasted_too_long(watch):
                watch.interrupt("no answers")
            in_force.append(watch)
        return in_force

    def _look(self, watches: list[RuleWatch]) -> bool:
        """Gives each watch one frame, and returns whether any took one."""
        if self._stopping.is_set():
            raise Stopped
        ready = list(filter(self.failures.may_try, watches))
        with self._changed:
            if self._has_rewound:  # The watches must start afresh before they see these frames.
                return True
            self.recent.forget_until(min((watch.seen_until for watch in ready), default=float("inf")))
            frames = self.recent.frames
        chosen = [(watch, frame) for watch in ready if (frame := watch.choose(frames))]
        boxes = SharedBoxes(self._services.finder, [label for watch, _ in chosen for label in watch.rule.detect])
        for watch, frame in chosen:
            self._give(watch, frame, boxes)
        if any(watch.needs_look for watch in watches):
            self._on_need()
        return bool(chosen)

    def _give(self, watch: RuleWatch, frame: Frame, boxes: SharedBoxes) -> None:
        asked_at = time.monotonic()
        try:
            if not watch.take(frame, boxes):
                self._services.node.report_drop("unchanged")
        except Exception as error:  # The other rules must have their turn.
            self.failures.add(watch, error, asked_at)
        else:
            self.failures.clear(watch)
