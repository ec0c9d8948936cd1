"""Lays out the levels and scales of a quantized checkpoint as a bundle's matrices. Nothing is rounded again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array, ceil_div, round_up
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.formats.base import USE_ORIGINAL, Format, Packed
from nano.weights.layout import TILE, pack
from nano.weights.method import QuantMethod
from nano.weights.plan import PAD, TensorPlan, plan_tensors
from nano.weights.quantize import GROUP, Quantized, round_8bit
from nano.weights.row_table import LAYER_EMBEDDINGS

_VALUES_AT_ONCE = 1 << 22  # many, because most formats keep an output's weights all over the tensor


@dataclass(frozen=True)
class ImportedMatrix(TensorPlan):
    """The plan of a matrix whose levels and scales are copied from a quantized checkpoint."""

    packed: dict[str, Packed] = field(default_factory=dict)
    """Those of its sources that are quantized. The others are rounded to 8 bits."""
    order: Array | None = None
    """Maps each stored column to the input that it multiplies. `columns` is already in this order."""

    def _copy(self, name: str, rows: Array) -> Quantized:
        """Copies rows of a quantized source. A padding column gets its group's zero point, and so the value 0."""
        matrix = self.packed[name]
        middle = np.uint8(matrix.middle)
        blocks = _block_groups(matrix, self.columns).max(1).clip(0)
        scales = matrix.scales(rows)[:, blocks]
        if np.abs(scales).max() > np.finfo(np.float16).max:
            raise ModelError(f"{name} has scales too large for float16. {USE_ORIGINAL}")
        zeros = matrix.zeros(rows)[:, blocks] if matrix.zeros else np.full(scales.shape, middle)
        levels = matrix.levels(rows).take(self.columns, axis=1)
        padding = np.flatnonzero(self.columns == PAD)
        levels[:, padding] = zeros[:, padding // GROUP]
        return Quantized((levels - middle).view(np.int8), scales.astype(np.float16), (zeros - middle).view(np.int8))

    def _round(self, checkpoint: Checkpoint, name: str, rows: Array) -> Quantized:
        return round_8bit(replace(self, sources={name: self.sources[name]}, rows=rows).read(checkpoint, 0, len(rows)))

    def _gather(self, checkpoint: Checkpoint, wanted: Array) -> Quantized:
        levels = np.zeros((len(wanted), len(self.columns)), np.int8)
        scales = np.zeros_like(levels[:, ::GROUP], np.float16)
        zeros = np.zeros_like(levels[:, ::GROUP], np.int8)
        first = 0
        for name, shape in self.sources.items():
            height = shape[1] if self.transposed else shape[0]
            here = (wanted >= first) & (wanted < first + height)
            if here.any():
                rows = wanted[here] - first
                part = self._copy(name, rows) if name in self.packed else self._round(checkpoint, name, rows)
                levels[here] = part.levels
                scales[here] = part.scales
                zeros[here] = 0 if part.zeros is None else part.zeros
            first += height
        return Quantized(levels, scales, zeros if self.method and self.method.zero_points else None)

    def pieces(self, checkpoint: Checkpoint) -> Iterator[bytes]:
        assert self.method
        step = round_up(ceil_div(_VALUES_AT_ONCE, len(self.columns)), TILE)
        for start in range(0, len(self.rows), step):
            yield pack(self._gather(checkpoint, self.rows[start : start + step]), self.method.bits)


@dataclass(frozen=True)
class Order(TensorPlan):
    """The int32 vector that follows an ordered matrix. `rows` is its content."""

    def read(self, checkpoint: Checkpoint, start: int, stop: int) -> Array:
        return self.rows[start:stop].astype("<i4")


def with_orders(plans: Iterable[TensorPlan]) -> list[TensorPlan]:
    """Adds its order after each ordered matrix. An order that is not known yet still takes its room."""
    result = []
    for plan in plans:
        result.append(plan)
        if plan.method and plan.method.ordered:
            order = plan.order if isinstance(plan, ImportedMatrix) else None
            inputs = np.arange(len(plan.columns)) if order is None else order
            result.append(Order(f"{plan.name}.order", {}, inputs, np.arange(1), None))
    return result


def _block_groups(matrix: Packed, columns: Array) -> Array:
    """Returns the checkpoint's group for each column, or PAD, as [blocks, 32]."""
    return np.where(columns == PAD, PAD, matrix.groups[columns]).reshape(-1, GROUP)


def _fits_blocks(matrix: Packed, columns: Array) -> bool:
    """Whether the columns that share a scale here do so in the checkpoint too."""
    groups = _block_groups(matrix, columns)
    return bool(((groups == PAD) | (groups == groups.max(1, keepdims=True))).all())


def _find_order(packed: dict[str, Packed], columns: Array) -> Array | None:
    """Returns an order of the columns in which each block shares a scale, or None if they need no reordering.

    Act-order scatters a group's columns, and the padding of heads shifts them.
    """
    if all(_fits_blocks(matrix, columns) for matrix in packed.values()):
        return None
    order: Array = np.lexsort([*(matrix.groups[columns] for matrix in packed.values()), columns == PAD])
    if not all(_fits_blocks(matrix, columns[order]) for matrix in packed.values()):
        raise ModelError(
            f"No order of the inputs of {' and '.join(packed)} makes runs of {GROUP} that share a scale. {USE_ORIGINAL}"
        )
    return order


def _import(plan: TensorPlan, checkpoint: Checkpoint, form: Format) -> TensorPlan:
    """Returns an ImportedMatrix if any of the plan's sources is quantized, and otherwise the plan as it is."""
    packed = {}
    zero_points = False
    for name, shape in plan.sources.items():
        matrix = None
        if len(shape) == 2:
            outputs, inputs = reversed(shape) if plan.transposed else shape
            matrix = form.find(checkpoint, name.removesuffix(".weight"), outputs, inputs)
        if matrix:
            packed[name] = matrix
            zero_points |= bool(matrix.zeros and (matrix.zeros(np.arange(outputs)) != matrix.middle).any())
        else:
            checkpoint.expect(name, shape)
    if not packed:
        return plan
    order = _find_order(packed, plan.columns)
    if plan.name.endswith("embedding") and (zero_points or order is not None):
        raise ModelError(f"The table {min(packed)} has zero points or act-order, as only layers may. {USE_ORIGINAL}")
    if ".experts." in plan.name and order is not None:
        raise ModelError(f"The expert {min(packed)} has act-order, which nano cannot import. {USE_ORIGINAL}")
    if plan.name == LAYER_EMBEDDINGS:
        raise ModelError(f"The table {min(packed)} is quantized, which nano cannot import. {USE_ORIGINAL}")
    # Projections that are fused may differ in precision, and 8 bits hold them all.
    narrow = len(packed) == len(plan.sources) and all(matrix.bits == 4 for matrix in packed.values())
    bits: Literal[4, 8] = 4 if narrow else 8
    method = QuantMethod(bits, ordered=order is not None, zero_points=zero_points)
    columns = plan.columns if order is None else plan.columns[order]
    return ImportedMatrix(**vars(replace(plan, columns=columns, method=method)), packed=packed, order=order)


def _refuse_scaled_activations(checkpoint: Checkpoint) -> None:
    """Refuses the step that AWQ adds where it cannot fold its scales into the layer before."""
    for name in checkpoint.tensors:
        if name.endswith(".scales") and name.removesuffix("scales") + "qweight" not in checkpoint.tensors:
            raise ModelError(
                f"This checkpoint scales an activation by {name}, which nano cannot import. {USE_ORIGINAL}"
            )


def plan_import(spec: ModelSpec, checkpoint: Checkpoint, form: Format) -> list[TensorPlan]:
    """Plans the tensors of a quantized checkpoint, and checks the shape of each."""
    _refuse_scaled_activations(checkpoint)
    plans = [_import(form.adapt(plan, checkpoint), checkpoint, form) for plan in plan_tensors(spec, form.rest)]
    if form.layers.bits < 16 and not any(isinstance(plan, ImportedMatrix) for plan in plans):
        raise ModelError(f"{checkpoint.path} was taken for {form.name}, but none of its layers is quantized that way.")
    return with_orders(plans)
