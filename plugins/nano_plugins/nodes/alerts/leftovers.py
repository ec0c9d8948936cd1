"""The incidents that were open when an earlier run stopped."""

import threading
import time
from contextlib import suppress
from dataclasses import replace

from nano.errors import NanoError
from nano_plugins.incidents.record import Incident
from nano_plugins.nodes.alerts.open_incident import OpenIncident, recovered_clip
from nano_plugins.nodes.alerts.reporter import Reporters
from nano_plugins.nodes.alerts.rules import Rule
from nano_plugins.nodes.alerts.services import Services

RESUME_SECONDS = 300
"""After a longer break, what is in view is a new incident. An open one is stored far more often than this."""
_SWEEP_SECONDS = 60
_LONGEST_FILE = 1e8


def _is_from_file(record: Incident) -> bool:
    """A camera's incident has its date as its start, unless the date was set while it lasted."""
    return record.start != record.date and record.start < _LONGEST_FILE


def _is_stale(record: Incident) -> bool:
    last_date = record.date + record.last_seen - record.start if _is_from_file(record) else record.last_seen
    return abs(time.time() - last_date) > RESUME_SECONDS


def _ended(record: Incident) -> Incident:
    return replace(record, end=record.last_seen, reason="restart")


class Leftovers:
    """Gives each leftover to the watch that can go on with it, and ends the others."""

    def __init__(self, services: Services, reporters: Reporters, records: list[Incident]) -> None:
        self._services = services
        self._records = {record.id: record for record in records}
        self._reporters = reporters
        self._lock = threading.Lock()
        if records:
            threading.Thread(target=self._sweep, name=f"{services.node.name}-leftovers", daemon=True).start()

    def claim(self, rule: Rule, camera: str) -> Incident | None:
        """Returns the incident that a rule can go on with on a camera. Any other of theirs is ended."""
        with self._lock:
            own = [each for each in self._records.values() if (each.rule, each.source) == (rule.name, camera)]
            for record in own:
                del self._records[record.id]
        resumed = None
        for record in sorted(own, key=lambda each: each.date, reverse=True):
            if _is_from_file(record):  # That is now being read afresh.
                self._close_quietly(record)
            elif not resumed and record.settings == rule.as_json() and not _is_stale(record):
                resumed = record
            else:
                self._reporters.of(rule.name, camera).end(OpenIncident(_ended(record), 0, is_announced=True))
        return resumed

    def _close_quietly(self, record: Incident) -> None:
        clip = recovered_clip(self._services.clip_folder, record)
        self._services.writer.put(replace(_ended(record), clip=clip), wait=0)

    def _sweep(self) -> None:
        """Closes those whose rule or camera has gone. One that is still updated belongs to another process."""
        while self._records and not self._services.node.stopping.wait(_SWEEP_SECONDS):
            for name in list(self._records):
                with suppress(NanoError):  # The writer reports a store that fails, and the next round tries again.
                    record = self._services.store.get(name)
                    is_abandoned = record is not None and record.end is None and _is_stale(record)
                    if record and record.end is None and not is_abandoned:
                        continue
                    with self._lock:
                        is_unclaimed = self._records.pop(name, None) is not None
                    if record and is_abandoned and is_unclaimed:
                        self._close_quietly(record)
