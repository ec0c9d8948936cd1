"""`DetectorModel`, which finds the objects that a text names. docs/detector.md is its manual."""

import os
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from nano.arguments import as_list
from nano.arrays import Array
from nano.engines.towers import Predictions
from nano.errors import ContextError, InputError, ModelError
from nano.media.pictures import apply_to
from nano.model.compiled_detector import CompiledDetector, decode_boxes, score_texts
from nano.model.detections import DEFAULT_THRESHOLD, Detection, check_threshold, select_detections
from nano.model.encoder_model import EncoderModel, parse_encoder_options
from nano.model.options import LoadOptions
from nano.model.sharing import Shared
from nano.prompt.encoder_inputs import MAX_CHARACTERS_PER_TOKEN
from nano.weights.source import CheckpointSource

__all__ = ["DEFAULT_DETECTOR", "DEFAULT_THRESHOLD", "Detection", "DetectorModel", "parse_options", "select_detections"]

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
MAX_LABELS = 2048
"""The most labels in one call. A model also remembers the vectors of that many."""


def parse_options(given: dict[str, Any]) -> LoadOptions:
    """Checks the load options of a detector, without loading it."""
    return parse_encoder_options("detector", given)


class DetectorModel(EncoderModel):
    """An OWL-ViT model. Any number of threads may use one at the same time."""

    _shared: ClassVar[Shared["DetectorModel"]] = Shared(EncoderModel._is_open)

    parse_options = staticmethod(parse_options)

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_DETECTOR, **options: Any) -> None:
        parsed = parse_options(options)
        source = CheckpointSource.parse(model, options.get("api_token"), parsed.revision)
        self.name = str(source.folder or source.name)
        self._detector = CompiledDetector(source, parsed)
        super().__init__(self._detector.close)
        self.max_side = self._detector.max_side
        """The longest side beyond which a larger picture shows the model nothing more."""
        self._label_vectors: OrderedDict[tuple[int, ...], Array] = OrderedDict()
        """The vectors of labels by their tokens, with the least recently used first."""

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str] = DEFAULT_DETECTOR, use_cache: bool = False, **options: Any
    ) -> "DetectorModel":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        if not use_cache:
            return DetectorModel(model, **options)
        key = (CheckpointSource.parse(model), parse_options(options))
        return DetectorModel._shared.get(key, lambda: DetectorModel(model, **options))

    def _tokenize(self, label: str) -> tuple[int, ...]:
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"A label must be a text such as 'a car', not {label!r}.")
        limit = self._detector.max_tokens
        is_huge = len(label) > MAX_CHARACTERS_PER_TOKEN * limit
        # The pad token is "!", so control tokens must be matched for a label to be read as transformers reads it.
        tokens = [] if is_huge else self._detector.tokenize(label, literal=False)
        if is_huge or len(tokens) > limit:
            raise ContextError(f"The label {label!r} is over the {limit} tokens that {self.name} reads. Shorten it.")
        if tokens[-1] in tokens[:-1]:  # The model stops reading at the first end token.
            raise InputError(f"The label {label!r} holds the model's end token. Leave that out.")
        return tuple(tokens)

    def _tokenize_all(self, labels: str | Sequence[str]) -> list[tuple[int, ...]]:
        texts = as_list(labels)
        if not 0 < len(texts) <= MAX_LABELS:
            raise InputError(f"Give from 1 to {MAX_LABELS} labels, such as ['a person', 'a car'], not {len(texts)}.")
        return [self._tokenize(text) for text in texts]

    def check_labels(self, labels: str | Sequence[str]) -> None:
        """Raises InputError unless the model can read these labels. A label that is too long is never truncated."""
        self._tokenize_all(labels)

    def _label_vector(self, tokens: tuple[int, ...]) -> Array:
        with self._turn():
            vectors = self._label_vectors
            if tokens not in vectors:
                vectors[tokens] = self._detector.embed_tokens(list(tokens))
            vectors.move_to_end(tokens)
            if len(vectors) > MAX_LABELS:
                vectors.popitem(last=False)
            return vectors[tokens]

    def _predict(self, image: Image.Image) -> Predictions:
        with self._turn():
            return self._detector.predict(image)

    def score_boxes(self, picture: Any, labels: str | Sequence[str]) -> tuple[Array, Array]:
        """Returns all of the model's boxes [n, 4], clipped to the picture, and their scores [n, len(labels)]."""
        tokens = self._tokenize_all(labels)
        predictions = apply_to(picture, self._predict)
        texts = np.stack([self._label_vector(each) for each in tokens])
        if not all(np.isfinite(values).all() for values in (*predictions, texts)):
            raise ModelError(f"The output of {self.name} is not finite. Its weights are out of range.")
        return decode_boxes(predictions).clip(0, 1), score_texts(predictions, texts)

    def detect(
        self, picture: Any, labels: str | Sequence[str], threshold: float = DEFAULT_THRESHOLD
    ) -> list[Detection]:
        """Returns the objects in a path, URL, PIL image or array that fit one of the labels, best first."""
        check_threshold(threshold)
        return select_detections(*self.score_boxes(picture, labels), labels, threshold)
