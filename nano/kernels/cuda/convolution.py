"""Gathers the inputs of a convolution, so that a matrix product can carry it out."""

from collections.abc import Iterator

from tvm import tirx

from nano.kernels.cuda.threads import CudaKernel, parts, real
from nano.kernels.emit import divide, index
from nano.kernels.operations import Unfold


def unfold(operation: Unfold) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    quads = operation.width // 4
    with k.each_item(operation.taps * quads) as (row, item):
        tap, quad = divide(item, quads)
        wanted = k.let(row * operation.stride + tap - operation.taps // 2)
        source = k.let(tirx.min(tirx.max(wanted, index(0)), k.rows * operation.stride - 1))
        found = parts(k.pointer("x", "float32").load(4 * (source * quads + quad), 4))
        values = [k.let(tirx.Select(tirx.EQ(source, wanted), value, real(0))) for value in found]
        k.store_quad(operation.taps * operation.width, row, 4 * item, values, operation.operand_bits)
    yield k
