"""Runs OWL-ViT on the compiled engine, and turns its head's output into boxes and scores."""

import math

import numpy as np
from PIL import Image

from nano.architectures.families import read_detector_spec
from nano.arrays import Array
from nano.engines.towers import Predictions, TowerRunner
from nano.model.compiled_encoders import CompiledEncoders
from nano.model.options import LoadOptions
from nano.weights.source import CheckpointSource

_LOGIT_EPS = 1e-4
_NORM_EPS = 1e-6


class CompiledDetector(CompiledEncoders):
    """OWL-ViT's vision tower and text encoder on the compiled engine."""

    def __init__(self, source: CheckpointSource, options: LoadOptions) -> None:
        super().__init__(source, options, read_detector_spec)

    def predict(self, image: Image.Image) -> Predictions:
        self._engine.encode_tile(self._square.cut(image))
        return self._engine.runner(TowerRunner).read_predictions()


def _sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)), np.float32)


def _unit_length(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _NORM_EPS))


def _box_bias(patches: int) -> Array:
    """Returns the logits of each patch's default box, which has the patch's size and is centred on its far corner."""
    side = math.isqrt(patches)
    rows, columns = np.divmod(np.arange(patches), side)
    size = np.ones(patches)
    boxes = np.stack([columns + 1, rows + 1, size, size], axis=1) / side
    return np.asarray(np.log(boxes + _LOGIT_EPS) - np.log1p(_LOGIT_EPS - boxes))


def decode_boxes(predictions: Predictions) -> Array:
    """Returns each patch's box as left, top, right and bottom, in fractions. A box may reach past the picture."""
    offsets = predictions.box_offsets
    centres, sizes = np.split(_sigmoid(offsets + _box_bias(len(offsets))), 2, axis=1)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def score_texts(predictions: Predictions, texts: Array) -> Array:
    """Returns how well each of the texts' vectors fits each patch's box, from 0 to 1."""
    # A matrix product would wake BLAS's threads, which then spin on the engine's cores.
    cosines = np.einsum("pd,td->pt", _unit_length(predictions.class_embeddings), _unit_length(texts))
    raw_scales = predictions.logit_scales
    scales = np.maximum(raw_scales, 0) + np.exp(np.minimum(raw_scales, 0))  # ELU plus 1
    return _sigmoid((cosines + predictions.logit_shifts) * scales)
