"""A quicker 8-bit product for AVX2, which rounds activations more coarsely so that 16-bit sums cannot overflow.

Four activations meet in each 16-bit lane over two steps. Their scale is chosen so that the positive ones add up to at
most 128, and so do the negative ones. With unsigned weights of up to 255, two steps then take five instructions and
not eight. The price is about 1.7 times the rounding error in activations that have no outliers.
"""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from tvm import tirx

from nano.kernels.cpu.isa import Avx2, DotProduct, Isa, Totals, UnsignedWeights, pair_products, widen_pairs
from nano.kernels.cpu.operand import CORRECTION_WORD
from nano.kernels.cpu.vectors import CpuKernel
from nano.kernels.emit import Expr, Pointer, lanes_of, splat

_LANES = 8
_PARTNERS = (0, 1, 4, 5)
"""The places of the activations that share a 16-bit lane: two neighbours in one step, and two in the next."""
_LARGEST_SUM = 126.9
"""The most that such activations add up to before rounding, which adds at most 2."""


class _HeadroomProduct(UnsignedWeights):
    """Chooses the activations' scale, and multiplies them two steps at a time."""

    def full_scale(self, k: CpuKernel, values: Expr) -> Expr:
        firsts = [place for place in range(lanes_of(values)) if place % 8 in (0, 2)]
        partners = [k.let(tirx.Shuffle([values], [first + offset for first in firsts])) for offset in _PARTNERS]
        zero = splat(0.0, len(firsts))
        positive = reduce(operator.add, (tirx.max(each, zero) for each in partners))
        negative = reduce(operator.add, (tirx.max(zero - each, zero) for each in partners))
        return k.fold(tirx.max(positive, negative), tirx.max) * (127 / _LARGEST_SUM)

    def group(self, k: CpuKernel, steps: Iterable[list[Expr]], rows: list[Pointer], corrections: list[Expr]) -> Totals:
        totals: Totals = {}
        steps = iter(steps)
        for turn, pair in enumerate(zip(steps, steps, strict=True)):
            for row, (levels, correction) in enumerate(zip(rows, corrections, strict=True)):
                early, late = (k.let(self.activations(levels, 2 * turn + step, _LANES)) for step in (0, 1))
                for vector, (first, second) in enumerate(zip(*pair, strict=True)):
                    products = widen_pairs(pair_products(first, early) + pair_products(second, late))
                    totals[row, vector] = k.let(totals.get((row, vector), correction) + products)
        return totals


class _HeadroomBlock:
    """A block of weights that is made unsigned once, and then multiplied by several rows, two steps at a time."""

    def __init__(self, k: CpuKernel, steps: Iterable[list[Expr]]) -> None:
        self._k = k
        self._steps = list(steps)

    def multiply(self, levels: Pointer) -> list[Expr]:
        correction = splat(levels.load(CORRECTION_WORD), _LANES)
        return list(_HeadroomProduct(8).group(self._k, self._steps, [levels], [correction]).values())


def _dot_product(bits: int) -> DotProduct:
    return _HeadroomProduct(bits) if bits == 8 else Avx2(bits)


def with_headroom(isa: Isa) -> Isa:
    """Returns AVX2 with this product for 8-bit weights. Any other instruction set is returned as it is."""
    if not isinstance(isa.dot(8), Avx2):
        return isa
    return replace(isa, dot=_dot_product, unpacked={**isa.unpacked, 8: _HeadroomBlock})
