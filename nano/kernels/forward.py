"""Traces a model's forward pass, which is described once for every architecture and target.

The names of its routines and buffers are part of the bundle format: an engine runs programs that older releases traced.
"""

from collections.abc import Callable
from typing import Any

from nano.architectures.spec import AudioEncoder, BidirectionalEncoder, Decoder, ModelSpec, TextEncoder, VisionTower
from nano.kernels.audio import trace_audio_encoder
from nano.kernels.decoder import trace_decoder
from nano.kernels.text import trace_bidirectional_encoder, trace_text_encoder
from nano.kernels.towers import trace_vision_tower
from nano.kernels.trace import Lowering, Trace
from nano.kernels.transformer import Matrices

_COMPONENTS: dict[type, Callable[[Trace, Any, Matrices], None]] = {
    Decoder: trace_decoder,
    VisionTower: trace_vision_tower,
    TextEncoder: trace_text_encoder,
    AudioEncoder: trace_audio_encoder,
    BidirectionalEncoder: trace_bidirectional_encoder,
}


def trace_model(spec: ModelSpec, matrices: Matrices, lower: Lowering | None = None, kv_dtype: str = "float16") -> Trace:
    """Traces every component. Without a target's `lower` the trace has no kernels, and needs no TVM."""
    trace = Trace(lower, kv_dtype)
    for component in spec.components:
        _COMPONENTS[type(component)](trace, component, matrices)
    return trace
