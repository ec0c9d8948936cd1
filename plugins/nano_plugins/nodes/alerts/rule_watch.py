"""Watches one camera for one rule: chooses the frames to look at, and turns what it finds into incidents."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nano_plugins.incidents.record import Incident, new_id
from nano_plugins.nodes.alerts.feed import Feed
from nano_plugins.nodes.alerts.incident_clip import IncidentClip
from nano_plugins.nodes.alerts.judges import DetectionJudge, Look, QuestionJudge
from nano_plugins.nodes.alerts.models import SharedBoxes
from nano_plugins.nodes.alerts.open_incident import OpenIncident, clip_path
from nano_plugins.nodes.alerts.presence import Presence
from nano_plugins.nodes.alerts.recent_frames import clock_of, missed_moment
from nano_plugins.nodes.alerts.reporter import Reporter
from nano_plugins.nodes.alerts.rules import QUESTION_THRESHOLD, Rule
from nano_plugins.nodes.alerts.services import Services
from nano_vision.boxes import with_margin
from nano_vision.frame import Frame
from nano_vision.gate import Gate
from nano_vision.zones import crop

logger = logging.getLogger(__name__)

_EARLY = 0.8
"""A frame may come at this share of the interval, since a camera's frames never come exactly on time."""
_LASTING_INTERVAL = 1.0
_CONFIRM_AGAIN_SECONDS = 5
_UPDATE_SECONDS = 10
_CLOCK_STEP_SECONDS = 2
_BEST_MOMENT = 2.0


def _merit(look: Look, origin: float) -> float:
    """Ranks looks for the snapshot. Of equally sure ones, that 2 s in wins, when the subject has come into view."""
    return look.score - 0.01 * min(abs(clock_of(look.frame) - origin - _BEST_MOMENT), _BEST_MOMENT)


