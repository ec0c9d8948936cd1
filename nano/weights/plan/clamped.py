"""Plans Gemma 4's vision layers, in which every matrix has bounds on its inputs and on its outputs.

Projections that other stacks fuse stay apart here, since each has bounds of its own on the input that they share.
"""

from dataclasses import dataclass

import numpy as np

from nano.architectures.spec import Layer, Stack
from nano.arrays import Array
from nano.weights.checkpoint import Checkpoint
from nano.weights.method import QuantMethod
from nano.weights.plan.attention import plan_attention, qkv_rows
from nano.weights.plan.tensors import PAD, Plans, TensorPlan, plan_matrix, plan_norm, span

_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class _Bounds(TensorPlan):
    """The plan of a vector with each column's lower bound, and then each one's upper bound. Both may be infinite."""

    def read(self, checkpoint: Checkpoint, start: int, stop: int) -> Array:
        bounds = np.clip([checkpoint.find(name).bound() for name in self.sources], -_LARGEST, _LARGEST)
        wanted = self.rows[start:stop]
        return np.where(wanted == PAD, 0, bounds[wanted]).astype(np.float32)[:, None]


def _bounds(matrix: TensorPlan, side: str, indexes: Array) -> TensorPlan:
    """Plans the bounds of a matrix's "input" or "output". Those of padding are 0."""
    (weights,) = matrix.sources
    module = weights.removesuffix(".linear.weight")
    rows = np.concatenate([np.where(indexes == PAD, PAD, source) for source in (0, 1)])
    sources = dict.fromkeys((f"{module}.{side}_min", f"{module}.{side}_max"), ())
    return _Bounds(f"{matrix.name}.{side}_bounds", {**sources}, rows, np.arange(1), None)


def _with_bounds(*matrices: TensorPlan) -> Plans:
    for matrix in matrices:
        yield _bounds(matrix, "input", matrix.columns)
        yield matrix
        yield _bounds(matrix, "output", matrix.rows)


def _attention(name: str, layer: Layer, stack: Stack, method: QuantMethod) -> Plans:
    attention = layer.attention
    heights = attention.head_dim * np.array([attention.heads, attention.kv_heads, attention.kv_heads])
    starts = np.cumsum(heights) - heights
    fused_rows = qkv_rows(attention)
    for part, source, start, height in zip("qkv", attention.qkv, starts, heights.tolist(), strict=True):
        rows = fused_rows[start : start + height] - start
        sources: dict[str, tuple[int, ...]] = {f"{source}.weight": (height, stack.width)}
        yield from _with_bounds(TensorPlan(f"{name}.{part}", sources, rows, span(stack.width), method))
    _, head_norms, out = plan_attention(name, attention, stack, method)
    yield head_norms
    yield from _with_bounds(out)


def _mlp(name: str, layer: Layer, stack: Stack, method: QuantMethod) -> Plans:
    mlp = layer.mlp
    for part, source in zip(("gate", "up"), mlp.up, strict=True):
        yield from _with_bounds(*plan_matrix(f"{name}.{part}", source, (mlp.hidden_width, stack.width), method))
    yield from _with_bounds(*plan_matrix(f"{name}.down", mlp.down, (stack.width, mlp.hidden_width), method))


def plan_clamped_stack(name: str, stack: Stack, method: QuantMethod) -> Plans:
    for number, layer in enumerate(stack.layers):
        prefix = f"{name}.{number}"
        after_attention, after_mlp = layer.post_norms
        assert layer.mixer_norm
        yield from plan_norm(f"{prefix}.attention_norm", layer.mixer_norm, stack)
        yield from _attention(prefix, layer, stack, method)
        yield from plan_norm(f"{prefix}.attention_out.norm", after_attention, stack)
        yield from plan_norm(f"{prefix}.mlp_norm", layer.feed_forward_norm, stack)
        yield from _mlp(prefix, layer, stack, method)
        yield from plan_norm(f"{prefix}.down.norm", after_mlp, stack)
