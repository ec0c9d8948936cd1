"""What differs between instruction sets: the integer dot product, and how much fits in the registers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Protocol

from tvm import tirx

from nano.kernels.cpu.vectors import CpuKernel, intrinsic
from nano.kernels.emit import Expr, Pointer, bits_as, lanes_of, splat

Totals = dict[tuple[int, int], Expr]
"""The integer sums for each (row, vector of outputs)."""


class DotProduct:
    """Sums, in each 32-bit lane, the products of 4 weights and 4 activations, over the 8 steps of a group.

    Weights arrive as level + `zero`. The operand carries -zero * sum(activations), which undoes that.
    """

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.zero = 8 if bits == 4 else 0

    def full_scale(self, k: CpuKernel, values: Expr) -> Expr:
        """Returns the magnitude that level 127 stands for in a group of activations."""
        return k.largest_magnitude(values)

    def stored(self, levels: Expr) -> Expr:
        """Returns the activations' int8 levels in the form in which an operand holds them."""
        return levels

    def weights(self, stored: Expr) -> Expr:
        """Prepares a vector of stored weights. This is done once for all the rows that share it."""
        return stored

    def activations(self, levels: Pointer, step: int, lanes: int) -> Expr:
        """Returns one step's 4 activations, repeated in every lane."""
        return bits_as(splat(levels.load(step), lanes), "int8")

    def begin(self, correction: Expr) -> Expr:
        """Returns the accumulator's first value. Either this or `end` adds the correction for `zero`."""
        return correction

    def add(self, total: Expr, weights: Expr, activations: Expr) -> Expr:
        """Returns the accumulator plus one step's products."""
        raise NotImplementedError

    def end(self, total: Expr, correction: Expr) -> Expr:
        return total

    def group(self, k: CpuKernel, steps: Iterable[list[Expr]], rows: list[Pointer], corrections: list[Expr]) -> Totals:
        """Returns a whole group's sums, from each step's vectors of weights and each row's levels."""
        totals: Totals = {}
        for step, weights in enumerate(steps):
            for row, (levels, correction) in enumerate(zip(rows, corrections, strict=True)):
                activations = k.let(self.activations(levels, step, lanes_of(correction)))
                for vector, stored in enumerate(weights):
                    before = totals[row, vector] if step else self.begin(correction)
                    totals[row, vector] = k.let(self.add(before, stored, activations))
        return {(row, vector): self.end(total, corrections[row]) for (row, vector), total in totals.items()}


class UnsignedWeights(DotProduct):
    """The base for instructions that multiply unsigned weights by signed activations."""

    def __init__(self, bits: int) -> None:
        super().__init__(bits)
        self.zero = 2 ** (bits - 1)

    def weights(self, stored: Expr) -> Expr:
        return stored if self.bits == 4 else stored ^ splat(128, lanes_of(stored), "uint8")


class Vnni(UnsignedWeights):
    """Uses x86 VNNI's `vpdpbusd`."""

    def add(self, total: Expr, weights: Expr, activations: Expr) -> Expr:
        return intrinsic(str(total.ty), f"llvm.x86.avx512.vpdpbusd.{32 * lanes_of(total)}", total, weights, activations)