class RuleWatch:
    """The state of one rule on one camera. One thread changes it, and any may read `incident` and `latest`."""

    def __init__(self, rule: Rule, feed: Feed, services: Services, reporter: Reporter) -> None:
        self.rule = rule
        self.reporter = reporter
        self.incident: OpenIncident | None = None
        self._feed = feed
        self._services = services
        self._forget()

    def _forget(self) -> None:
        rule = self.rule
        self.latest: Look | None = None
        self.seen_until = -math.inf
        """The time of the last frame that was looked at or found unchanged."""
        self._judge = (DetectionJudge if rule.detect else QuestionJudge)(rule, self._services.viewer)
        self._presence = Presence(rule.start_after, rule.end_after)
        self._gate = Gate(max_age=self._services.max_age, region=rule.region)
        self._owes_second_look = True
        """Whether the last answer stands alone. A still scene is looked at until two in a row agree."""
        self._has_changed_since_confirming = False
        self._was_detour = False
        self._is_resuming = False
        self._rejected_at = self._updated_at = -math.inf

    @property
    def needs_look(self) -> bool:
        """Whether the next frame must be looked at even if nothing in it has changed."""
        if self._presence.holds and not self.incident and self._has_changed_since_confirming:
            return True  # The second model rejected the scene as it was, and must still see it as it is.
        return self._owes_second_look or not (self._presence.is_settled and self._judge.is_settled)

    def _next_time(self) -> float:
        """Returns the earliest time of the next frame. An incident that simply goes on needs fewer questions."""
        earliest = self.seen_until + _EARLY * self._judge.interval
        if self.rule.detect or not (self.incident and self.latest and self._presence.is_settled):
            return earliest
        looked_at = clock_of(self.latest.frame)
        if looked_at - self.incident.origin < _BEST_MOMENT:
            return earliest
        return max(earliest, looked_at + _EARLY * min(_LASTING_INTERVAL, self.rule.end_after / 2))

    def choose(self, frames: Sequence[Frame]) -> Frame | None:
        """Returns the frame to take next. It is the newest, unless one that was skipped tells more."""
        earliest = self._next_time()
        due = [frame for frame in frames if clock_of(frame) >= earliest]
        if not due:
            return None
        if self.rule.detect:  # Tracks need their frames fresh and evenly spaced.
            return due[-1]
        decisive_time = self._presence.decisive_time
        if decisive_time is not None:
            return next((frame for frame in due if clock_of(frame) >= decisive_time), due[-1])
        missed = None
        if self.latest and not self._was_detour:  # Between two detours it catches up.
            missed = missed_moment(self.latest.frame, due, self.rule.region)
        self._was_detour = missed is not None
        return missed or due[-1]

    def take(self, frame: Frame, boxes: SharedBoxes) -> bool:
        """Looks at a frame unless it is unchanged, and returns whether it did."""
        now = self.seen_until = clock_of(frame)
        has_changed = self._gate.passes(frame.pixels, now)
        self._has_changed_since_confirming |= has_changed
        is_looked_at = has_changed or self.needs_look
        if is_looked_at:
            self._owes_second_look = True  # This stays so if the look fails.
            look = self._judge.look(frame, boxes)
            self._owes_second_look = has_changed or self.latest is None or look.is_yes != self.latest.is_yes
            self.latest = look
            self._follow(look)
        else:
            self._judge.hold(frame)
            self._presence.hold(now)
        if self.incident and not self._is_resuming:
            self._prolong(self.incident, frame)
        return is_looked_at

    def resume(self, record: Incident) -> None:
        """Takes over an incident that was open when the last run stopped. The next looks say whether it still is."""
        origin = time.monotonic() - (time.time() - record.start)
        self.incident = OpenIncident(record, origin, is_announced=True)
        self._presence.holds = self._is_resuming = True

    def interrupt(self, reason: str) -> None:
        """Ends any incident where it was last seen, and starts afresh."""
        if self.incident:
            self._end(self.incident, self.incident.record.last_seen, reason)
        if self.seen_until > -math.inf or self._presence.holds:
            self._forget()

    def suspend(self) -> None:
        if self.incident:
            self.reporter.suspend(self.incident)

    def _follow(self, look: Look) -> None:
        if self.rule.line:
            self._report_crossings(look)
            return
        presence = self._presence
        now = clock_of(look.frame)
        has_changed = presence.observe(now, look.is_yes)
        self._is_resuming = self._is_resuming and not look.is_yes
        incident = self.incident
        if incident and not presence.holds and self._is_resuming:
            self._end(incident, incident.record.last_seen, "restart")
        elif incident and not presence.holds:
            self._prolong(incident, look.frame)
            self._end(incident, incident.record.start + presence.changed_at - incident.origin, "absent")
        elif incident and look.is_yes:
            self._improve(incident, look)
        elif look.is_yes and has_changed:
            self._begin(look, presence.changed_at)
        elif look.is_yes and presence.holds and now - self._rejected_at >= _CONFIRM_AGAIN_SECONDS:
            self._begin(look, now)  # What was rejected is still there, and something real may have joined it.

    def _record(self, frame: Frame, moment: float, score: float) -> Incident:
        start = frame.time - (clock_of(frame) - moment)
        date = time.time() if self._feed.is_file else start
        settings = self.rule.as_json()
        return Incident(
            new_id(date), self.rule.name, self._feed.name, date, start, start, score=score, settings=settings
        )

    def _report_crossings(self, look: Look) -> None:
        for crossing in look.crossings:
            record = self._record(look.frame, crossing.time, crossing.score)
            details = replace(record, label=crossing.label, direction=crossing.direction, track=crossing.track)
            box = crossing.as_json()["box"]
            self.reporter.crossing(replace(details, kind="crossing", end=record.start), look.frame, box)

    def _confirm(self, look: Look) -> bool | None:
        """Returns the second model's verdict. Without one the alert goes out, since a missed one is the worse fault."""
        confirmer = self._services.confirmer
        if not confirmer:
            return None
        self._has_changed_since_confirming = False
        pixels = look.frame.pixels
        view = crop(pixels, with_margin(look.box)) if look.box else self.rule.region.view(pixels)
        try:
            question = self.rule.question or f"Is there {look.label} in this picture?"
            return confirmer.probability(view, question) >= QUESTION_THRESHOLD
        except Exception as error:
            self._services.node.report_problem(f"An incident goes out unconfirmed. {error}")
            return None

    def _begin(self, look: Look, origin: float) -> None:
        services = self._services
        record = replace(self._record(look.frame, origin, look.score), label=look.label, count=look.count)
        incident = OpenIncident(record, origin, self._feed.is_file, look)
        if services.describe and services.viewer.watches_video:
            incident.seen = IncidentClip(self.rule.region)
            incident.seen.add(look.frame)
        if services.clip_folder and self._feed.footage:  # It starts at once, since confirming may outlast the ring.
            path = clip_path(services.clip_folder, record)
            write = partial(services.store.write_clip, services.clip_folder)
            incident.recording = self._feed.footage.record(path, record.start - services.before, write)
        confirmed: bool | None = False
        try:
            confirmed = self._confirm(look)
        finally:
            if confirmed is False and incident.recording:
                incident.recording.abandon()
        if confirmed is False:
            logger.info("%s: the second model did not confirm %s.", self._feed.name, self.rule.name)
            services.node.report_drop("not confirmed")
            self._rejected_at = clock_of(look.frame)
            return
        incident.record = replace(record, confirmed=confirmed, last_seen=look.frame.time)
        self.incident = incident
        self._updated_at = origin
        self.reporter.start(incident)

    def _improve(self, incident: OpenIncident, look: Look) -> None:
        record = incident.record
        if incident.seen:
            incident.seen.add(look.frame)
        if look.count is not None:
            record = replace(record, count=max(look.count, record.count or 0))
        to_beat = _merit(incident.best, incident.origin) if incident.best else record.score
        if _merit(look, incident.origin) > to_beat:
            incident.best = look
            record = replace(record, score=look.score, label=look.label)
        incident.record = record

    def _prolong(self, incident: OpenIncident, frame: Frame) -> None:
        """Brings an incident's times up to date. If the date has been set meanwhile, they move to the new one."""
        record = incident.record
        start = frame.time - (clock_of(frame) - incident.origin)
        if abs(start - record.start) > _CLOCK_STEP_SECONDS and not incident.is_from_file:
            record = replace(record, start=start, date=start)
        if self._presence.last_yes > -math.inf:
            record = replace(record, last_seen=record.start + self._presence.last_yes - incident.origin)
        incident.record = record
        if clock_of(frame) - self._updated_at >= _UPDATE_SECONDS:
            self._updated_at = clock_of(frame)
            self.reporter.update(incident)

    def _end(self, incident: OpenIncident, end: float, reason: str) -> None:
        incident.record = replace(incident.record, end=end, reason=reason)
        self.incident = None
        self._is_resuming = False
        self.reporter.end(incident)
