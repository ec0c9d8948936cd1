"""How one matrix is to be stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nano.arrays import Array
from nano.weights.layout import MatrixFormat
from nano.weights.quantize import Quantized


@dataclass(frozen=True)
class QuantMethod:
    """A matrix's precision, and the function that quantizes it."""

    bits: Literal[4, 8, 16]
    round: Callable[[Array], Quantized] | None = None
    """The quantizer, or None if the weights stay dense as float16, or are already quantized."""
    ordered: bool = False
    zero_points: bool = False

    def format(self, rows: int, columns: int) -> MatrixFormat:
        return MatrixFormat(rows, columns, self.bits, self.ordered, self.zero_points)


DENSE = QuantMethod(16)
