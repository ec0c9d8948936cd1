"""The Alerts node. docs/alerts.md is its manual."""

import copy
import logging
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

from nano import NanoLLM, Plugin
from nano.arguments import check_number
from nano.device.memory import parse_size
from nano.errors import InputError, NanoError, unknown
from nano.files import DiskError, disk_errors, make_folder, user_path
from nano.graph.late_start import is_finite, prevents_start
from nano.model.defaults import VISION_MODEL
from nano.model.detector import DEFAULT_DETECTOR, DetectorModel
from nano_plugins.incidents.record import Incident, default_folder
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.incidents.writer import MOST_BYTES, IncidentWriter
from nano_plugins.nodes.alerts.cameras import Cameras, check_sources
from nano_plugins.nodes.alerts.events import EVENT_FIELDS
from nano_plugins.nodes.alerts.leftovers import Leftovers
from nano_plugins.nodes.alerts.models import Viewer
from nano_plugins.nodes.alerts.reporter import Reporter, Reporters
from nano_plugins.nodes.alerts.rules import QUESTION_THRESHOLD, Rule, parse_rules
from nano_plugins.nodes.alerts.services import Problems, Services
from nano_plugins.nodes.alerts.status import RuleStatus
from nano_plugins.nodes.event_fields import Fields
from nano_plugins.nodes.lazy_model import LazyDetector
from nano_vision.frame import Frame

logger = logging.getLogger(__name__)

DESCRIPTION_PROMPT = "Describe what you see in one sentence."
QUOTA = "2GB"
BEFORE = 5.0
AFTER = 3.0

_PATIENCE_SECONDS = 120
_CONFIRMING_SECONDS = 30
_LONGEST_MARGIN = 60
_CLOSING_SECONDS = 1.5
_FIRST_CLAIM = 30_000_000
"""About the frames that one camera needs, which is claimed until their size is known."""


