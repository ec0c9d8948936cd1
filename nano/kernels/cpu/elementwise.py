"""The operations in which each value of the result depends only on values in the same column."""

from collections.abc import Iterator
from contextlib import contextmanager

from tvm import tirx

from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.operand import store_group
from nano.kernels.cpu.rows import each_row
from nano.kernels.cpu.vectors import CpuKernel
from nano.kernels.emit import Expr, divide, index, splat
from nano.kernels.operations import Add, Clamp, Gate, Gather, Pool, Scale
from nano.weights.quantize import GROUP


@contextmanager
def each_group(k: CpuKernel, width: int) -> Iterator[tuple[Expr, Expr]]:
    """Emits loops over the task's rows and their groups of 32 values, and yields the row and the first column."""
    assert width % GROUP == 0
    with each_row(k) as row, k.loop(width // GROUP) as group:
        yield row, k.let(group * GROUP)


def add(k: CpuKernel, isa: Isa, operation: Add) -> None:
    with each_group(k, operation.width) as (row, column):
        at = row * operation.width + column
        out = k.pointer("out", "float32")
        out.store(at, out.load(at, GROUP) + k.pointer("x", "float32").load(at, GROUP))


def scale(k: CpuKernel, isa: Isa, operation: Scale) -> None:
    factor = splat(k.pointer("factor", "float32").load(), GROUP)
    with each_group(k, operation.width) as (row, column):
        out = k.pointer("out", "float32") + (row * operation.width + column)
        out.store(0, out.load(0, GROUP) * factor)


def gather(k: CpuKernel, isa: Isa, operation: Gather) -> None:
    width = operation.width
    with each_group(k, width) as (row, column):
        source = index(k.pointer("selected", "int32").load(row))
        values = k.pointer("x", "float32").load(source * width + column, GROUP)
        k.pointer("out", "float32").store(row * width + column, values)


def clamp(k: CpuKernel, isa: Isa, operation: Clamp) -> None:
    width = operation.width
    with each_group(k, width) as (row, column):
        lows, highs = (k.pointer("bounds", "float32").load(start + column, GROUP) for start in (0, width))
        values = k.pointer("x", "float32").load(row * width + column, GROUP)
        values = k.let(tirx.Select(values < lows, lows, values))  # Unlike min and max, this keeps NaN.
        out = k.pointer("out", "float32") + (row * operation.out_stride + operation.out_start)
        out.store(column, tirx.Select(values > highs, highs, values))


def pool(k: CpuKernel, isa: Isa, operation: Pool) -> None:
    width = operation.width
    with each_group(k, width) as (row, column):
        total = k.register(splat(0.0, GROUP))
        with k.loop(operation.count) as member:
            source = row * operation.count + member
            total.set(total.get() + k.pointer("x", "float32").load(source * width + column, GROUP))
        k.pointer("out", "float32").store(row * width + column, total.get() * (1 / operation.count))


def gate(k: CpuKernel, isa: Isa, operation: Gate) -> None:
    width = operation.width
    part = index(k.pointer("part", "int32").load()) if operation.parts > 1 else 0
    with each_group(k, width) as (row, column):
        at = row * width + column
        gates = k.pointer("gate", "float32").load(at, GROUP)
        factors = k.sigmoid(gates) if operation.activation == "sigmoid" else k.activate(gates, operation.activation)
        values = k.pointer("x", "float32").load((row * operation.parts + part) * width + column, GROUP)
        store_group(k, isa, k.pointer("out", "uint8"), divide(at, GROUP)[0], factors * values, operation.operand_bits)
