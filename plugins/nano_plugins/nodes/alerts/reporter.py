"""Stores and announces the incidents of one rule on one camera, in order, while the looking goes on."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nano.errors import NanoError
from nano.media.pictures import read_pixels
from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.events import Event, crossing_event, end_event, start_event
from nano_plugins.nodes.alerts.judges import Look
from nano_plugins.nodes.alerts.models import Stopped
from nano_plugins.nodes.alerts.services import Services
from nano_plugins.nodes.sinks import stamp_of
from nano_vision.clips import Recording, recover_clip
from nano_vision.frame import Frame
from nano_vision.snapshots import SNAPSHOT_SIDE, snapshot_of
from nano_vision.zones import Region

logger = logging.getLogger(__name__)

_MOST_JOBS = 8
"""Each job may hold a frame. When this many wait, the looking waits too."""
_LATE_FOOTAGE_SECONDS = 2
_POLL_SECONDS = 0.1


@dataclass
class OpenIncident:
    """An incident that has started, with what is being gathered for its end."""

    record: Incident
    origin: float
    """Its start, by `clock_of`."""
    is_from_file: bool = False
    best: Look | None = None
    """The look for its snapshot. After a restart it is None until one beats the stored snapshot."""
    recording: Recording | None = None
    is_announced: bool = False


class Reporter:
    """Does the slow work of starts, ends and crossings, on a thread that lasts while there is any."""

    def __init__(self, services: Services, region: Region) -> None:
        self._services = services
        self._node = services.node
        self._region = region
        self._jobs: deque[Callable[[], None]] = deque()
        """The first is under way."""
        self._changed = threading.Condition()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def start(self, incident: OpenIncident) -> None:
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
        record = incident.record
        assert record.end is not None
        frame = incident.best.frame if incident.best else self._stored_frame(record)
        try:
            description = self._describe(frame)
        except Stopped:
            description = None
        if self._node.stopping.is_set():  # Nobody would hear of the end now, so the next run announces it.
            self._suspend(incident)
            return
        after = self._services.after
        clip = self._finish_clip(incident, record.end + after, after + _LATE_FOOTAGE_SECONDS)
        stored = self._store(replace(record, description=description, clip=clip), frame if incident.best else None)
        self._announce(end_event(stored), frame)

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

    def _describe(self, frame: Frame | None) -> str | None:
        prompt = self._services.describe
        if not prompt or not frame:
            return None
        try:
            return self._services.viewer.sentence(self._region.view(frame.pixels), prompt) or None
        except NanoError as error:
            self._node.report_problem(f"An incident has no description. {error}")
            return None

    def _finish_clip(self, incident: OpenIncident, end: float, timeout: float) -> Path | None:
        try:
            if incident.recording:
                return incident.recording.finish(end, timeout).path
            return recovered_clip(self._services.clip_folder, incident.record)
        except NanoError as error:
            self._node.report_problem(f"An incident has no clip. {error}")
        return None


def clip_path(folder: Path, record: Incident) -> Path:
    return folder / f"{record.id}.mp4"


def recovered_clip(folder: Path | None, record: Incident) -> Path | None:
    """Returns the clip that an earlier run made of an incident, whether that was stopped or killed."""
    if folder and not record.clip and recover_clip(clip_path(folder, record)):
        return clip_path(folder, record)
    return record.clip