class Sdot(DotProduct):
    """Uses Arm's `sdot`."""

    def activations(self, levels: Pointer, step: int, lanes: int) -> Expr:
        # One load serves four steps, because sdot can take its second operand from any lane.
        return bits_as(tirx.Shuffle([levels.load(step // 4 * 4, 4)], [step % 4] * 4), "int8")

    def add(self, total: Expr, weights: Expr, activations: Expr) -> Expr:
        return intrinsic("int32x4", "llvm.aarch64.neon.sdot", total, bits_as(weights, "int8"), activations)


class Smmla(Sdot):
    """Uses Arm's `smmla`, which multiplies two rows by two outputs over two steps: twice the work of an `sdot`."""

    def group(self, k: CpuKernel, steps: Iterable[list[Expr]], rows: list[Pointer], corrections: list[Expr]) -> Totals:
        if len(rows) % 2:
            return super().group(k, steps, rows, corrections)
        # Each accumulator is a 2 x 2 square: a pair of rows by the first or the second half of a vector of outputs.
        squares: dict[tuple[int, int, int], Expr] = {}
        pairs = range(0, len(rows), 2)
        steps = iter(steps)
        for turn, (early, late) in enumerate(zip(steps, steps, strict=True)):  # two steps at a time
            both = {row: [rows[row + member].load(2 * turn, 2) for member in (0, 1)] for row in pairs}
            activations = {row: k.let(bits_as(tirx.Shuffle(both[row], [0, 1, 2, 3]), "int8")) for row in pairs}
            for vector, half in product(range(len(early)), (0, 2)):
                words = [bits_as(step[vector], "int32") for step in (early, late)]
                weights = k.let(bits_as(tirx.Shuffle(words, [half, half + 4, half + 1, half + 5]), "int8"))
                for row in pairs:
                    key = (row, vector, half)
                    before = squares[key] if turn else tirx.Shuffle(corrections[row : row + 2], [0, 1, 4, 5])
                    squares[key] = k.let(
                        intrinsic("int32x4", "llvm.aarch64.neon.smmla", before, activations[row], weights)
                    )
        totals: Totals = {}
        for (row, vector, half), square in squares.items():
            if half == 0:
                halves = [square, squares[row, vector, 2]]
                totals[row, vector] = tirx.Shuffle(halves, [0, 1, 4, 5])
                totals[row + 1, vector] = tirx.Shuffle(halves, [2, 3, 6, 7])
        return totals


class PairSums(DotProduct):
    """Multiplies in 16-bit lanes, with shifts that any vector unit has.

    16 bits hold two 8-bit products (2 * 128 * 127), or a whole group's 4-bit ones (16 * 15 * 127).
    """

    def pairs(self, weights: Expr, activations: Expr) -> Expr:
        """Returns the sums of two neighbouring products, in 16-bit lanes."""
        w = bits_as(weights, "int16")
        a = bits_as(activations, "int16")
        return (w << 8 >> 8) * (a << 8 >> 8) + (w >> 8) * (a >> 8)

    def widen(self, pairs: Expr) -> Expr:
        """Adds neighbouring 16-bit lanes into 32-bit ones."""
        both = bits_as(pairs, "int32")
        return (both << 16 >> 16) + (both >> 16)

    def begin(self, correction: Expr) -> Expr:
        lanes = lanes_of(correction)
        return splat(0, 2 * lanes, "int16") if self.bits == 4 else splat(0, lanes, "int32")

    def add(self, total: Expr, weights: Expr, activations: Expr) -> Expr:
        pairs = self.pairs(weights, activations)
        return total + (pairs if self.bits == 4 else self.widen(pairs))

    def end(self, total: Expr, correction: Expr) -> Expr:
        return self.widen(total) + correction if self.bits == 4 else total


class Avx2(PairSums):
    """Uses AVX2's `vpmaddubsw` and `vpmaddwd` in place of the shifts."""

    def pairs(self, weights: Expr, activations: Expr) -> Expr:
        if self.bits == 8:  # vpmaddubsw wants unsigned weights, so their signs move to the activations
            activations = intrinsic("int8x32", "llvm.x86.avx2.psign.b", activations, weights)
            weights = intrinsic("int8x32", "llvm.x86.avx2.psign.b", weights, weights)
        return pair_products(weights, activations)

    def widen(self, pairs: Expr) -> Expr:
        return widen_pairs(pairs)


def pair_products(unsigned: Expr, signed: Expr) -> Expr:
    return intrinsic("int16x16", "llvm.x86.avx2.pmadd.ub.sw", unsigned, signed)


def widen_pairs(pairs: Expr) -> Expr:
    return intrinsic("int32x8", "llvm.x86.avx2.pmadd.wd", pairs, splat(1, 16, "int16"))


class UnpackedBlock(Protocol):
    """A block of weights that has been made ready to be multiplied by several rows."""

    def multiply(self, levels: Pointer) -> list[Expr]:
        """Returns one row's sums for each vector of outputs."""


class Avx2Unpacked:
    """A block of 4-bit weights that is unpacked once into the L1 cache, and then multiplied by several rows.

    `vpmaddubsw` can read only its signed operand from memory. So here the weights are signed and the activations get
    128 added, and each product takes two instructions and no load of its own.
    """

    def __init__(self, k: CpuKernel, steps: Iterable[list[Expr]]) -> None:
        self._k = k
        self._steps = [[k.let(stored - splat(8, 32, "uint8")) for stored in step] for step in steps]
        self._corrections = self._sums([splat(128, 32, "uint8")] * len(self._steps))
        """What the 128 in each activation adds to the sums."""

    def _sums(self, activations: Iterable[Expr]) -> list[Expr]:
        totals = [splat(0, 16, "int16")] * len(self._steps[0])
        for step, unsigned in zip(self._steps, activations, strict=True):
            totals = [
                self._k.let(total + pair_products(unsigned, weights))
                for total, weights in zip(totals, step, strict=True)
            ]
        return totals

    def multiply(self, levels: Pointer) -> list[Expr]:
        """Returns one row's sums for each vector of outputs. Sixteen products fit in 16 bits (16 * 255 * 8)."""
        k = self._k
        sign_bits = splat(128, 32, "uint8")
        twice = (tirx.Shuffle([levels.load(first, 4)] * 2, list(range(8))) for first in (0, 4))
        halves = [k.let(bits_as(bits_as(half, "uint8") ^ sign_bits, "int32")) for half in twice]
        steps = (
            k.let(bits_as(tirx.Shuffle([half], [n] * 4 + [n + 4] * 4), "uint8")) for half in halves for n in range(4)
        )
        return [
            widen_pairs(total - correction)
            for total, correction in zip(self._sums(steps), self._corrections, strict=True)
        ]


@dataclass(frozen=True)
class Isa:
    """An instruction set: its LLVM target, its dot product, and the register tiling that suits it."""

    llvm: dict[str, Any]
    lanes: int
    """The number of 32-bit lanes in a register."""
    dot: Callable[[int], DotProduct]
    """Returns the dot product for weights of so many bits."""
    shapes: tuple[tuple[int, int], ...]
    """The (rows, vectors of outputs) that a matrix product keeps in registers, from most rows down to one."""
    attention_vectors: int = 1
    """How many vectors of 16 floats attention keeps in registers for each of six queries."""
    unpacked: Mapping[int, Callable[[CpuKernel, Iterable[list[Expr]]], UnpackedBlock]] = field(default_factory=dict)
    """The class that replaces `dot` for several rows, by the bits of the weights that have one."""
    dense_shapes: tuple[tuple[int, int], ...] = ()
    """The shapes for float16 weights, if they differ. Such a product needs no registers for integer sums."""
    rounded_shape: tuple[int, int] = (2, 2)
    """The (keys, vectors of queries) that attention in 8 bits keeps in registers."""


def _x86(cpu: str, *features: str) -> dict[str, Any]:
    target: dict[str, Any] = {"kind": "llvm", "mtriple": "x86_64-linux-gnu", "mcpu": cpu}
    if features:
        target["mattr"] = list(features)
    return target


def _arm(cpu: str, *features: str) -> dict[str, Any]:
    return {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mcpu": cpu, "mattr": ["+neon", *features]}


_SIXTEEN_REGISTERS = ((4, 1), (2, 2), (1, 4))

ISAS = {
    "x86-avx512": Isa(
        _x86("x86-64-v4", "+avx512vnni"), 16, Vnni, ((6, 2), (4, 2), (2, 2), (1, 2)), 4, rounded_shape=(4, 2)
    ),
    "x86-avxvnni": Isa(_x86("x86-64-v3", "+avxvnni"), 8, Vnni, ((4, 2), (2, 2), (1, 4)), rounded_shape=(4, 2)),
    "x86-avx2": Isa(
        _x86("x86-64-v3"),
        8,
        Avx2,
        _SIXTEEN_REGISTERS,
        unpacked={4: Avx2Unpacked},
        dense_shapes=((6, 2), (4, 2), (2, 2), (1, 4)),
    ),
    "x86-portable": Isa(_x86("x86-64"), 4, PairSums, _SIXTEEN_REGISTERS),
    "arm-i8mm": Isa(_arm("cortex-a76", "+dotprod", "+i8mm"), 4, Smmla, ((4, 2), (2, 4), (1, 8)), rounded_shape=(4, 2)),
    "arm-dotprod": Isa(_arm("cortex-a76", "+dotprod"), 4, Sdot, ((4, 2), (2, 4), (1, 8)), rounded_shape=(4, 2)),
    "arm-portable": Isa(_arm("generic"), 4, PairSums, ((4, 2), (2, 2), (1, 4))),
}
