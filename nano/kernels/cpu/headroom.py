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

from nano.kernels.cpu.isa import Avx2, DotProduct, Isa, UnsignedWeights, pair_products, widen_pairs
from nano.kernels.cpu.operand import CORRECTION_WORD
from nano.kernels.cpu.vectors import CpuKernel
from nano.kernels.emit import Expr, Pointer, splat
from nano.weights.quantize import GROUP

_LANES = 8
_PARTNERS = (0, 1, 4, 5)
"""The places of the activations that share a 16-bit lane: two neighbours in one step, and two in the next."""
_LARGEST_SUM = 126.9
"""The most that such activations add up to before rounding, which adds at most 2."""


class _HeadroomProduct(UnsignedWeights):
    """Chooses the activations' scale, and multiplies them one step at a time where there are few rows."""

    def full_scale(self, k: CpuKernel, values: Expr) -> Expr:
        firsts = [place for place in range(GROUP) if place % 8 in (0, 2)]
        partners = [k.let(tirx.Shuffle([values], [first + offset for first in firsts])) for offset in _PARTNERS]
        zero = splat(0.0, len(firsts))
        positive = reduce(operator.add, (tirx.max(each, zero) for each in partners))
        negative = reduce(operator.add, (tirx.max(zero - each, zero) for each in partners))
        return k.fold(tirx.max(positive, negative), tirx.max) * (127 / _LARGEST_SUM)

    def add(self, total: Expr, weights: Expr, activations: Expr) -> Expr:
        return total + widen_pairs(pair_products(weights, activations))


class _HeadroomBlock:
    """A block of weights that is made unsigned once, and then multiplied by several rows, two steps at a time."""

    def __init__(self, k: CpuKernel, steps: Iterable[list[Expr]]) -> None:
        self._k = k
        self._steps = list(steps)

    def multiply(self, levels: Pointer) -> list[Expr]:
        k = self._k
        dot = _HeadroomProduct(8)
        totals = [splat(levels.load(CORRECTION_WORD), _LANES)] * len(self._steps[0])
        for step in range(0, len(self._steps), 2):
            early, late = (k.let(dot.activations(levels, each, _LANES)) for each in (step, step + 1))
            totals = [
                k.let(total + widen_pairs(pair_products(first, early) + pair_products(second, late)))
                for total, first, second in zip(totals, self._steps[step], self._steps[step + 1], strict=True)
            ]
        return totals


def _dot_product(bits: int) -> DotProduct:
    return _HeadroomProduct(bits) if bits == 8 else Avx2(bits)


def with_headroom(isa: Isa) -> Isa:
    """Returns AVX2 with this product for 8-bit weights. Any other instruction set is returned as it is."""
    if isa.dot is not Avx2:
        return isa
    return replace(isa, dot=_dot_product, unpacked={**isa.unpacked, 8: _HeadroomBlock})
