"""Two kernels that measure peak memory bandwidth and peak multiply-adds, for `nano-edge bench`."""

import operator
from functools import reduce

from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.vectors import CACHE_LINE, CpuKernel
from nano.kernels.emit import Kernel, splat
from nano.weights.program import LIMIT_TASK_BYTES, LIMIT_TASK_PRODUCTS

_STREAMS = 4
_PREFETCH_BYTES = 2048

_ROWS = 4
_VECTORS = 2
_STEPS = 8


def _read(isa: Isa) -> Kernel:
    """Returns a kernel that only reads its share of memory, in several prefetched streams."""
    k = CpuKernel()
    words = LIMIT_TASK_BYTES // 4
    line = CACHE_LINE // 4
    data = k.pointer("data", "int32") + k.task * words
    total = k.register(splat(0, line, "int32"))
    with k.loop(words // _STREAMS // line) as turn:
        streams = [data + (stream * words // _STREAMS + turn * line) for stream in range(_STREAMS)]
        for stream in streams:
            k.prefetch(stream, _PREFETCH_BYTES // 4)
        total.set(reduce(operator.xor, (stream.load(0, line) for stream in streams), total.get()))
    k.pointer("out", "int32").store(0, total.get())
    return k


def _multiply(isa: Isa) -> Kernel:
    """Returns a kernel that runs only the 4-bit dot product, on data in the L1 cache, with no unpacking or scales."""
    k = CpuKernel()
    dot = isa.dot(4)
    lanes = isa.lanes
    data = k.pointer("data", "int32")
    zero = splat(0, lanes, "int32")
    totals = [[k.register(dot.begin(zero)) for _ in range(_VECTORS)] for _ in range(_ROWS)]
    with k.loop(LIMIT_TASK_PRODUCTS // (_STEPS * _ROWS * _VECTORS * 4 * lanes)) as turn:
        block = data + (turn & 7) * 512
        for step in range(_STEPS):
            weights = [block.view("uint8").load((step * _VECTORS + v) * 4 * lanes, 4 * lanes) for v in range(_VECTORS)]
            for row, registers in enumerate(totals):
                activations = k.let(dot.activations(block + (256 + row * _STEPS), step, lanes))
                for total, vector in zip(registers, weights, strict=True):
                    total.set(dot.add(total.get(), vector, activations))
    ends = (dot.end(total.get(), zero) for registers in totals for total in registers)
    k.pointer("out", "int32").store(0, reduce(operator.xor, ends))
    return k


def limit_kernels(isa: Isa) -> dict[str, Kernel]:
    return {"limit_read": _read(isa), "limit_multiply": _multiply(isa)}
