"""Plans all of a model's tensors."""

from collections.abc import Callable
from typing import Any

from nano.architectures.spec import (
    AudioEncoder,
    BidirectionalEncoder,
    Component,
    Decoder,
    ModelSpec,
    SequenceClassifier,
    TextEncoder,
    VisionTower,
)
from nano.architectures.spec.draft_heads import DraftLayer
from nano.errors import ModelError
from nano.weights.plan.decoder import plan_decoder
from nano.weights.plan.encoders import plan_audio_encoder, plan_bidirectional_encoder, plan_text_encoder
from nano.weights.plan.layers import count_indexes
from nano.weights.plan.tensors import Plans, TensorPlan
from nano.weights.plan.towers import plan_vision_tower
from nano.weights.schemes import Scheme

_MOST_INDEXES = 12_000_000
"""A plan has an index for each row and column, so its size is limited too. Llama 3.1 405B has 11 million."""


_COMPONENTS: dict[type, Callable[[Any, Scheme], Plans]] = {
    Decoder: plan_decoder,
    VisionTower: plan_vision_tower,
    TextEncoder: plan_text_encoder,
    AudioEncoder: plan_audio_encoder,
    BidirectionalEncoder: plan_bidirectional_encoder,
}


def _count_indexes(component: Component) -> int:
    """Returns roughly how many distinct rows and columns a component's matrices have."""
    width = component.stack.width
    count = count_indexes(component.stack)
    if isinstance(component, VisionTower):
        patch = 3 * component.frames * component.patch_size**2
        projectors = (1 + len(component.taps)) * component.merge**2 * width
        return count + patch + component.positions + projectors + component.head.out_width
    if isinstance(component, AudioEncoder):
        return count + component.taps * (component.mel_bins + width) + component.positions
    if isinstance(component, BidirectionalEncoder):
        labels = component.head.labels if isinstance(component.head, SequenceClassifier) else 0
        return count + component.vocab_size + component.max_positions + component.token_types + labels
    positions = component.max_positions if component.position_embedding else 0
    outputs = component.head.out_width if isinstance(component, TextEncoder) else 0
    if isinstance(component, Decoder) and isinstance(head := component.draft_head, DraftLayer):
        count += 2 * count_indexes(head.stack) + head.vocab_size + len(head.taps) * width
    return count + component.vocab_size + positions + outputs


def plan_tensors(spec: ModelSpec, scheme: Scheme) -> list[TensorPlan]:
    """Plans all of a model's tensors, in the order that a step reads them, so that prefetching runs on across them."""
    if sum(map(_count_indexes, spec.components)) > _MOST_INDEXES:
        raise ModelError("config.json describes a model that is far too large to run. Check its sizes.")
    scheme = scheme.for_model(spec)
    return [plan for component in spec.components for plan in _COMPONENTS[type(component)](component, scheme)]
