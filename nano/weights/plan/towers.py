"""Plans the tensors of a vision tower and its head."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nano.architectures.spec import (
    AttentionPooling,
    DetectionHead,
    Projector,
    TextEncoder,
    TokenPooling,
    VisionTower,
)
from nano.weights.method import DENSE, QuantMethod
from nano.weights.plan.attention import plan_attention_out, qkv_rows
from nano.weights.plan.clamped import plan_clamped_stack
from nano.weights.plan.feed_forward import plan_mlp
from nano.weights.plan.layers import plan_stack
from nano.weights.plan.tensors import (
    Plans,
    Sources,
    TensorPlan,
    pad,
    plan_linear,
    plan_matrix,
    plan_norm,
    plan_vector,
    span,
)
from nano.weights.schemes import Scheme


def _projector(head: Projector, tower: VisionTower, method: QuantMethod, part: str = "projector") -> Plans:
    name = f"{tower.name}.{part}"
    inputs = tower.stack.width * (1 if tower.merging == "average" else tower.merge**2)
    columns = pad(np.arange(inputs).reshape(-1, tower.stack.width)).ravel()
    if head.norm:
        stack = replace(tower.stack, norm=head.own_norm or tower.stack.norm)
        yield from plan_norm(f"{name}.norm", head.norm, stack, inputs)
    elif head.norm is not None:
        yield replace(plan_vector(f"{name}.norm", {}, columns), shift=np.ones(len(columns), np.float32))
    if head.first:
        first: Sources = {head.first: (head.hidden_width, inputs)}
        yield from plan_linear(f"{name}.first", first, span(head.hidden_width), columns, method, head.bias)
        inputs = head.hidden_width
        columns = span(head.hidden_width)
    rows = span(head.out_width)
    if head.bare:
        yield TensorPlan(name, {head.last: (inputs, head.out_width)}, rows, columns, method, transposed=True)
    else:
        yield from plan_linear(name, {head.last: (head.out_width, inputs)}, rows, columns, method, head.bias)


def plan_token_pooling(head: TokenPooling, encoder: VisionTower | TextEncoder, method: QuantMethod) -> Plans:
    """Plans the projection, which runs on a single row and so is never quantized."""
    shape = (head.out_width, encoder.stack.width)
    return plan_matrix(f"{encoder.name}.projection", head.projection, shape, DENSE, head.bias)


def _attention_pooling(head: AttentionPooling, tower: VisionTower, method: QuantMethod) -> Plans:
    name = f"{tower.name}.head"
    width = tower.stack.width
    (in_proj,) = head.attention.qkv
    rows = qkv_rows(head.attention)
    yield TensorPlan(f"{tower.name}.probe", {head.probe: (1, 1, width)}, span(1), span(width), DENSE)
    yield TensorPlan(f"{name}.qkv", {f"{in_proj}_weight": (3 * width, width)}, rows, span(width), method)
    yield plan_vector(f"{name}.qkv.bias", {f"{in_proj}_bias": (3 * width,)}, rows)
    yield from plan_attention_out(name, head.attention, tower.stack, method)
    yield from plan_norm(f"{name}.mlp_norm", head.mlp_norm, tower.stack)
    yield from plan_mlp(name, head.mlp, tower.stack, method)


def _detection_head(head: DetectionHead, tower: VisionTower, method: QuantMethod) -> Plans:
    """Plans the class head as one matrix, whose last two rows are the logits' shift and scale, and the box head."""
    name = tower.name
    width = tower.stack.width
    yield from plan_norm(f"{name}.head_norm", head.norm, tower.stack)
    classes = {head.class_embedding: head.out_width, head.logit_shift: 1, head.logit_scale: 1}
    sources: Sources = {source: (height, width) for source, height in classes.items()}
    yield from plan_linear(f"{name}.class_head", sources, span(head.out_width + 2), span(width), DENSE, bias=True)
    for number, (source, height) in enumerate(zip(head.box_layers, (width, width, 4), strict=True)):
        yield from plan_matrix(f"{name}.box_head.{number}", source, (height, width), DENSE, bias=True)


_HEADS: dict[type, Callable[[Any, VisionTower, QuantMethod], Plans]] = {
    Projector: _projector,
    TokenPooling: plan_token_pooling,
    AttentionPooling: _attention_pooling,
    DetectionHead: _detection_head,
}


def _class_token_and_first_norm(tower: VisionTower) -> Plans:
    """Plans the class token as a table where a kernel looks it up, and as a vector where the host adds it."""
    width = tower.stack.width
    if tower.class_embedding and not tower.feeds_decoder:
        yield TensorPlan(f"{tower.name}.class", {tower.class_embedding: (width,)}, span(1), span(width), DENSE)
    elif tower.class_embedding:
        yield plan_vector(f"{tower.name}.class", {tower.class_embedding: (width,)}, span(width))
    if tower.first_norm:
        yield from plan_norm(f"{tower.name}.first_norm", tower.first_norm, tower.stack)


def _patch_embedding(tower: VisionTower) -> Plans:
    """Plans a matrix whose columns are in the order of a convolution's weights, with the colours outermost."""
    name = f"{tower.name}.patch_embedding"
    width = tower.stack.width
    if tower.flat_patches:
        inputs = 3 * tower.patch_size**2
        columns = pad(np.arange(inputs).reshape(-1, 3).T.ravel())
        sources: Sources = {tower.patch_embedding: (width, inputs)}
        return plan_linear(name, sources, span(width), columns, DENSE, tower.has_patch_bias)
    frames = (tower.frames,) if tower.view == "native" else ()
    shape = (width, 3, *frames, tower.patch_size, tower.patch_size)
    return plan_matrix(name, tower.patch_embedding, shape, DENSE, tower.has_patch_bias)


class _StackedTables(TensorPlan):
    """The plan of a matrix whose source is several tables in one tensor, as [tables, rows, columns]."""

    def _height(self, shape: tuple[int, ...]) -> int:
        return shape[0] * shape[1]


def _position_embedding(tower: VisionTower) -> Plans:
    """Plans the table. Of one for x and one for y, only the rows that a tile can reach are kept."""
    name = f"{tower.name}.position_embedding"
    width = tower.stack.width
    if tower.position_rule != "by_axis":
        yield from plan_matrix(name, tower.position_embedding, (tower.positions, width), DENSE)
        return
    reached = np.arange(tower.positions // 2)
    rows = pad(np.concatenate([reached, tower.position_side + reached]))
    yield _StackedTables(name, {tower.position_embedding: (2, tower.position_side, width)}, rows, span(width), DENSE)


def plan_vision_tower(tower: VisionTower, scheme: Scheme) -> Plans:
    name = tower.name
    yield from _patch_embedding(tower)
    yield from _position_embedding(tower)
    plan_layers = plan_clamped_stack if tower.clamped else plan_stack
    parts = [_class_token_and_first_norm(tower), plan_layers(name, tower.stack, scheme.vision)]
    if not tower.feeds_decoder:  # the bundle format has these two the other way round
        parts.reverse()
    for part in parts:
        yield from part
    yield from _HEADS[type(tower.head)](tower.head, tower, scheme.vision)
    for number, (_, projector) in enumerate(tower.taps):
        yield from _projector(projector, tower, scheme.vision, f"tap{number}")
