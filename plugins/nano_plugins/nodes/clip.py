"""Nodes on CLIP embeddings: one that makes frames searchable, and one that labels them."""

import threading
import time
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from nano import ClipModel, Plugin
from nano.device.memory import parse_size
from nano.errors import InputError, NanoError
from nano.files import DiskError
from nano.graph.late_start import prevents_start
from nano.model.clip import DEFAULT_MODEL, full_name, parse_options
from nano_plugins.nodes.event_fields import CROP_FIELDS, FRAME_FIELDS, Fields
from nano_plugins.nodes.event_values import Values
from nano_plugins.nodes.frame_query import describe
from nano_vision.frame import Frame
from nano_vision.index import FRAME_QUOTA, ImageIndex, open_anyway
from nano_vision.snapshots import SNAPSHOT_SIDE

_MOST_LABELS = 1000
_LABELS_SIDE = 1280
"""A 16:9 frame of this width still has more rows than a CLIP or SigLIP model's square."""
_WAIT_SECONDS = 10
_POLL_SECONDS = 0.05
_UNTIL_IT_WORKS = "Frames are passed on without being indexed until it works again."


def _check_model(model: str | ClipModel | None, load: dict[str, Any]) -> None:
    parse_options(load)
    if isinstance(model, str):
        full_name(model)


class ClipIndex(Plugin, produces="input", delivery="queued"):
    """Adds each frame, or the frame that an answer is about, to an image index, and passes its input on."""

    def __init__(
        self,
        index: str | None = None,
        model: str | ClipModel | None = None,
        quota: str = FRAME_QUOTA,
        load: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._path = index
        self._model = model
        self._quota = quota
        self._load = load or {}
        _check_model(model, self._load)
        parse_size(quota, "quota")
        self._last_frame: tuple[str, int] | None = None
        """The source and number of the frame that was added last, which several answers may share."""
        self.index: ImageIndex | None = None
        """The index, or None for as long as its disk does not let it open."""
        self._adding: Future[None] | None = None
        """The work on a live frame that has outlasted its wait."""

    def largest_frame_side(self) -> int:
        return SNAPSHOT_SIDE

    def open(self) -> None:
        try:
            self.index = open_anyway(self._path, self._model, **self._load)
        except DiskError as error:
            if prevents_start(self, error):
                raise
            self.report_problem(f"{error} {_UNTIL_IT_WORKS}", lasting=True)

    def close(self) -> None:
        if self.index is not None:
            self.index.close()

    def _add(self, frame: Frame) -> None:
        if self.index is None:
            self.index = open_anyway(self._path, self._model, **self._load)
        if frame.folder:
            self.index.add_photo(frame.source)
        else:
            self.index.add_frame(frame, self._quota)

    def _add_in_time(self, frame: Frame) -> None:
        """Adds a live frame on another thread, so that a disk that hangs does not hold up what comes after the node."""
        slow = NanoError("The index's disk or model is not keeping up.")
        if self._adding and not self._adding.done():
            raise slow
        adding = self._adding = Future[None]()

        def add() -> None:
            try:
                self._add(frame)
                adding.set_result(None)
            except Exception as error:
                adding.set_exception(error)

        threading.Thread(target=add, name=self.name, daemon=True).start()
        deadline = time.monotonic() + _WAIT_SECONDS
        while not wait([adding], _POLL_SECONDS).done:
            if time.monotonic() > deadline or self.runner.inbox.is_filling_up:
                raise slow
        adding.result()

    def process(self, input: Any, **metadata: Any) -> Any:
        if not isinstance(input, Frame) and "frame" not in metadata:
            raise InputError("ClipIndex takes frames, or answers about them.")
        frame = input if isinstance(input, Frame) else metadata["frame"]  # An answer that waited long has lost it.
        if not frame or (frame.source, frame.number) == self._last_frame:
            return input
        try:
            if frame.live:
                self._add_in_time(frame)
            else:
                self._add(frame)
        except NanoError as error:
            if frame.live:
                self.report_drop("not indexed")
                self.report_problem(f"{error} {_UNTIL_IT_WORKS}", lasting=True)
            else:
                self.report_problem(error)
        else:
            self._last_frame = frame.source, frame.number
            self.clear_problem()
        return input


class ClipLabels(Plugin, accepts=Frame, produces=dict):
    """Puts out, in the form of an answer, which of the labels fits each frame best."""

    tunable = ("labels", "template")

    def __init__(
        self,
        labels: list[str],
        model: str | ClipModel = DEFAULT_MODEL,
        template: str = "a photo of {}",
        load: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._choice = model
        self._load = load or {}
        _check_model(model, self._load)
        self._model: ClipModel | None = None
        self.tune(labels, template)

    def tune(self, labels: list[str], template: str) -> None:
        distinct = {label for label in labels if isinstance(label, str) and label.strip()}
        if isinstance(labels, str) or not 2 <= len(distinct) == len(labels) <= _MOST_LABELS:
            raise InputError(f"labels must be a list of 2 to {_MOST_LABELS} different texts.")
        if "{}" not in template:
            raise InputError("The template needs a {} where the label goes.")
        texts = [template.replace("{}", label) for label in labels]
        vectors = np.array([self._model.embed_text(text) for text in texts] if self._model else [])
        self.labels = list(labels)
        self.template = template
        self._embedded_labels = (list(labels), vectors)  # They change as one, for the thread that reads them.

    def largest_frame_side(self) -> int:
        return _LABELS_SIDE

    def event_fields(self, output: str) -> Fields:
        probabilities: Fields = {label: {} for label in self.labels}
        return FRAME_FIELDS | {"text": {}, "data": {}, "probabilities": probabilities, "latency": {}} | CROP_FIELDS

    def event_values(self, output: str) -> Values:
        return {"text": self.labels, "data": self.labels}

    def open(self) -> None:
        choice = self._choice
        if isinstance(choice, str):
            choice = ClipModel.from_pretrained(choice, use_cache=True, **self._load)
        self._model = choice
        self.tune(self.labels, self.template)

    def process(self, input: Frame, **metadata: Any) -> dict[str, Any]:
        assert self._model
        labels, vectors = self._embedded_labels
        chances = self._model.probabilities(self._model.embed_image(input.pixels), vectors)
        best = labels[int(chances.argmax())]
        probabilities = dict(zip(labels, chances.tolist(), strict=True))
        latency = round(time.monotonic() - input.arrival, 3)
        return describe(input) | {"text": best, "data": best, "probabilities": probabilities, "latency": latency}
