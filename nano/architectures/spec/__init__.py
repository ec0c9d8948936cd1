"""The description of a model: named components, each with a stack of layer specs.

Fields that name a weight hold its name in the checkpoint. A component's own name begins the names of its tensors and
buffers in a bundle, and so is part of the stored format.
"""

from nano.architectures.spec.decoder import Decoder, LayerEmbeddings
from nano.architectures.spec.encoders import (
    AudioEncoder,
    BidirectionalEncoder,
    PositionTable,
    SequenceClassifier,
    SpanPredictor,
    TextEncoder,
)
from nano.architectures.spec.layers import (
    Activation,
    Attention,
    CrossAttention,
    Experts,
    FeedForward,
    GatedDelta,
    Layer,
    LayerInputGate,
    Mixer,
    Mlp,
    Norm,
    PositionBias,
    Rotary,
    ShortConvolution,
    Stack,
)
from nano.architectures.spec.model import Component, ModelSpec, Renames, renamed
from nano.architectures.spec.towers import AttentionPooling, DetectionHead, Head, Projector, TokenPooling, VisionTower

__all__ = [
    "Activation",
    "Attention",
    "AttentionPooling",
    "AudioEncoder",
    "BidirectionalEncoder",
    "Component",
    "CrossAttention",
    "Decoder",
    "DetectionHead",
    "Experts",
    "FeedForward",
    "GatedDelta",
    "Head",
    "Layer",
    "LayerEmbeddings",
    "LayerInputGate",
    "Mixer",
    "Mlp",
    "ModelSpec",
    "Norm",
    "PositionBias",
    "PositionTable",
    "Projector",
    "Renames",
    "Rotary",
    "SequenceClassifier",
    "ShortConvolution",
    "SpanPredictor",
    "Stack",
    "TextEncoder",
    "TokenPooling",
    "VisionTower",
    "renamed",
]
