"""A kernel for a grid of thread blocks, and what such kernels share.

The tensor core's product spreads its matrices over a warp. With g = lane // 4 and t = lane % 4, a lane holds:

    a[16, 16]  four half2: rows g, g + 8, g, g + 8 at columns 2t, 2t, 2t + 8, 2t + 8 and the one after each
    b[16, 8]   two half2: column g at rows 2t, 2t + 8 and the one after each
    c[16, 8]   four floats: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from tvm import ir, tirx

from nano.architectures.activations import LARGEST_SQUARE, POLYNOMIALS
from nano.architectures.spec import Activation
from nano.arrays import ceil_div
from nano.kernels.emit import Expr, Kernel, Pointer, Register, divide, index, lanes_of
from nano.weights.program import OUT_OF_RANGE
from nano.weights.quantize import GROUP

WARP = 32
OPERAND_ROWS = 8
OPERAND_TILE_WORDS = OPERAND_ROWS * GROUP // 2
"""An operand lies in tiles of 8 rows by 32 columns of float16, so a warp loads one at once."""
HALF2_1024 = 0x64006400
"""Two float16s of 1024. Its last bit is worth 1, so OR-ing in a small integer n gives the float16 1024 + n."""
_LARGEST_HALF = 65504.0
LARGEST_FLOAT = 3.4e38

Combine = Callable[[Expr, Expr], Expr]


def word(value: int) -> Expr:
    return tirx.const(value, "uint32")


def real(value: float) -> Expr:
    return tirx.const(value, "float32")


def parts(vector: Expr) -> list[Expr]:
    """Splits a vector into its scalars."""
    return [tirx.Shuffle([vector], [lane]) for lane in range(lanes_of(vector))]


def vector(values: Sequence[Expr]) -> Expr:
    return tirx.Shuffle(list(values), list(range(len(values))))


class CudaKernel(Kernel):
    """A CUDA kernel. Block (x, y) of the grid is task x of row block y, and the grid may have spare row blocks."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        self.threads = threads
        self.resident_blocks: int | None = None
        """How many blocks must fit on a multiprocessor. Without it, the assembler saves registers by delaying loads."""
        self._axes = {
            axis: tirx.Var(axis.replace(".", "_"), "int32") for axis in ("blockIdx.x", "blockIdx.y", "threadIdx.x")
        }
        self.task, self.block, self.thread = (self.let(index(axis)) for axis in self._axes.values())
        self.warp, self.lane = map(self.let, divide(self.thread, WARP))
        self.g, self.t = map(self.let, divide(self.lane, 4))

    def function(self, leading: list[Expr], attributes: dict[str, Any]) -> Expr:
        if self.resident_blocks:
            attributes = attributes | {"tirx.launch_bounds_min_blocks_per_sm": self.resident_blocks}
        function = super().function(leading, attributes)
        body = function.body
        max_row_blocks = 65535
        extents = (self.tasks_per_block, max_row_blocks, self.threads)
        for (axis, variable), extent in zip(self._axes.items(), extents, strict=True):
            body = tirx.AttrStmt(tirx.IterVar(ir.Range(0, extent), variable, 1, axis), "thread_extent", extent, body)
        return function.with_body(body)

    def call(self, dtype: str, name: str, *arguments: Expr) -> Expr:
        return self.let(tirx.call_extern(dtype, name, *arguments))

    def barrier(self) -> None:
        self.run(tirx.call_extern("void", "__syncthreads"))

    def mma(self, c: Register, a: Sequence[Expr], b: Sequence[Expr]) -> None:
        """Emits c += a @ b on the tensor cores. The whole warp must call it."""
        self.run(tirx.call_extern("void", "mma_16x8x16", tirx.address_of(tirx.BufferLoad(c.buffer, [0])), *a, *b))

    def check_range(self, values: Sequence[Expr], largest: float = _LARGEST_HALF) -> None:
        """Sets the program's flag if any value is NaN or has a magnitude over `largest`, by default float16's."""
        # NaN fails every comparison, so it is the values in range that are picked out.
        in_range = [self.call("float32", "fabsf", value) <= real(largest) for value in values]
        with self.when(tirx.Not(reduce(tirx.And, in_range))):
            self.pointer(OUT_OF_RANGE, "int32").store(0, tirx.const(1, "int32"))

    def pack(self, first: Expr, second: Expr) -> Expr:
        """Packs two floats as a finite half2. Stale values are multiplied by zero, and infinity would give NaN.

        That hides NaN and overflow, so the caller must pass the values to `check_range` too.
        """
        limited = (tirx.min(tirx.max(value, real(-_LARGEST_HALF)), real(_LARGEST_HALF)) for value in (first, second))
        return self.call("uint32", "pack_half2", *limited)

    def from_half(self, bits: Expr) -> Expr:
        return self.call("float32", "low_half", bits.astype("uint32"))

    def biased_pair(self, levels: Expr, mask: int, flip: int = 0) -> Expr:
        """Returns the half2 of 1024 plus the two integers that `mask` picks out, with the bits of `flip` inverted."""
        return self.call("uint32", "mask_and_flip", levels, word(mask), word(HALF2_1024 | flip))

    def _times_sigmoid(self, factor: Expr, x: Expr) -> Expr:
        exponent = self.let(tirx.Select(x < real(-80), real(80), -x))  # Unlike min, this keeps NaN.
        return self.call("float32", "__fdividef", factor, self.call("float32", "__expf", exponent) + 1.0)

    def sigmoid(self, x: Expr) -> Expr:
        return self._times_sigmoid(real(1), self.let(x))

    def activate(self, x: Expr, activation: Activation) -> Expr:
        """Returns x * sigmoid(x * polynomial(x * x)), the form in which all activations but ReLU are computed."""
        x = self.let(x)
        if activation == "relu":
            return self.let(tirx.Select(x < real(0), real(0), x))  # Unlike max, this keeps NaN.
        *terms, slope = map(real, POLYNOMIALS[activation])
        for term in reversed(terms):
            slope = tirx.min(x * x, real(LARGEST_SQUARE)) * slope + term
        return self._times_sigmoid(x, self.let(x * slope))

    def warp_reduce(self, value: Expr, combine: Combine, lanes: int = WARP) -> Expr:
        """Reduces each run of `lanes` lanes, and gives the result to all of them. The whole warp must call it."""
        value = self.let(value)
        distance = lanes // 2
        while distance:
            other = self.call(str(value.ty), "__shfl_xor_sync", word(0xFFFFFFFF), value, distance)
            value = self.let(combine(value, other))
            distance //= 2
        return value

    def block_reduce(self, value: Expr, combine: Combine = operator.add) -> Expr:
        """Reduces a value over the block's threads, and gives the result to all of them. All must call it."""
        warps = self.threads // WARP
        shared = self.array(str(value.ty), warps, "shared")
        partial = self.warp_reduce(value, combine)
        with self.when(tirx.EQ(self.lane, index(0))):
            shared.store(self.warp, partial)
        self.barrier()
        return self.warp_reduce(shared.load(divide(self.lane, warps)[1]), combine, warps)

    @contextmanager
    def strided(self, count: int) -> Iterator[Expr]:
        """Emits a loop in which the block's threads share `count` items, and yields this thread's item."""
        with self.loop(ceil_div(count, self.threads)) as turn:
            item = self.let(turn * self.threads + self.thread)
            with self.when(item < count):
                yield item

    @contextmanager
    def each_item(self, count: int) -> Iterator[tuple[Expr, Expr]]:
        """Sizes the grid for one thread per (row, item), with `count` items a row, and yields this thread's pair."""
        self.tasks_per_block = ceil_div(count, self.threads)
        item = self.let(self.task * self.threads + self.thread)
        with self.when(tirx.And(self.block < self.rows, item < count)):
            yield self.block, item

    def operand_row(self, operand: Pointer, width: int, row: Expr) -> Pointer:
        """Returns a row's first group in an operand. Each of its other groups is `OPERAND_TILE_WORDS` further on."""
        tile, line = map(self.let, divide(row, OPERAND_ROWS))
        words: Pointer = operand + (tile * (width // GROUP * OPERAND_TILE_WORDS) + line * (GROUP // 2))
        return words

    def store_quad(
        self, width: int, row: Expr, column: Expr, values: Sequence[Expr], operand_bits: int | None, out: str = "out"
    ) -> None:
        """Writes four neighbouring values to `out`. In an operand they are paired in the order that weights unpack."""
        if operand_bits is None:
            self.pointer(out, "float32").store(row * width + column, vector(values))
            return
        self.check_range(values)
        group, offset = divide(column, GROUP)
        pairs = vector([self.pack(values[0], values[2]), self.pack(values[1], values[3])])
        self.operand_row(self.pointer(out, "uint32"), width, row).store(
            group * OPERAND_TILE_WORDS + (offset >> 1), pairs
        )
