"""The CPU's operands: float32 for a dense matrix, and otherwise int8 with a scale for every group of 32.

A quantized group is ten 32-bit words: the levels, the scale, and the correction that the dot product asks for.
"""

import operator

from tvm import tirx

from nano.kernels.cpu.isa import DotProduct, Isa
from nano.kernels.cpu.vectors import CpuKernel
from nano.kernels.emit import Expr, Pointer, bits_as, cast, lanes_of, splat
from nano.weights.quantize import GROUP

EXTRA_WORDS = 2
GROUP_WORDS = GROUP // 4 + EXTRA_WORDS
SCALE_WORD = 8
CORRECTION_WORD = 9


def store_levels(k: CpuKernel, dot: DotProduct, words: Pointer, values: Expr) -> None:
    """Writes a quantized group of any power of two of values: their levels, and then the scale and the correction."""
    values = k.let(values)
    count = lanes_of(values)
    largest = k.let(dot.full_scale(k, values))
    levels = k.nearest_integer(k.let(values * splat(127.0 / tirx.max(largest, 1e-30), count)))
    words.store(0, bits_as(dot.stored(cast(levels, "int8")), "int32"))
    words.store(count // 4, bits_as(largest * (1 / 127), "int32"))
    words.store(count // 4 + 1, k.fold(levels, operator.add) * -dot.zero if dot.zero else tirx.const(0, "int32"))


def store_group(k: CpuKernel, isa: Isa, out: Pointer, group: Expr, values: Expr, operand_bits: int | None) -> None:
    """Writes 32 values as one group of an operand for a matrix of `operand_bits`. `group` counts across all rows."""
    if operand_bits is None or operand_bits == 16:
        out.view("float32").store(group * GROUP, values)
    else:
        store_levels(k, isa.dot(operand_bits), out.view("int32") + group * GROUP_WORDS, values)


def negated_sum(k: CpuKernel, dot: DotProduct, group: Pointer) -> Expr:
    """Returns minus the sum of a stored group's levels. A weight's zero point times this corrects the dot product."""
    if dot.zero:
        return group.load(CORRECTION_WORD) >> (dot.zero.bit_length() - 1)
    return -k.fold(cast(bits_as(group.load(0, GROUP // 4), "int8"), "int32"), operator.add)
