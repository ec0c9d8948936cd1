"""Stores and announces the incidents of one rule on one camera, in order, while the looking goes on."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from nano.errors import NanoError
from nano.media.pictures import read_pixels
from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.events import Event, crossing_event, end_event, start_event
from nano_plugins.nodes.alerts.judges import Look
from nano_plugins.nodes.alerts.models import Stopped
from nano_plugins.nodes.alerts.open_incident import OpenIncident, recovered_clip
from nano_plugins.nodes.alerts.services import Services
from nano_plugins.nodes.sinks import stamp_of
from nano_vision.frame import Frame
from nano_vision.snapshots import SNAPSHOT_SIDE, snapshot_of
from nano_vision.zones import Region

logger = logging.getLogger(__name__)

_MOST_JOBS = 8
"""Each job may hold a frame. When this many wait, the looking waits too."""
_LATE_FOOTAGE_SECONDS = 2
_LONGEST_HOLDUP = 10
"""The seconds for which a camera's start may wait for the description of the incident before it."""
_POLL_SECONDS = 0.1


class Reporter:
    """Does the slow work of starts, ends and crossings, on a thread that lasts while there is any."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._node = services.node
        self._jobs: deque[Callable[[], None]] = deque()
        """The first is under way."""
        self._starts: deque[OpenIncident] = deque()
        """The incidents whose starts wait among the jobs."""
        self._changed = threading.Condition()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def start(self, incident: OpenIncident) -> None:
        self._starts.append(incident)
        self._submit(partial(self._start, incident, incident.record, incident.best))

    def update(self, incident: OpenIncident) -> None:
        """Stores how long an incident has lasted, which is all that a power cut leaves of its end."""
        self._submit(partial(self._update, incident, incident.record))

    def end(self, incident: OpenIncident) -> None:
        self._submit(partial(self._end, incident))

    def crossing(self, record: Incident, frame: Frame, box: list[float]) -> None:
        self._submit(partial(self._crossing, record, frame, box))

    def suspend(self, incident: OpenIncident) -> None:
        """Stores an incident as it stands when the node stops, with its clip so far."""
        self._submit(partial(self._suspend, incident))

    def wait(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            while len(self._jobs) >= _MOST_JOBS and not self._node.stopping.is_set():
                self._changed.wait(_POLL_SECONDS)
            self._jobs.append(job)
            if len(self._jobs) == 1:
                threading.Thread(target=self._work, name=f"{self._node.name}-reporter", daemon=True).start()

    def _work(self) -> None:
        has_more = True
        while has_more:
            try:
                self._jobs[0]()
            except Exception as error:  # The next incident must still be reported.
                self._node.report_problem(error)
            with self._changed:
                self._jobs.popleft()
                has_more = bool(self._jobs)
                self._changed.notify_all()
        self._services.on_progress()

    def _store(self, record: Incident, frame: Frame | None) -> Incident:
        return self._services.writer.put(record, snapshot_of(frame, SNAPSHOT_SIDE) if frame else None)

    def _announce(self, event: Event, frame: Frame | None) -> None:
        # It is not live, since no later message makes up for it.
        envelope = {"source": event["source"], "timestamp": event["time"], "frame": frame, "live": False}
        self._node.output(event | stamp_of(frame), survives_interrupt=True, **envelope)

    def _start(self, incident: OpenIncident, record: Incident, best: Look | None) -> None:
        self._starts.popleft()
        if self._node.stopping.is_set():
            return
        frame = best.frame if best else None
        stored = self._store(record, frame)
        incident.is_announced = True
        self._announce(start_event(stored), frame)

    def _update(self, incident: OpenIncident, record: Incident) -> None:
        if incident.is_announced:
            self._services.writer.put(record, wait=0)

    def _crossing(self, record: Incident, frame: Frame, box: list[float]) -> None:
        self._announce(crossing_event(self._store(record, frame), box), frame)

    def _end(self, incident: OpenIncident) -> None:
        frame = incident.best.frame if incident.best else self._stored_frame(incident.record)
        description = self._describe(incident, frame)
        clip_end, timeout = self._wait_for_clip_end(incident)
        if not self._node.stopping.is_set():
            incident.record = replace(incident.record, clip=self._finish_clip(incident, clip_end, timeout))
            incident.recording = None
            stored = self._store(replace(incident.record, description=description), frame if incident.best else None)
            if not self._node.stopping.is_set():
                self._announce(end_event(stored), frame)
                return
        self._suspend(incident)  # Nobody would hear of the end now, so the next run announces it.

    def _wait_for_clip_end(self, incident: OpenIncident) -> tuple[float, float]:
        """Returns where a clip ends, and how long its footage may yet take. A camera's next incident cuts it short."""
        record = incident.record
        assert record.end is not None
        after = self._services.after
        end = record.end + after
        if incident.is_from_file or not incident.recording:
            return end, after + _LATE_FOOTAGE_SECONDS
        deadline = min(incident.origin + end - record.start, time.monotonic() + after)
        while not self._starts and time.monotonic() < deadline and not self._node.stopping.wait(_POLL_SECONDS):
            pass
        return min(end, self._starts[0].record.last_seen) if self._starts else end, _LATE_FOOTAGE_SECONDS

    def _suspend(self, incident: OpenIncident) -> None:
        if not incident.is_announced:
            self._node.report_drop("stopped")
            if incident.recording:
                incident.recording.abandon()
            return
        record = incident.record
        clip = self._finish_clip(incident, record.last_seen + self._services.after, 0)
        if incident.is_from_file:  # No later run goes on with a file.
            record = replace(record, end=record.last_seen, reason=record.reason or "input ended")
        else:
            record = replace(record, end=None, reason=None)
        self._store(replace(record, clip=clip), incident.best.frame if incident.best else None)

    def _stored_frame(self, record: Incident) -> Frame | None:
        if not record.snapshot:
            return None
        try:
            return Frame(read_pixels(record.snapshot, None), record.source, 0, record.start)
        except NanoError as error:
            logger.warning("The incident %s has lost its snapshot. %s", record.id, error)
            return None

    def _describe(self, incident: OpenIncident, frame: Frame | None) -> str | None:
        prompt = self._services.describe
        if not prompt or not frame:
            return None
        settings = incident.record.settings
        try:
            region = Region.parse(settings.get("zone"), settings.get("masks"))
            clip = incident.seen.video() if incident.seen else None
            return (
                self._services.viewer.sentence(clip or region.view(frame.pixels), prompt, self._is_holding_up_a_start)
                or None
            )
        except Stopped:
            return None
        except Exception as error:  # Whatever has gone wrong, the end must go out.
            self._node.report_problem(f"An incident has no description. {error}")
            return None

    def _is_holding_up_a_start(self) -> bool:
        if not self._starts or self._starts[0].is_from_file:
            return False
        return time.monotonic() - self._starts[0].noticed_at > _LONGEST_HOLDUP

    def _finish_clip(self, incident: OpenIncident, end: float, timeout: float) -> Path | None:
        try:
            if incident.recording:
                return incident.recording.finish(end, timeout).path
            return recovered_clip(self._services.clip_folder, incident.record)
        except Exception as error:  # Whatever has gone wrong, the end must go out.
            self._node.report_problem(f"An incident has no clip. {error}")
        return None


class Reporters:
    """Keeps one reporter for each rule's name and camera, so their events stay in order when the rule changes."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._reporters: WeakValueDictionary[tuple[str, str], Reporter] = WeakValueDictionary()
        """Each lasts while a watch or its own thread holds it."""
        self._lock = threading.Lock()

    def of(self, rule: str, camera: str) -> Reporter:
        with self._lock:
            return self._reporters.setdefault((rule, camera), Reporter(self._services))

    def _all(self) -> list[Reporter]:
        with self._lock:
            return list(self._reporters.values())

    @property
    def is_busy(self) -> bool:
        return any(reporter.is_busy for reporter in self._all())

    def wait(self, deadline: float) -> None:
        for reporter in self._all():
            reporter.wait(max(deadline - time.monotonic(), 0))
