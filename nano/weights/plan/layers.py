"""Plans the tensors of a stack's layers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nano.architectures.spec import (
    Attention,
    Experts,
    GatedDelta,
    LayerInputGate,
    Mlp,
    ShortConvolution,
    Stack,
)
from nano.weights.method import QuantMethod
from nano.weights.plan.attention import plan_attention, plan_cross_attention
from nano.weights.plan.feed_forward import plan_experts, plan_mlp
from nano.weights.plan.recurrent import plan_gated_delta, plan_short_convolution
from nano.weights.plan.tensors import (
    Plans,
    plan_matrix,
    plan_norm,
    plan_vector,
)

_LAYER_PARTS: dict[type, Callable[[str, Any, Stack, QuantMethod], Plans]] = {
    Attention: plan_attention,
    ShortConvolution: plan_short_convolution,
    GatedDelta: plan_gated_delta,
    Mlp: plan_mlp,
    Experts: plan_experts,
}
"""The planner of each kind of mixer and feed-forward part."""


def _input_gate(name: str, gate: LayerInputGate, stack: Stack, method: QuantMethod) -> Plans:
    yield from plan_matrix(f"{name}.input_gate", gate.gate, (gate.width, stack.width), method)
    yield from plan_matrix(f"{name}.input_out", gate.projection, (stack.width, gate.width), method)
    yield from plan_norm(f"{name}.input_out.norm", gate.norm, stack)


def plan_stack(name: str, stack: Stack, method: QuantMethod) -> Plans:
    for number, layer in enumerate(stack.layers):
        prefix = f"{name}.{number}"
        if layer.mixer_norm:
            yield from plan_norm(f"{prefix}.attention_norm", layer.mixer_norm, stack)
        yield from _LAYER_PARTS[type(layer.mixer)](prefix, layer.mixer, stack, method)
        if layer.cross_attention:
            yield from plan_cross_attention(f"{prefix}.cross", layer.cross_attention, stack, method)
        yield from plan_norm(f"{prefix}.mlp_norm", layer.feed_forward_norm, stack)
        yield from _LAYER_PARTS[type(layer.feed_forward)](prefix, layer.feed_forward, stack, method)
        for matrix, norm in zip(("attention_out", "down"), layer.post_norms, strict=False):
            yield from plan_norm(f"{prefix}.{matrix}.norm", norm, stack)
        if layer.input_gate:
            yield from _input_gate(prefix, layer.input_gate, stack, method)
        if layer.scalar:
            yield plan_vector(f"{prefix}.scalar", {layer.scalar: (1,)}, np.arange(1))
    if stack.final_norm:
        yield from plan_norm(f"{name}.final_norm", stack.final_norm, stack)


def count_indexes(stack: Stack) -> int:
    """Returns roughly how many distinct rows and columns a stack's matrices have, without planning any."""
    count = 0
    experts = set()
    for layer in stack.layers:
        mixer = layer.mixer
        count += stack.width
        if isinstance(mixer, Attention):
            count += (mixer.heads + 2 * mixer.kv_heads) * mixer.padded_head_dim
            count += mixer.heads * mixer.position_bias.reach if mixer.position_bias else 0
        else:
            count += mixer.taps * (mixer.qkv_width if isinstance(mixer, GatedDelta) else stack.width)
        part = layer.feed_forward
        if isinstance(part, Experts):
            count += 32 * part.stored  # for the names of their tensors
            experts.add(part.stored * (2 * part.expert.hidden_width + stack.width))  # which the layers share
        else:
            count += part.hidden_width
        count += layer.input_gate.width if layer.input_gate else 0
    return count + sum(experts)
