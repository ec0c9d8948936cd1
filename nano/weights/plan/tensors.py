"""The plan of one tensor, and the functions that plan a vector, a matrix or a norm."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nano.architectures.spec import (
    Stack,
)
from nano.arrays import Array, round_up
from nano.weights.checkpoint import Checkpoint
from nano.weights.layout import TILE, MatrixFormat
from nano.weights.method import QuantMethod

PAD = -1
"""The index of a row or column that is all zeros."""


Sources = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class TensorPlan:
    """Says how one of a bundle's tensors is gathered from a checkpoint, and how it is then quantized."""

    name: str
    sources: Sources
    """The checkpoint's tensors and their shapes, thought of as stacked on top of each other."""
    rows: Array
    """For each row, its index in that stack, or PAD."""
    columns: Array
    method: QuantMethod | None
    """The quantization of a matrix, or None for a float32 vector."""
    transposed: bool = False
    """Whether its one source lies in the checkpoint as [columns, rows]."""
    plus: float = 0.0
    """A constant that is added to the checkpoint's values."""
    row_scale: Array | None = None
    """A factor for each row. With it, calibration undoes the `column_scale` of the matrix that reads this output."""
    column_scale: Array | None = None
    """Factors by which calibration multiplies a matrix's columns."""
    shift: Array | None = None
    """What calibration adds to each row of a bias, before `row_scale`."""

    @property
    def format(self) -> MatrixFormat | None:
        return self.method.format(len(self.rows), len(self.columns)) if self.method else None

    @property
    def nbytes(self) -> int:
        return self.format.nbytes if self.format else 4 * len(self.rows)

    def _height(self, shape: tuple[int, ...]) -> int:
        """Returns the number of rows in a source. A vector has one for each value, whatever the source's shape."""
        if not self.method:
            return math.prod(shape)
        return shape[0] if len(shape) > 1 else 1

    def read(self, checkpoint: Checkpoint, start: int, stop: int) -> Array:
        """Returns the float32 values of a range of rows."""
        wanted = self.rows[start:stop]
        values = np.zeros((len(wanted), len(self.columns)), np.float32)
        first = 0
        for name, shape in self.sources.items():
            if self.transposed:
                values[wanted != PAD] = checkpoint.rows(name, 0, *shape)[:, wanted[wanted != PAD]][self.columns].T
                break
            height = self._height(shape)
            here = (wanted >= first) & (wanted < first + height)
            if here.any():
                rows = wanted[here] - first
                found = checkpoint.rows(name, rows.min(), rows.max() + 1, math.prod(shape) // height)
                values[here] = found[rows - rows.min()].take(self.columns, axis=1) + np.float32(self.plus)
            first += height
        values[:, self.columns == PAD] = 0
        if self.shift is not None:
            values += self.shift[start:stop, None]
        if self.row_scale is not None:
            values *= self.row_scale[start:stop, None]
        if self.column_scale is not None:
            values *= self.column_scale
        return values

    def read_scattered(self, checkpoint: Checkpoint, rows: Array) -> Array:
        """Returns the float32 values of any rows, with one read for each run of neighbours."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        pieces = [self.read(checkpoint, run[0], run[-1] + 1) for run in runs]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


Plans = Iterator[TensorPlan]


def pad(indexes: Array, length: int | None = None) -> Array:
    """Pads the last axis with PAD, by default to whole tiles."""
    extra = (length or round_up(indexes.shape[-1], TILE)) - indexes.shape[-1]
    return np.pad(indexes, [(0, 0)] * (indexes.ndim - 1) + [(0, extra)], constant_values=PAD)


def span(size: int) -> Array:
    """Returns the indexes from 0 to `size` in order, padded to whole tiles."""
    return pad(np.arange(size))


def plan_vector(name: str, sources: Sources, rows: Array, plus: float = 0.0) -> TensorPlan:
    return TensorPlan(name, sources, rows, np.arange(1), None, plus=plus)


def plan_linear(
    name: str,
    sources: Sources,
    rows: Array,
    columns: Array,
    method: QuantMethod,
    bias: bool = False,
    transposed: bool = False,
) -> Plans:
    weights = {f"{source}.weight": shape[::-1] if transposed else shape for source, shape in sources.items()}
    yield TensorPlan(name, weights, rows, columns, method, transposed)
    if bias:
        yield plan_vector(f"{name}.bias", {f"{source}.bias": shape[:1] for source, shape in sources.items()}, rows)


def plan_matrix(name: str, source: str, shape: tuple[int, ...], method: QuantMethod, bias: bool = False) -> Plans:
    """Plans a matrix that keeps the order of the checkpoint's rows and columns."""
    return plan_linear(name, {source: shape}, span(shape[0]), span(math.prod(shape[1:])), method, bias)


def plan_norm(name: str, source: str, stack: Stack, width: int | None = None) -> Plans:
    width = width or stack.width
    yield plan_vector(name, {f"{source}.weight": (width,)}, span(width), stack.norm.weight_offset)
    if stack.norm.kind == "layer":
        yield plan_vector(f"{name}.bias", {f"{source}.bias": (width,)}, span(width))


def projections(names: tuple[str, ...], heights: list[int], width: int) -> Sources:
    """Returns the shapes of projections that the checkpoint has either apart, or fused under one name."""
    if len(names) == 1:
        heights = [sum(heights)]
    return {name: (height, width) for name, height in zip(names, heights, strict=True)}
