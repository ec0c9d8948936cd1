"""A kernel for the CPU thread pool, and the vector arithmetic that such kernels share."""

import math
from collections.abc import Callable

import numpy as np
from tvm import tirx

from nano.architectures.activations import LARGEST_SQUARE, POLYNOMIALS
from nano.architectures.spec import Activation
from nano.arrays import ceil_div
from nano.kernels.emit import Expr, Kernel, Pointer, bits_as, index, lanes_of, splat, vector_type

CACHE_LINE = 64
LOG2_E = math.log2(math.e)

# Adding this to a small float leaves the nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2**23
_ROUNDER_BITS = 0x4B400000
_QUADRATIC_EXP2 = (1.0, 0.70294, 0.23986)  # a fit from -0.5 to 0.5


def intrinsic(dtype: str, name: str, *arguments: Expr) -> Expr:
    return tirx.call_llvm_pure_intrin(dtype, name, *arguments)


def multiply_add(a: Expr, b: Expr, c: Expr) -> Expr:
    """Returns a * b + c as an explicit intrinsic, so that every tiling of a kernel rounds at the same places."""
    return intrinsic(str(c.ty), "llvm.fmuladd", a, b, c)


def lane_numbers(lanes: int) -> Expr:
    return tirx.Ramp(0, 1, lanes)


class CpuKernel(Kernel):
    """A function `void kernel(int64_t task, void *rows, void *...)`, which the pool calls once for each task."""

    def __init__(self) -> None:
        super().__init__()
        self.task = tirx.Var("task", "int64")

    def array(self, dtype: str, size: int, scope: str = "local") -> Pointer:
        """Allocates whole cache lines. LLVM then aligns the stack frame too, so no spilt register straddles two."""
        lanes = CACHE_LINE // np.dtype(dtype).itemsize
        lines = super().array(vector_type(dtype, lanes), ceil_div(size, lanes), scope)
        self._declare_view(lines.data.name, lines.data.data, dtype)
        return Pointer(self, lines.data, dtype)

    def prefetch(self, pointer: Pointer, at: Expr = 0) -> None:
        read, keep_in_all_caches, data = 0, 3, 1  # llvm.prefetch's arguments
        self.run(tirx.call_llvm_intrin("void", "llvm.prefetch", pointer.address(at), read, keep_in_all_caches, data))

    def row_range(self, block: Expr) -> tuple[Expr, Expr]:
        """Returns the first row of a block, and its number of rows."""
        first = self.let(block * self.rows_per_block)
        return first, self.let(tirx.min(self.rows - first, index(self.rows_per_block)))

    def fold(self, vector: Expr, combine: Callable[[Expr, Expr], Expr], lanes: int = 1) -> Expr:
        """Reduces a vector by combining its halves until `lanes` lanes are left."""
        vector = self.let(vector)
        while lanes_of(vector) // 2 >= lanes:
            half = lanes_of(vector) // 2
            low = tirx.Shuffle([vector], list(range(half)))
            high = tirx.Shuffle([vector], list(range(half, 2 * half)))
            vector = self.let(combine(low, high))
        return vector

    def largest_magnitude(self, values: Expr) -> Expr:
        # With the sign bit cleared, floats compare as their bits do, and integers compare faster.
        return bits_as(self.fold(bits_as(values, "int32") & 0x7FFFFFFF, tirx.max), "float32")

    def nearest_integer(self, x: Expr) -> Expr:
        return self.let(bits_as(x + _ROUNDER, "int32") - _ROUNDER_BITS)

    def exp2(self, x: Expr) -> Expr:
        """Returns 2 ** x to about 2e-6. It is exactly 1 at 0, and exactly 0 from -127 down."""
        lanes = lanes_of(x)
        x = self.let(tirx.min(tirx.max(x, splat(-127.0, lanes)), splat(126.0, lanes)))
        shifted = self.let(x + (_ROUNDER + 127))  # 127 is the bias of a float's exponent
        fraction = self.let(x - (shifted - (_ROUNDER + 127)))
        taylor = [splat(math.log(2) ** n / math.factorial(n), lanes) for n in range(6)]
        series = taylor.pop()
        for coefficient in reversed(taylor):
            series = multiply_add(series, fraction, coefficient)
        return self.let(series * bits_as(bits_as(shifted, "int32") << 23, "float32"))

    def rounded_exp2(self, x: Expr, top: float) -> Expr:
        """Returns about top * 2 ** x as an integer, for x up to 0. It is good to 0.2%, and `top` at 0."""
        lanes = lanes_of(x)
        x = self.let(tirx.max(x, splat(-127.0, lanes)))
        shifted = self.let(x + (_ROUNDER + 127))
        fraction = self.let(x - (shifted - (_ROUNDER + 127)))
        constant, linear, square = (splat(top * term, lanes) for term in _QUADRATIC_EXP2)
        series = multiply_add(multiply_add(square, fraction, linear), fraction, constant)
        power = bits_as(bits_as(shifted, "int32") << 23, "float32")
        return self.let(bits_as(multiply_add(series, power, splat(_ROUNDER, lanes)), "int32") - _ROUNDER_BITS)

    def sigmoid(self, x: Expr) -> Expr:
        return self.let(splat(1.0, lanes_of(x)) / (self.exp2(x * -LOG2_E) + 1.0))

    def activate(self, x: Expr, activation: Activation) -> Expr:
        """Returns x * sigmoid(x * polynomial(x * x)), the form in which all activations but ReLU are computed."""
        lanes = lanes_of(x)
        x = self.let(x)
        if activation == "relu":
            return self.let(tirx.Select(x < splat(0.0, lanes), splat(0.0, lanes), x))  # Unlike max, this keeps NaN.
        *terms, slope = (splat(-LOG2_E * term, lanes) for term in POLYNOMIALS[activation])
        for term in reversed(terms):
            slope = multiply_add(tirx.min(x * x, splat(LARGEST_SQUARE, lanes)), slope, term)
        return self.let(x / (self.exp2(x * slope) + 1.0))
