"""`DetectorModel`, which finds the objects that a text names. docs/detector.md is its manual."""

import os
from collections.abc import Sequence
from typing import Any

from nano.arrays import Array
from nano.errors import ModelError, unknown
from nano.model.detections import DEFAULT_THRESHOLD, Detection, select_detections
from nano.model.options import LoadOptions, LoadTrait, load_options_with

__all__ = ["DEFAULT_DETECTOR", "DEFAULT_THRESHOLD", "Detection", "DetectorModel", "parse_options", "select_detections"]

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
OPTIONS = load_options_with(LoadTrait.CLIP)


def parse_options(given: dict[str, Any]) -> LoadOptions:
    """Checks the load options of a detector, which takes only those in OPTIONS."""
    for name in given:
        if name not in OPTIONS:
            raise unknown("detector option", name, OPTIONS)
    return LoadOptions.parse({name: given.get(name) for name in OPTIONS if name != "api_token"})


class DetectorModel:
    """An OWL-ViT model. Any number of threads may use one at the same time."""

    name: str
    max_side: int
    """The longest side beyond which a larger picture shows the model nothing more."""

    parse_options = staticmethod(parse_options)

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str] = DEFAULT_DETECTOR, use_cache: bool = False, **options: Any
    ) -> "DetectorModel":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        parse_options(options)
        raise ModelError("The compiled engine does not run detectors yet.")

    def close(self) -> None:
        """Frees the model without waiting for the garbage collector."""

    def check_labels(self, labels: Sequence[str]) -> None:
        """Raises InputError unless `labels` is a list of texts that are short enough for the model."""
        raise NotImplementedError

    def score_boxes(self, picture: Any, labels: Sequence[str]) -> tuple[Array, Array]:
        """Returns all of the model's boxes [n, 4], and their scores [n, len(labels)]."""
        raise NotImplementedError

    def detect(self, picture: Any, labels: Sequence[str], threshold: float = DEFAULT_THRESHOLD) -> list[Detection]:
        """Returns the objects in a path, URL, PIL image or array that fit one of the labels, best first."""
        return select_detections(*self.score_boxes(picture, labels), labels, threshold)
