"""The part of a mixture of experts that is the same on every target: ranking logits, and grouping rows by expert."""

from typing import NamedTuple

from tvm import tirx

from nano.kernels.emit import Expr, Kernel, bits_as, cast, index, lanes_of, splat
from nano.kernels.operations import ExpertMlp

EXCLUDED = -(2**31) + 1
"""A sort key below that of any logit, for padding and for experts that have been chosen already."""


def sort_key(k: Kernel, logits: Expr) -> Expr:
    """Returns integers that compare as the logits do. NaN gets one too, so a row always chooses experts that exist."""
    lanes = lanes_of(logits)
    bits = k.let(bits_as(logits, "int32"))
    magnitude = k.let(tirx.min(bits & 0x7FFFFFFF, splat(0x7FFFFFFE, lanes, "int32")))
    zero = splat(0, lanes, "int32")
    return k.let(tirx.Select(bits < zero, zero - magnitude, magnitude))


class Segment(NamedTuple):
    """Some choices of one expert, which are neighbours in the sorted order and are multiplied together."""

    expert: Expr
    first: Expr
    size: Expr


class Groups:
    """A view of the buffer `groups`, in which the first kernel of an `ExpertMlp` sorts the choices by expert.

    Choice n of row r has the number r * active + n. The buffer holds the number of segments, the choices' numbers in
    their sorted order, and then the segments.
    """

    def __init__(self, k: Kernel, operation: ExpertMlp) -> None:
        self.choices = k.let(k.rows * operation.active)
        """The number of choices in this run."""
        self.segment_count = k.pointer("groups", "int32")
        self.order = self.segment_count + 1
        self._segments = self.order + self.choices

    def segment(self, number: Expr) -> Segment:
        return Segment(*(index(self._segments.load(3 * number + field)) for field in range(3)))

    def store_segment(self, number: Expr, segment: Segment) -> None:
        for field, value in enumerate(segment):
            self._segments.store(3 * number + field, cast(value, "int32"))
