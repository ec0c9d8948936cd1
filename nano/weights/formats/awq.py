"""Reads AWQ checkpoints, from either of their two writers: AutoAWQ, and the paper's own llm-awq."""

from functools import partial

import numpy as np

from nano.arrays import Array, ceil_div
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.formats.base import (
    GPTQMODEL_EXTRAS,
    USE_ORIGINAL,
    WORD_DTYPES,
    Format,
    Packed,
    RowReader,
    Settings,
    even_groups,
    interleaved_nibbles,
    packed_along_inputs,
    packed_along_outputs,
)
from nano.weights.method import QuantMethod
from nano.weights.stored import FLOATS, StoredTensor

_NIBBLE_OF_OUTPUT = (0, 4, 1, 5, 2, 6, 3, 7)
"""AutoAWQ packs 8 outputs in a word, and output i is in this nibble of it."""


class AutoAwq(Format):
    """AutoAWQ's GEMM layout, in which levels and zero points are packed along the outputs."""

    name = "autoawq"
    scheme = "awq"
    layers = QuantMethod(4, zero_points=True)

    def __init__(self, settings: Settings) -> None:
        for key in ("bits", "w_bit"):
            settings.option(key, 4, [4])
        for key in ("version", "format", "checkpoint_format"):
            settings.option(key, "gemm", ["gemm"])
        settings.forbid(*GPTQMODEL_EXTRAS)
        if settings.values.get("backend") == "llm-awq":
            raise settings.refuse("backend")
        self._group_size = settings.group_size("group_size", settings.group_size("q_group_size", 128))

    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        if f"{layer}.qweight" not in checkpoint.tensors:
            return None
        groups = even_groups(inputs, self._group_size)
        words = ceil_div(outputs, 8)
        count = int(groups[-1]) + 1
        levels = checkpoint.expect(f"{layer}.qweight", (inputs, words), WORD_DTYPES)
        zeros = checkpoint.expect(f"{layer}.qzeros", (count, words), WORD_DTYPES)
        scales = checkpoint.expect(f"{layer}.scales", (count, outputs))
        read = partial(packed_along_outputs, axis=1, bits=4, order=_NIBBLE_OF_OUTPUT)
        return Packed(4, groups, read(levels), partial(scales.take, axis=1), read(zeros))


def _unscaled_zeros(scaled: StoredTensor, scales: RowReader) -> RowReader:
    """Recovers integer zero points from -scale * zero. The file's 16-bit rounding leaves no doubt about the integer."""

    def read(rows: Array) -> Array:
        divisors = scales(rows)
        zeros = -scaled.take(rows, 1) / np.where(divisors == 0, np.inf, divisors)
        if np.abs(zeros - np.clip(np.rint(zeros), 0, 15)).max() > 0.1:
            raise ModelError(f"{scaled.name} in {scaled.path} holds no zero points from 0 to 15. {USE_ORIGINAL}")
        return np.asarray(np.rint(zeros), np.uint8)

    return read


def _groups_in_use(scales: StoredTensor, outputs_axis: int, outputs: int, inputs: int) -> Array:
    """Returns each input's group. The file gives no group size, so this counts the scales that are not zero padding."""
    padded = scales.shape[1 - outputs_axis] if len(scales.shape) == 2 else 0
    scales.expect((padded, outputs) if outputs_axis else (outputs, padded), FLOATS)
    count = int(np.flatnonzero(scales.whole().any(outputs_axis)).max(initial=-1)) + 1
    if not count or inputs % count:
        raise ModelError(f"{scales.name} in {scales.path} has {count} groups, which do not divide {inputs} inputs.")
    return even_groups(inputs, inputs // count)


class LlmAwq(Format):
    """llm-awq's bare state dict, in the layout that its authors call v2 or in the one before."""

    name = "llm-awq"
    scheme = "awq"
    layers = QuantMethod(4, zero_points=True)

    def __init__(self, settings: Settings) -> None:
        """A bare state dict has no settings to check."""

    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        if f"{layer}.qweight" not in checkpoint.tensors:
            return None
        is_v2 = f"{layer}.scaled_zeros" in checkpoint.tensors
        stored = checkpoint.find(f"{layer}.scales")
        outputs_axis = 1 if is_v2 else 0
        groups = _groups_in_use(stored, outputs_axis, outputs, inputs)
        scales = partial(stored.take, axis=outputs_axis)
        if is_v2:
            levels = checkpoint.expect(f"{layer}.qweight", (outputs // 4, inputs), ["I16"])
            zeros = _unscaled_zeros(checkpoint.expect(f"{layer}.scaled_zeros", stored.shape), scales)
            return Packed(4, groups, interleaved_nibbles(levels, outputs, inputs), scales, zeros)
        levels = checkpoint.expect(f"{layer}.qweight", (outputs, ceil_div(inputs, 8)), WORD_DTYPES)
        words = checkpoint.expect(f"{layer}.qzeros", (outputs, ceil_div(stored.shape[1], 8)), WORD_DTYPES)
        zeros = packed_along_inputs(words, 0, 4, int(groups[-1]) + 1)
        return Packed(4, groups, packed_along_inputs(levels, 0, 4, inputs), scales, zeros)
