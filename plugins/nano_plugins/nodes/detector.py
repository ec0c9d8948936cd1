"""A node that finds objects by name, follows them, and counts them in a zone and at a line."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nano import Plugin
from nano.arguments import as_list, check_number, is_valid_unicode
from nano.errors import InputError
from nano.model.detector import DEFAULT_DETECTOR, DEFAULT_THRESHOLD, DetectorModel
from nano_plugins.nodes.event_fields import FRAME_FIELDS, Fields
from nano_plugins.nodes.frame_gate import FrameGate
from nano_plugins.nodes.frame_query import describe
from nano_plugins.nodes.lazy_model import LazyDetector
from nano_vision.boxes import with_margin
from nano_vision.counting import Census, Crossing, ObjectCounter, SeenObject, count_picture, weak_threshold
from nano_vision.frame import Cutout, Frame
from nano_vision.gate import Gate
from nano_vision.zones import Line, Points, Region, crop

_MOST_LABELS = 100
_MOST_CAMERAS = 256
_USUAL_SIDE = 768
"""The side of the default model's picture, which stands in until the model is loaded."""


class _Search(NamedTuple):
    """The tunable settings. They change as one, for the thread that reads them."""

    labels: tuple[str, ...]
    threshold: float


class _Camera:
    """What the node remembers of one camera."""

    def __init__(self, region: Region, line: Line | None, ids: Iterator[int]) -> None:
        self._region = region
        self._line = line
        self._ids = ids
        self._search: _Search | None = None
        # An object is followed on its way to a line, also outside the zone.
        self._gate = Gate(region=Region(None, region.masks) if line else region)
        self._has_changed = False
        self.counter = ObjectCounter(region, line, ids)
        self.totals = dict.fromkeys(line.directions if line else (), 0)

    @property
    def wants_another_look(self) -> bool:
        """Whether even an unchanged frame is worth a look. The first after a change is, in case the last was wrong."""
        return self._has_changed or not self.counter.is_settled

    def is_worth_a_look(self, frame: Frame, search: _Search) -> bool:
        was_wanted = self.wants_another_look
        self._has_changed = self._gate.passes(frame.pixels, frame.time) or search != self._search
        if self._search and search.labels != self._search.labels:
            self.counter = ObjectCounter(self._region, self._line, self._ids)
        self._search = search
        return was_wanted or self._has_changed


def _cut_out(frame: Frame, seen: SeenObject) -> Frame:
    pixels = crop(frame.pixels, with_margin(seen.box)).copy()
    return replace(frame, pixels=pixels, onset=False, cutout=Cutout(frame, seen.as_json()))


