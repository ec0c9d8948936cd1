"""The pack-quantized format of compressed-tensors, which llm-compressor writes."""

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
    bits_of,
    even_groups,
    listed_groups,
    packed_along_inputs,
    packed_along_outputs,
)
from nano.weights.method import QuantMethod
from nano.weights.stored import StoredTensor

_FORMAT = "pack-quantized"


def refuse_extras(settings: Settings) -> None:
    """Refuses rotations and sparse storage, which the library can add to any of its formats."""
    settings.forbid("transform_config")
    settings.section("sparsity_config").option("format", "dense", ["dense"])


def _read_group(group: Settings) -> tuple[QuantMethod, int]:
    """Reads one entry of `config_groups`. Returns how its layers are stored, and their group size."""
    group.option("format", _FORMAT, [_FORMAT])
    group.forbid("input_activations", "output_activations")
    weights = group.section("weights")
    weights.option("type", "int", ["int"])
    by_group = weights.option("strategy", None, ["group", "channel"]) == "group"
    method = QuantMethod(
        weights.option("num_bits", 8, [4, 8]),
        ordered=weights.values.get("actorder") in (True, "group", "dynamic"),
        zero_points=not weights.option("symmetric", True, [True, False]),
    )
    group_size = weights.group_size("group_size", 0) if by_group else -1
    return method, group_size


def _zero_points(tensor: StoredTensor, bits: int, outputs: int, count: int) -> RowReader:
    if tensor.dtype == "I8":  # early releases left them signed and unpacked
        tensor.expect((outputs, count), ["I8"])
        return lambda rows: tensor.take(rows, 0).view(np.uint8) + np.uint8(1 << (bits - 1))
    tensor.expect((ceil_div(outputs * bits, 32), count), WORD_DTYPES)
    return packed_along_outputs(tensor, 0, bits)


class CompressedTensors(Format):
    """Levels are packed along the inputs, and each entry of `config_groups` may have its own bits and group size."""

    def __init__(self, settings: Settings) -> None:
        settings.option("format", None, [_FORMAT, "mixed-precision"])
        settings.forbid("kv_cache_scheme")
        refuse_extras(settings)
        groups = settings.section("config_groups")
        if not groups.values:
            raise settings.refuse("config_groups")
        methods, self._group_sizes = zip(*(_read_group(groups.section(name)) for name in groups.values), strict=True)
        self.layers = min(methods, key=lambda method: method.bits)
        self.name = f"compressed-tensors-{self.layers.bits}bit"
        self._all_asymmetric = all(method.zero_points for method in methods)

    def _groups(self, checkpoint: Checkpoint, layer: str, inputs: int) -> Array:
        """Returns each input's group, by the configured group size that fits the shape of the layer's scales."""
        scales = checkpoint.find(f"{layer}.weight_scale")
        for groups in (even_groups(inputs, size) for size in self._group_sizes):
            if scales.shape[1:] == (groups[-1] + 1,):
                listed = checkpoint.tensors.get(f"{layer}.weight_g_idx")
                return listed_groups(listed, inputs, scales.shape[1]) if listed else groups
        raise ModelError(f"{scales.name} in {scales.path} has shape {scales.shape}, which fits no group_size.")

    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        levels = checkpoint.tensors.get(f"{layer}.weight_packed")
        if not levels:
            return None
        bits = bits_of(levels, 1, inputs)
        groups = self._groups(checkpoint, layer, inputs)
        count = int(groups.max()) + 1
        levels.expect((outputs, levels.shape[1]), WORD_DTYPES)
        scales = checkpoint.expect(f"{layer}.weight_scale", (outputs, count))
        zeros = None
        if self._all_asymmetric or f"{layer}.weight_zero_point" in checkpoint.tensors:
            zeros = _zero_points(checkpoint.find(f"{layer}.weight_zero_point"), bits, outputs, count)
        return Packed(bits, groups, packed_along_inputs(levels, 0, bits, inputs), partial(scales.take, axis=0), zeros)
