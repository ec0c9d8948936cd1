"""GPTQ, as AutoGPTQ, GPTQModel and Optimum write it."""

from functools import partial

import numpy as np

from nano.arrays import ceil_div
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.formats.base import (
    GPTQMODEL_EXTRAS,
    WORD_DTYPES,
    Format,
    Packed,
    Settings,
    bits_of,
    even_groups,
    listed_groups,
    packed_along_inputs,
    packed_along_outputs,
)
from nano.weights.method import QuantMethod

_VERSIONS = ("gptq", "gptq_v2")
_ONE_IN_EACH = {4: 0x11111111, 8: 0x01010101}


class Gptq(Format):
    """Levels are packed along the inputs, and zero points along the outputs."""

    def __init__(self, settings: Settings) -> None:
        bits = settings.option("bits", None, [4, 8])
        self._version = settings.option("checkpoint_format", settings.option("format", "gptq", _VERSIONS), _VERSIONS)
        settings.option("pack_dtype", "int32", ["int32"])
        settings.forbid("is_marlin_format", *GPTQMODEL_EXTRAS)
        self._group_size = settings.group_size("group_size", -1)
        self._symmetric = settings.option("sym", True, [True, False])
        ordered = bool(settings.values.get("desc_act")) and self._group_size != -1
        self.name = f"gptq-{bits}bit"
        self.layers = QuantMethod(bits, ordered=ordered, zero_points=not self._symmetric)

    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        levels = checkpoint.tensors.get(f"{layer}.qweight")
        if not levels:
            return None
        bits = bits_of(levels, 0, inputs)
        groups = even_groups(inputs, self._group_size)
        count = int(groups[-1]) + 1
        if listed := checkpoint.tensors.get(f"{layer}.g_idx"):  # a layer may then have a group size of its own
            scales_shape = checkpoint.find(f"{layer}.scales").shape
            count = scales_shape[0] if scales_shape else 0
            groups = listed_groups(listed, inputs, count)
        levels.expect((levels.shape[0], outputs), WORD_DTYPES)
        scales = checkpoint.expect(f"{layer}.scales", (count, outputs))
        words = checkpoint.expect(f"{layer}.qzeros", (count, ceil_div(outputs * bits, 32)), WORD_DTYPES)
        # The first version stores each zero point minus 1. Adding to whole words also undoes the borrow of a 0.
        zeros = packed_along_outputs(words, 1, bits, add=_ONE_IN_EACH[bits] if self._version == "gptq" else 0)
        matrix = Packed(bits, groups, packed_along_inputs(levels, 1, bits, inputs), partial(scales.take, axis=1), zeros)
        # Symmetric zero points are all the middle level. If they are all off by one, the config has the wrong version.
        mislabelled = matrix.middle + (1 if self._version == "gptq" else -1)
        if self._symmetric and (zeros(np.arange(outputs)) == mislabelled).all():
            (other,) = set(_VERSIONS) - {self._version}
            raise ModelError(
                f"The zero points in {words.path} are those of {other}, not of {self._version}. "
                f'Set "checkpoint_format": "{other}" in the quantization_config of its config.json.'
            )
        return matrix
