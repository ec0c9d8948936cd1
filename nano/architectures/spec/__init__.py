"""The description of a model: named components, each with a stack of layer specs.

Fields that name a weight hold its name in the checkpoint. A component's own name begins the names of its tensors and
buffers in a bundle, and so is part of the stored format.
"""

from nano.architectures.spec.decoder import Decoder
from nano.architectures.spec.encoders import AudioEncoder, TextEncoder
from nano.architectures.spec.layers import (
    Activation,
    Attention,
    CrossAttention,
    FeedForward,
    Layer,
    Mixer,
    Mlp,
    Norm,
    Rotary,
    Stack,
)
from nano.architectures.spec.model import Component, ModelSpec, Renames, renamed
from nano.architectures.spec.towers import AttentionPooling, DetectionHead, Head, Projector, TokenPooling, VisionTower

__all__ = [
    "Activation",
    "Attention",
    "AttentionPooling",
    "AudioEncoder",
    "Component",
    "CrossAttention",
    "Decoder",
    "DetectionHead",
    "FeedForward",
    "Head",
    "Layer",
    "Mixer",
    "Mlp",
    "ModelSpec",
    "Norm",
    "Projector",
    "Renames",
    "Rotary",
    "Stack",
    "TextEncoder",
    "TokenPooling",
    "VisionTower",
    "renamed",
]
