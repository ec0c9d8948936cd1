"""Plans the tensors of the mixers that keep a state."""

import numpy as np

from nano.architectures.spec import GatedDelta, ShortConvolution, Stack
from nano.weights.method import DENSE, QuantMethod
from nano.weights.plan.tensors import Plans, Sources, pad, plan_linear, plan_matrix, plan_vector, span


def _depthwise(name: str, source: str, channels: int, taps: int, bias: bool = False) -> Plans:
    """Plans a depthwise convolution's weights as [taps, channels]."""
    rows = pad(np.arange(channels * taps).reshape(channels, taps).T).ravel()
    yield plan_vector(name, {f"{source}.weight": (channels, 1, taps)}, rows)
    if bias:
        yield plan_vector(f"{name}.bias", {f"{source}.bias": (channels,)}, span(channels))


def plan_short_convolution(name: str, mixer: ShortConvolution, stack: Stack, method: QuantMethod) -> Plans:
    width = stack.width
    rows = pad(np.arange(3 * width).reshape(3, width)).ravel()
    sources: Sources = {mixer.projection: (3 * width, width)}
    yield from plan_linear(f"{name}.qkv", sources, rows, span(width), method, mixer.bias)
    yield from _depthwise(f"{name}.convolution", mixer.convolution, width, mixer.taps, mixer.bias)
    yield from plan_matrix(f"{name}.attention_out", mixer.out, (width, width), method, mixer.bias)


def plan_gated_delta(name: str, mixer: GatedDelta, stack: Stack, method: QuantMethod) -> Plans:
    """Plans the rule's own gates without rounding. They are small, and an error in a decay grows with every row."""
    root = mixer.root
    width = stack.width
    heads = mixer.value_heads
    yield from plan_matrix(f"{name}.qkv", f"{root}.in_proj_qkv", (mixer.qkv_width, width), method)
    yield from plan_matrix(f"{name}.attention_gate", f"{root}.in_proj_z", (mixer.value_width, width), method)
    gates: Sources = {f"{root}.in_proj_a": (heads, width), f"{root}.in_proj_b": (heads, width)}
    yield from plan_linear(f"{name}.delta_gates", gates, span(2 * heads), span(width), DENSE)
    yield from _depthwise(f"{name}.convolution", f"{root}.conv1d", mixer.qkv_width, mixer.taps)
    decay: Sources = {f"{root}.A_log": (heads,), f"{root}.dt_bias": (heads,)}
    yield plan_vector(f"{name}.decay", decay, np.arange(2 * heads))
    yield plan_vector(f"{name}.head_norms", {f"{root}.norm.weight": (mixer.value_size,)}, span(mixer.value_size))
    yield from plan_matrix(f"{name}.attention_out", f"{root}.out_proj", (width, mixer.value_width), method)