class Detector(Plugin, accepts=Frame, produces={"detections": dict, "crossings": dict, "crops": Frame}):
    """Finds what the labels name in each frame, and puts out the boxes, the crossings and a crop of each new object.

    With `gate`, it does not look at frames in which nothing has changed. Photos are separate pictures, without tracks.
    """

    tunable = ("labels", "threshold")

    def __init__(
        self,
        labels: str | list[str],
        model: str | DetectorModel = DEFAULT_DETECTOR,
        threshold: float = DEFAULT_THRESHOLD,
        *,
        zone: Points | None = None,
        masks: list[Points] | None = None,
        line: Points | None = None,
        gate: bool = True,
        load: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(outputs=("detections", "crossings", "crops"))
        self.region = Region.parse(zone, masks)
        self.line = None if line is None else Line.parse("A line", line)
        self._is_gated = gate
        self._detector = LazyDetector(model, load)
        self._ids = itertools.count(1)
        self._cameras: OrderedDict[str, _Camera] = OrderedDict()
        self.tune(labels, threshold)

    def tune(self, labels: str | list[str], threshold: float) -> None:
        texts = as_list(labels)
        are_texts = all(isinstance(text, str) and text.strip() and is_valid_unicode(text) for text in texts)
        if not are_texts or not 0 < len(texts) <= _MOST_LABELS:
            raise InputError(f'labels must be from 1 to {_MOST_LABELS} texts that name objects, such as "a car".')
        check_number("threshold", threshold, "number above 0 and at most 1", lambda score: 0 < score <= 1)
        distinct = list(dict.fromkeys(text.strip() for text in texts))
        if model := self._detector.loaded:
            model.check_labels(distinct)
        self.labels = distinct
        self.threshold = threshold
        self._search = _Search(tuple(distinct), threshold)
        for camera in list(self._cameras):
            self._ask_for_frame(camera)

    def largest_frame_side(self) -> int:
        model = self._detector.loaded
        return model.max_side if model else _USUAL_SIDE

    def event_fields(self, output: str) -> Fields:
        common: dict[str, Fields] = FRAME_FIELDS | {"event": {}, "text": {}}
        if output == "detections":
            return common | {"counts": {label: {} for label in self.labels}, "detections": {}, "latency": {}}
        if output == "crossings":
            totals: Fields = {direction: {} for direction in self.line.directions} if self.line else {}
            return common | {"direction": {}, "label": {}, "track": {}, "score": {}, "box": {}, "totals": totals}
        return None

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        crossings = self.output_names.index("crossings")
        if self.line is None and any(connection.channel == crossings for connection in self.connections):
            raise InputError(f"{self.name} has no line, so it puts out no crossings. Add one: line: [0, 0.5, 1, 0.5].")

    def open(self) -> None:
        self._detector.load()
        self.tune(self.labels, self.threshold)

    def process(self, input: Frame, **metadata: Any) -> None:
        model = self._detector.load()
        search = self._search
        if input.folder or input.cutout:
            detections = model.detect(input.pixels, search.labels, search.threshold)
            self._report(input, count_picture(detections, self.region, search.threshold), search)
            return
        camera = self._camera(input.camera)
        if not camera.is_worth_a_look(input, search) and self._is_gated:
            camera.counter.hold(input.time)
            self.report_drop("unchanged")
            return
        detections = model.detect(input.pixels, search.labels, weak_threshold(search.threshold))
        census = camera.counter.update(detections, input.time, search.threshold)
        if camera.wants_another_look:
            self._ask_for_frame(input.camera)
        for crossing in census.crossings:
            camera.totals[crossing.direction] += 1
            self._report_crossing(input, crossing, dict(camera.totals))
        self._report(input, census, search)

    def _camera(self, name: str) -> _Camera:
        if name not in self._cameras:
            self._cameras[name] = _Camera(self.region, self.line, self._ids)
        self._cameras.move_to_end(name)
        if len(self._cameras) > _MOST_CAMERAS:
            self._cameras.popitem(last=False)
        return self._cameras[name]

    def _ask_for_frame(self, camera: str) -> None:
        for gate in self.find_upstream(FrameGate):
            gate.let_through(camera)

    def _report(self, frame: Frame, census: Census, search: _Search) -> None:
        counts = {label: census.counts.get(label, 0) for label in search.labels}
        event = {
            "event": "detections",
            **describe(frame),
            "text": ", ".join(f"{count} x {label}" for label, count in counts.items() if count) or "nothing",
            "counts": counts,
            "detections": [seen.as_json() for seen in census.objects],
            "latency": round(time.monotonic() - frame.arrival, 3),
        }
        self.output(event, frame=frame)
        for seen in census.arrivals:
            # A live frame replaces only one from the same source, so each track is a source of its own.
            source = frame.source if seen.track is None else f"{frame.source} track {seen.track}"
            self.output(_cut_out(frame, seen), "crops", source=source, frame=frame)

    def _report_crossing(self, frame: Frame, crossing: Crossing, totals: dict[str, int]) -> None:
        text = f"{crossing.label} went {crossing.direction}"
        event = {"event": "crossing", **describe(frame), "text": text, **crossing.as_json(), "totals": totals}
        self.output(event, "crossings", frame=frame, live=False)  # No later message makes up for this one.
