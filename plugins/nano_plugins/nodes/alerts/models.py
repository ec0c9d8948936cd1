"""The models that an Alerts node asks: a vision model, a detector, and perhaps a second vision model."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from nano import ChatHistory, NanoLLM, StreamingResponse, Video
from nano.arrays import Array
from nano.errors import InputError, NanoError
from nano.media.pictures import Picture
from nano.model.defaults import VISION_MODEL
from nano_plugins.nodes.lazy_model import LazyDetector, LazyModel
from nano_vision.frame import Frame

_POLL_SECONDS = 0.05
_SENTENCE_TOKENS = 64
_FIRST_SENTENCE = re.compile(r".*?[.!?](?=\s+[A-Z]|$)")


class Stopped(BaseException):
    """The node was stopped while it waited for a model. It is no failure, so `except Exception` lets it pass."""


class Viewer(LazyModel):
    """A vision model that answers one question about one picture or clip, within `patience` seconds."""

    def __init__(
        self, model: str | NanoLLM, load: dict[str, Any] | None, stopping: threading.Event, patience: float
    ) -> None:
        super().__init__(model, load)
        self._stopping = stopping
        self._patience = patience
        self._has_tried = False

    def load(self) -> NanoLLM:
        is_retry, self._has_tried = self._has_tried, True
        self.check_peer(is_retry)
        model = self.get()
        if not model.has_vision:
            raise InputError(f"{model.config.name} cannot see pictures. Try {VISION_MODEL}.")
        return model

    @property
    def watches_video(self) -> bool:
        """Whether it is loaded here and takes clips. A remote server would get several pictures for one."""
        return isinstance(self._model, NanoLLM) and not self.remote_url and self._model.has_video

    def _ask(
        self, shown: Array | Video, prompt: str, must_give_up: Callable[[], bool], **options: Any
    ) -> StreamingResponse:
        history = ChatHistory(self.load())
        deadline = time.monotonic() + self._patience
        try:
            history.append("user", shown if isinstance(shown, Video) else Picture(shown))
            history.append("user", text=prompt)
            reply: StreamingResponse = history.generate(**options)
            while not reply.join(_POLL_SECONDS):
                if self._stopping.is_set():
                    raise Stopped
                if time.monotonic() > deadline:
                    raise NanoError(f"{self.get().config.name} gave no answer within {self._patience:g} s.")
                if must_give_up():
                    raise NanoError(f"{self.get().config.name} had not answered, and the next alert could not wait.")
            return reply.wait()
        finally:
            history.reset()  # This stops the reply, and frees the picture without waiting for the collector.

    def probability(self, pixels: Array, question: str) -> float:
        """Returns the probability that the answer is yes. A remote model's is 0 or 1."""
        reply = self._ask(pixels, question, lambda: False, choices=["yes", "no"])
        if reply.data is None:
            raise NanoError(f"{self.get().config.name} was cut off before it said yes or no.")
        return float(reply.probabilities["yes"] if reply.probabilities else reply.data == "yes")

    def sentence(self, shown: Array | Video, prompt: str, must_give_up: Callable[[], bool]) -> str:
        """Returns the first sentence of the reply. One that was cut off ends in dots."""
        reply = self._ask(shown, prompt, must_give_up, max_new_tokens=_SENTENCE_TOKENS)
        text = " ".join(reply.text.split())
        if first := _FIRST_SENTENCE.match(text):
            return first[0]
        return f"{text}..." if text and reply.finish_reason == "length" else text


class SharedBoxes:
    """Runs the detector once on a frame, for the labels of several rules."""

    def __init__(self, finder: LazyDetector, labels: Sequence[str]) -> None:
        self._finder = finder
        self._labels = list(dict.fromkeys(labels))
        self._results: dict[Frame, tuple[Array, Array]] = {}

    def score(self, frame: Frame, labels: Sequence[str]) -> tuple[Array, Array]:
        """Returns all the boxes in a frame, and their scores for some of the labels."""
        if frame not in self._results:
            self._results[frame] = self._finder.load().score_boxes(frame.pixels, self._labels)
        boxes, scores = self._results[frame]
        return boxes, scores[:, [self._labels.index(label) for label in labels]]
