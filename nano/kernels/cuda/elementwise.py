"""The operations in which each value of the result depends only on values in the same column. A thread takes four."""

from collections.abc import Iterator
from contextlib import contextmanager

from tvm import tirx

from nano.kernels.cuda.threads import CudaKernel, parts, vector
from nano.kernels.emit import Expr, index, splat
from nano.kernels.operations import Add, Clamp, Gate, Gather, Pool, Scale

THREADS = 128


@contextmanager
def each_quad(k: CudaKernel, width: int) -> Iterator[tuple[Expr, Expr]]:
    """Sizes the grid for a thread for every four values, and yields this thread's row and first column."""
    assert width % 4 == 0
    with k.each_item(width // 4) as (row, quad):
        yield row, 4 * quad


def add(operation: Add) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    with each_quad(k, operation.width) as (row, column):
        at = row * operation.width + column
        out = k.pointer("out", "float32")
        out.store(at, out.load(at, 4) + k.pointer("x", "float32").load(at, 4))
    yield k


def scale(operation: Scale) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    with each_quad(k, operation.width) as (row, column):
        out = k.pointer("out", "float32") + (row * operation.width + column)
        out.store(0, out.load(0, 4) * splat(k.pointer("factor", "float32").load(), 4))
    yield k


def gather(operation: Gather) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    width = operation.width
    with each_quad(k, width) as (row, column):
        source = index(k.pointer("selected", "int32").load(row))
        values = k.pointer("x", "float32").load(source * width + column, 4)
        k.pointer("out", "float32").store(row * width + column, values)
    yield k


def _clamped(k: CudaKernel, value: Expr, low: Expr, high: Expr) -> Expr:
    return k.let(tirx.Select(value < low, low, tirx.Select(value > high, high, value)))  # min and max would hide NaN


def clamp(operation: Clamp) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    width = operation.width
    with each_quad(k, width) as (row, column):
        lows, highs = (parts(k.pointer("bounds", "float32").load(start + column, 4)) for start in (0, width))
        values = parts(k.pointer("x", "float32").load(row * width + column, 4))
        clamped = [_clamped(k, *each) for each in zip(values, lows, highs, strict=True)]
        k.pointer("out", "float32").store(row * operation.out_stride + operation.out_start + column, vector(clamped))
    yield k


def pool(operation: Pool) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    width = operation.width
    with each_quad(k, width) as (row, column):
        total = k.register(splat(0.0, 4))
        with k.loop(operation.count) as member:
            source = row * operation.count + member
            total.set(total.get() + k.pointer("x", "float32").load(source * width + column, 4))
        k.pointer("out", "float32").store(row * width + column, total.get() * splat(1 / operation.count, 4))
    yield k


def gate(operation: Gate) -> Iterator[CudaKernel]:
    k = CudaKernel(THREADS)
    width = operation.width
    with each_quad(k, width) as (row, column):
        part = index(k.pointer("part", "int32").load()) if operation.parts > 1 else 0
        gates = parts(k.pointer("gate", "float32").load(row * width + column, 4))
        factors = [
            k.sigmoid(x) if operation.activation == "sigmoid" else k.activate(x, operation.activation) for x in gates
        ]
        values = parts(k.pointer("x", "float32").load((row * operation.parts + part) * width + column, 4))
        products = [k.let(factor * value) for factor, value in zip(factors, values, strict=True)]
        k.store_quad(width, row, column, products, operation.operand_bits)
    yield k
