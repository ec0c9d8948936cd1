"""Plans the tensors of a stack's layers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nano.architectures.spec import (
    Attention,
    Mlp,
    Stack,
)
from nano.weights.layout import TILE
from nano.weights.method import QuantMethod
from nano.weights.plan.attention import plan_attention, plan_cross_attention
from nano.weights.plan.tensors import Plans, Sources, pad, plan_linear, plan_norm, projections, span


def plan_mlp(name: str, mlp: Mlp, stack: Stack, method: QuantMethod) -> Plans:
    parts = 2 if mlp.gated else 1
    up = projections(mlp.up, [mlp.hidden_width] * parts, stack.width)
    down: Sources = {mlp.down: (stack.width, mlp.hidden_width)}
    # A gate's tile lies just before the tile that it multiplies, so that one task has both.
    up_rows = pad(np.arange(parts * mlp.hidden_width).reshape(parts, -1))
    up_rows = up_rows.reshape(parts, -1, TILE).swapaxes(0, 1).ravel()
    residual = span(stack.width)
    yield from plan_linear(f"{name}.up", up, up_rows, residual, method, mlp.bias, mlp.transposed)
    yield from plan_linear(f"{name}.down", down, residual, span(mlp.hidden_width), method, mlp.bias, mlp.transposed)


_LAYER_PARTS: dict[type, Callable[[str, Any, Stack, QuantMethod], Plans]] = {Attention: plan_attention, Mlp: plan_mlp}
"""The planner of each kind of mixer and feed-forward part."""


def plan_stack(name: str, stack: Stack, method: QuantMethod) -> Plans:
    for number, layer in enumerate(stack.layers):
        prefix = f"{name}.{number}"
        yield from plan_norm(f"{prefix}.attention_norm", layer.mixer_norm, stack)
        yield from _LAYER_PARTS[type(layer.mixer)](prefix, layer.mixer, stack, method)
        if layer.cross_attention:
            yield from plan_cross_attention(f"{prefix}.cross", layer.cross_attention, stack, method)
        yield from plan_norm(f"{prefix}.mlp_norm", layer.feed_forward_norm, stack)
        yield from _LAYER_PARTS[type(layer.feed_forward)](prefix, layer.feed_forward, stack, method)
        for matrix, norm in zip(("attention_out", "down"), layer.post_norms, strict=False):
            yield from plan_norm(f"{prefix}.{matrix}.norm", norm, stack)
    if stack.final_norm:
        yield from plan_norm(f"{name}.final_norm", stack.final_norm, stack)
