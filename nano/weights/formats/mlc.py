"""Reads the weights that MLC-LLM has converted and quantized."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nano.arrays import Array, ceil_div
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.formats.base import (
    WORD_DTYPES,
    Format,
    Packed,
    RowReader,
    Settings,
    even_groups,
    interleaved_nibbles,
    packed_along_inputs,
)
from nano.weights.method import DENSE, QuantMethod
from nano.weights.plan import TensorPlan
from nano.weights.schemes import SCHEMES
from nano.weights.stored import StoredTensor

_SCHEMES = ("q4f16_1", "q4f16_0", "q4f32_1", "q4f16_ft", "q0f16")
_GROUP = 32
_FUSED = (("q_proj", "qkv_proj"), ("q_proj", "c_attn"), ("gate_proj", "gate_up_proj"))
"""The first of the projections that MLC stacks, and its name for the stack."""
_PHI3_NAMES = {
    "model.embed_tokens": "transformer.embd",
    "model.norm": "transformer.norm",
    "model.layers": "transformer.h",
    "input_layernorm": "ln",
    "self_attn.o_proj": "mixer.out_proj",
    "self_attn": "mixer",
}


def _has(checkpoint: Checkpoint, name: str) -> bool:
    return name in checkpoint.tensors or name.replace(".weight", ".q_weight") in checkpoint.tensors


def _as_phi3(name: str) -> str:
    for ours, theirs in _PHI3_NAMES.items():
        name = name.replace(ours, theirs)
    return name


def _candidate_sources(plan: TensorPlan) -> Iterator[dict[str, tuple[int, ...]]]:
    """Yields the names and shapes that MLC may have for a tensor's sources: our own, Phi-3's, or one fused stack."""
    yield plan.sources
    yield {_as_phi3(name): shape for name, shape in plan.sources.items()}
    first, shape = next(iter(plan.sources.items()))
    for part, stack in _FUSED:
        if part in first:
            total_height = sum(height for height, *_ in plan.sources.values())
            yield {first.replace(part, stack): (total_height, *shape[1:])}


def _centred(tensor: StoredTensor, axis: int, inputs: int) -> RowReader:
    """Reads levels and adds 1, since zero is level 7 of MLC's 15, and level 8 of our 16."""
    stored = packed_along_inputs(tensor, axis, 4, inputs)

    def read(rows: Array) -> Array:
        levels = stored(rows)
        if levels.max() == 15:
            raise ModelError(f"{tensor.name} in {tensor.path} holds a level that MLC never writes. Download it again.")
        return np.asarray(levels + np.uint8(1))

    return read


class Mlc(Format):
    """MLC-LLM's schemes, whose tensors may be fused or renamed."""

    def __init__(self, settings: Settings) -> None:
        self.scheme = settings.option("scheme", None, _SCHEMES)
        self.name = f"mlc-{self.scheme}"
        self.layers = self.head = DENSE if self.scheme == "q0f16" else QuantMethod(4)
        if self.scheme == "q0f16":
            self.rest = SCHEMES["q0f16"]

    def adapt(self, plan: TensorPlan, checkpoint: Checkpoint) -> TensorPlan:
        found = (sources for sources in _candidate_sources(plan) if all(_has(checkpoint, name) for name in sources))
        return replace(plan, sources=next(found, plan.sources), plus=0.0)  # MLC has already added 1 to Gemma's norms

    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        levels = checkpoint.tensors.get(f"{layer}.q_weight")
        if not levels:
            return None
        if levels.dtype == "I8":  # q4f16_ft, which uses q4f16_1 for some layers
            levels.expect((inputs, outputs // 2), ["I8"])
            scales = checkpoint.expect(f"{layer}.q_scale", (1, outputs))
            nibbles = interleaved_nibbles(levels, outputs, inputs)
            return Packed(4, even_groups(inputs, -1), nibbles, partial(scales.take, axis=1))
        is_transposed = self.scheme == "q4f16_0" and not layer.endswith(("embed_tokens", "embd"))
        axis = 1 if is_transposed else 0
        count = ceil_div(inputs, _GROUP)
        words = count * _GROUP // 8
        levels.expect((words, outputs) if is_transposed else (outputs, words), WORD_DTYPES)
        scales = checkpoint.expect(f"{layer}.q_scale", (count, outputs) if is_transposed else (outputs, count))
        return Packed(4, even_groups(inputs, _GROUP), _centred(levels, axis, inputs), partial(scales.take, axis=axis))