class Alerts(Plugin, accepts=Frame, produces=dict):
    """Watches cameras by rules, and puts out an event when an incident starts and when it ends.

    It takes each frame on its camera's thread, and looks at some of them on threads of its own. A file waits for that.
    """

    tunable = ("rules",)

    def __init__(
        self,
        rules: dict[str, Any] | None = None,
        model: str | NanoLLM = VISION_MODEL,
        load: dict[str, Any] | None = None,
        *,
        folder: str | None = None,
        clips: bool | str = True,
        quota: str = QUOTA,
        before: float = BEFORE,
        after: float = AFTER,
        describe: bool | str = True,
        max_age: float = 60.0,
        confirm: str | NanoLLM | None = None,
        confirm_load: dict[str, Any] | None = None,
        detector: str | DetectorModel = DEFAULT_DETECTOR,
        detector_load: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(threaded=False)
        for name, seconds in {"before": before, "after": after}.items():
            rule = f"number of seconds from 0 to {_LONGEST_MARGIN}"
            check_number(name, seconds, rule, lambda value: 0 <= value <= _LONGEST_MARGIN)
        check_number("max_age", max_age, "number of seconds, 0 or more", lambda value: value >= 0)
        if confirm_load and confirm is None:
            raise InputError("confirm_load is for the model that confirm names. Name that too.")
        self.store = IncidentStore(default_folder() if folder is None else folder, parse_size(quota, "quota"))
        self.clip_folder = _clip_folder(clips, self.store.folder)
        self._viewer = Viewer(model, load, self.stopping, _PATIENCE_SECONDS)
        self._confirmer = None if confirm is None else Viewer(confirm, confirm_load, self.stopping, _CONFIRMING_SECONDS)
        self._finder = LazyDetector(detector, detector_load)
        self._describe = DESCRIPTION_PROMPT if describe is True else describe or None
        self._timing = {"before": before, "after": after, "max_age": max_age}
        self._disarmed: set[str] = set()
        self._arming = threading.Lock()
        self._cameras: Cameras | None = None
        self.tune(rules)
        self.claim_memory(_FIRST_CLAIM + MOST_BYTES if self._rules else 0)

    # Rules

    def settings(self) -> dict[str, Any]:
        return {"rules": copy.deepcopy(self._written_rules)}

    def tune(self, rules: dict[str, Any] | None) -> None:
        parsed = parse_rules(rules or {})
        for rule in parsed.values():
            if rule.question and rule.threshold != QUESTION_THRESHOLD and self._viewer.remote_url:
                raise InputError(f"A remote model gives no probabilities, so leave out the threshold of {rule.name!r}.")
            if rule.detect and self._finder.loaded:
                self._finder.loaded.check_labels(rule.detect)
        check_sources(self, list(parsed.values()))
        self._written_rules = copy.deepcopy(rules or {})
        self._rules = parsed

    def rules(self) -> list[Rule]:
        return list(self._rules.values())

    def arm(self, rule: str, armed: bool = True) -> None:
        """Turns a rule on or off. That is stored, so it lasts through a restart."""
        if rule not in self._rules:
            raise unknown("rule", rule, self._rules)
        with self._arming:
            self._disarmed = self._disarmed - {rule} if armed else self._disarmed | {rule}
            try:
                self.store.set_armed(rule, armed)
            except NanoError as error:
                self.report_problem(f"A restart will undo the {'arming' if armed else 'disarming'} of {rule}. {error}")

    def why_paused(self, rule: Rule) -> str | None:
        if rule.name in self._disarmed:
            return "disarmed"
        return None if _is_within_hours(rule) else "outside hours"

    def claim_leftover(self, rule: Rule, camera: str) -> Incident | None:
        return self._leftovers.claim(rule, camera)

    def reporter_for(self, rule: Rule, camera: str) -> Reporter:
        return self._reporters.of(rule.name, camera)

    def status(self) -> list[RuleStatus]:
        """Returns the present state of each rule."""
        cameras = self._cameras
        return [
            RuleStatus(
                rule, rule.name not in self._disarmed, _is_within_hours(rule), cameras.status(rule) if cameras else ()
            )
            for rule in self.rules()
        ]

    # The node's place in a graph

    @property
    def remote_url(self) -> str | None:
        """The addresses of the servers to which pictures go."""
        urls = (viewer.remote_url for viewer in (self._viewer, self._confirmer) if viewer)
        return " and ".join(dict.fromkeys(filter(None, urls))) or None

    def event_fields(self, output: str) -> Fields:
        return EVENT_FIELDS

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        check_sources(self, self.rules())

    def largest_frame_side(self) -> int | None:
        sides = [0]
        for rule in self.rules():
            if rule.question and not rule.detect:
                sides.append(rule.region.frame_side_for(self._viewer.largest_picture_side) or 0)
        return max(sides)

    # Running

    def _prepare_folders(self) -> None:
        for folder in filter(None, (self.store.folder, self.clip_folder)):
            try:
                with disk_errors(f"keep incidents in {folder}"):
                    make_folder(folder)
            except DiskError as error:  # Any other trouble is reported when something is stored.
                if prevents_start(self, error):
                    raise InputError(str(error)) from None

    def _load_models(self) -> None:
        """Loads the models that the rules need. A camera does not wait for a remote one, which may come later."""
        rules = self.rules()
        reads_only_files = is_finite(self.find_upstream(Plugin))
        has_incidents = any(not rule.line for rule in rules)
        needs_viewer = any(rule.question for rule in rules) or (has_incidents and self._describe)
        for rule in rules:
            if rule.detect:
                self._finder.load().check_labels(rule.detect)
        for viewer in (self._viewer if needs_viewer else None, self._confirmer):
            if viewer and (reads_only_files or not viewer.remote_url):
                viewer.load()

    def _read_store(self) -> list[Incident]:
        try:
            self._disarmed = self.store.disarmed()
            return self.store.open_incidents()
        except NanoError as error:
            self.report_problem(f"All rules start armed, and no incident is taken up again. {error}")
            return []

    def open(self) -> None:
        check_sources(self, self.rules())
        if self._rules:
            self._prepare_folders()
        self._load_models()
        left_open = self._read_store()
        problems = Problems(self)
        for rule in self.rules():
            if rule.name in self._disarmed:
                logger.warning("The rule %s is disarmed, as it was in the last run.", rule.name)
        self._writer = IncidentWriter(self.store, partial(problems.set, "store"))
        services = Services(
            node=self,
            problems=problems,
            store=self.store,
            writer=self._writer,
            viewer=self._viewer,
            confirmer=self._confirmer,
            finder=self._finder,
            describe=self._describe,
            clip_folder=self.clip_folder,
            on_progress=self._note_progress,
            **self._timing,
        )
        self._reporters = Reporters(services)
        self._leftovers = Leftovers(services, self._reporters, left_open)
        self._cameras = Cameras(services, self, self._reporters)

    def _note_progress(self) -> None:
        if self._cameras:
            self._cameras.note_progress()

    def process(self, input: Frame, **metadata: Any) -> None:
        if not isinstance(input, Frame) or input.folder:
            raise InputError("Alerts takes the frames of a camera or a video, since an incident is a stretch of time.")
        if not self._cameras:
            raise NanoError(f"{self.name} has not been started.")
        self._cameras.offer(input, metadata.get("sender"))

    def close(self) -> None:
        cameras, self._cameras = self._cameras, None
        if cameras:
            cameras.close(time.monotonic() + _CLOSING_SECONDS)
        lost = self._writer.close(1)
        if lost:
            folder = self.store.folder
            raise NanoError(f"{lost} of the incidents could not be stored in {folder} before the node closed.")


def _clip_folder(clips: bool | str, store_folder: Path) -> Path | None:
    if clips is True:
        return store_folder / "clips"
    return user_path(clips).absolute() if clips else None


def _is_within_hours(rule: Rule) -> bool:
    return rule.hours is None or rule.hours.include(time.time())
