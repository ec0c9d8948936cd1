"""AVX2's quickest 8-bit product, for the weights of `weights/bounded.py`. A group's sums stay in 16 bits to its end.

The activations are rounded within the same bound on their norm, and are stored with 128 added. `vpmaddubsw` then reads
the signed weights straight from memory, and a step takes two instructions. The offset makes the sums wrap around on the
way, which does no harm, since they fit once it has been taken out.
"""

import operator
from collections.abc import Iterable
from dataclasses import replace

from tvm import tirx

from nano.kernels.cpu.isa import Avx2, DotProduct, Isa, pair_products, widen_pairs
from nano.kernels.cpu.vectors import CpuKernel, intrinsic
from nano.kernels.emit import Expr, Pointer, bits_as, lanes_of, splat
from nano.weights.bounded import NORM_BEFORE_ROUNDING

_LANES = 8


def _flip_sign_bits(levels: Expr) -> Expr:
    """Adds 128 to signed bytes, or takes it from unsigned ones."""
    return bits_as(bits_as(levels, "uint8") ^ splat(128, lanes_of(levels), "uint8"), "int8")


class _BoundedProduct(Avx2):
    """Chooses the activations' scale. For a row or two it multiplies as plain AVX2 does, which gives the same sums."""

    def full_scale(self, k: CpuKernel, values: Expr) -> Expr:
        largest = k.let(k.largest_magnitude(values))
        shares = k.let(values * splat(1.0 / tirx.max(largest, 1e-30), lanes_of(values)))  # whose squares stay in range
        by_place = k.fold(shares * shares, operator.add, 4)
        squares = tirx.Shuffle([by_place], [0, 2]) + tirx.Shuffle([by_place], [1, 3])
        norm = intrinsic("float32", "llvm.sqrt", k.fold(squares, tirx.max))
        return largest * tirx.max(norm * (127 / NORM_BEFORE_ROUNDING), 1.0)

    def stored(self, levels: Expr) -> Expr:
        return _flip_sign_bits(levels)

    def activations(self, levels: Pointer, step: int, lanes: int) -> Expr:
        return _flip_sign_bits(super().activations(levels, step, lanes))


class _BoundedBlock:
    """A block of weights, with what the activations' offset adds to its sums, for several rows to be multiplied by."""

    def __init__(self, k: CpuKernel, steps: Iterable[list[Expr]]) -> None:
        self._k = k
        self._steps = list(steps)
        zeros = [splat(0, 2 * _LANES, "int16")] * len(self._steps[0])
        offsets = self._sums(zeros, [splat(128, 4 * _LANES, "uint8")] * len(self._steps))
        self._starts = [k.let(zero - offset) for zero, offset in zip(zeros, offsets, strict=True)]

    def _sums(self, totals: list[Expr], activations: Iterable[Expr]) -> list[Expr]:
        for step, unsigned in zip(self._steps, activations, strict=True):
            products = (pair_products(unsigned, weights) for weights in step)
            totals = [self._k.let(total + product) for total, product in zip(totals, products, strict=True)]
        return totals

    def multiply(self, levels: Pointer) -> list[Expr]:
        steps = (self._k.let(bits_as(splat(levels.load(step), _LANES), "uint8")) for step in range(len(self._steps)))
        return list(map(widen_pairs, self._sums(self._starts, steps)))


def _dot_product(bits: int) -> DotProduct:
    return _BoundedProduct(bits) if bits == 8 else Avx2(bits)


def with_bounded_weights(isa: Isa) -> Isa:
    """Returns AVX2 with this product for 8-bit weights. Any other instruction set is returned as it is."""
    if isa.dot is not Avx2:
        return isa
    return replace(isa, dot=_dot_product, unpacked={**isa.unpacked, 8: _BoundedBlock})
