"""Matrix products that dequantize in registers and multiply on the tensor cores.

A warp takes a block of weights with one 16-byte load a lane: lane (g, t) gets inputs 8t to 8t + 7 of outputs 4g to
4g + 3. That is already a tensor-core operand, since a sum does not care in which order its inputs come. So weights
never pass through shared memory, and up to 8 rows cost no more than one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from tvm import tirx

from nano.arrays import ceil_div
from nano.kernels.cuda.threads import (
    HALF2_1024,
    OPERAND_ROWS,
    OPERAND_TILE_WORDS,
    WARP,
    CudaKernel,
    parts,
    vector,
    word,
)
from nano.kernels.emit import Expr, Pointer, Register, divide, index, splat
from nano.kernels.operations import Linear, UpProjection
from nano.weights.layout import SCALE_BYTES, STRIP_BYTES, TILE, MatrixFormat

_HALF2_960 = 0x63806380
_HALF2_SIXTEENTH = 0x2C002C00

Finish = Callable[[CudaKernel, Expr, Expr, list[list[Expr]]], None]
"""An epilogue. It takes a row, a column, and for each tile the four results from that column on."""
Sums = dict[tuple[int, int, int], Register]
"""One 16 x 8 accumulator for each (tile of weights, half of it, tile of rows)."""


@dataclass(frozen=True)
class Tiling:
    """How one kernel divides the product among a block's warps. It serves a range of row counts."""

    fewest_rows: int
    most_rows: int | None
    row_tiles: int
    splits: int
    """The number of warps that divide the inputs among them. With few rows, that keeps enough loads in flight."""
    output_warps: int
    """The number of warps that take different outputs, and share their rows through the L1 cache."""
    ahead: int
    """The number of groups whose weights are all loaded before the first is used."""

    def kernel(self) -> CudaKernel:
        """Starts a kernel with this tiling's warps, for its range of row counts."""
        k = CudaKernel(WARP * self.splits * self.output_warps)
        k.fewest_rows = self.fewest_rows
        k.most_rows = self.most_rows
        k.resident_blocks = 3 if self.row_tiles == 1 else None
        return k


def tilings(tiles: int, bits: int) -> list[Tiling]:
    return [
        Tiling(1, 8, row_tiles=1, splits=8, output_warps=1, ahead=max(16 // bits // tiles, 1)),
        Tiling(9, 32, row_tiles=4, splits=4, output_warps=1, ahead=max(8 // bits // tiles, 1)),
        Tiling(33, None, row_tiles=8 // tiles, splits=1, output_warps=4, ahead=max(8 // bits // tiles, 1)),
    ]


def _load(k: CudaKernel, form: MatrixFormat, block: Pointer) -> list[Expr]:
    """Loads this lane's share of a block: float16 weights, or else scales, levels and any zero points."""
    words = block.view("uint32")
    if form.dense:
        return [words.load((8 * k.t + line) * (TILE // 2) + 2 * k.g, 2) for line in range(8)]
    strips = form.bits // 4
    levels = words + (SCALE_BYTES // 4 + k.t * strips * (STRIP_BYTES // 4) + 4 * k.g)
    loaded = [words.load(2 * k.g, 2), *(levels.load(strip * STRIP_BYTES // 4, 4) for strip in range(strips))]
    return [*loaded, words.load(form.strips_end // 4 + k.g)] if form.zero_points else loaded


def _half(pairs: Expr, number: int) -> Expr:
    """Returns one of the 16-bit values in a vector of half2, in the low bits of a word."""
    return parts(pairs)[number // 2] >> word(16 * (number % 2)) & word(0xFFFF)


def _four_bit_levels(k: CudaKernel, stored: Expr, zero: Expr) -> list[Expr]:
    """Returns a word's levels less their zero point, exactly. `zero` is the half2 of 1024 plus that point."""
    words = [stored, k.let(stored >> word(8))]
    low = [k.call("uint32", "subtract_half2", k.biased_pair(each, 0x000F000F), zero) for each in words]
    # A high nibble n reads as 1024 + 16n where it lies, and a sixteenth of that is 64 + n. This saves its shift.
    offset = k.call("uint32", "subtract_half2", word(_HALF2_960), zero)
    high = [
        k.call("uint32", "multiply_add_half2", k.biased_pair(each, 0x00F000F0), word(_HALF2_SIXTEENTH), offset)
        for each in words
    ]
    return low + high


def _eight_bit_levels(k: CudaKernel, stored: list[Expr], zero: Expr) -> list[Expr]:
    """Returns two words' levels less their zero point. Flipping a signed level's top bit adds 128."""
    biased = [k.biased_pair(quad >> word(shift), 0x00FF00FF, 0x00800080) for quad in stored for shift in (0, 8)]
    return [k.call("uint32", "subtract_half2", pair, zero) for pair in biased]


def _unpack(k: CudaKernel, form: MatrixFormat, loaded: list[Expr], output: int) -> list[Expr]:
    """Dequantizes one output's 8 weights, as the half2 pairs (0, 2), (1, 3), (4, 6) and (5, 7)."""
    if form.dense:
        return [k.let(_half(loaded[n], output) | _half(loaded[n + 2], output) << word(16)) for n in (0, 1, 4, 5)]
    scale = k.let(_half(loaded[0], output) * word(0x10001))
    stored = [parts(strip)[output] for strip in loaded[1 : 1 + form.bits // 4]]
    middle = 2 ** (form.bits - 1)
    zero = word(HALF2_1024 + 0x10001 * middle)
    if form.zero_points:
        point = ((loaded[-1] >> word(8 * output)) + word(middle)) & word(0xFF)
        zero = k.let(point * word(0x10001) | word(HALF2_1024))
    levels = _four_bit_levels(k, stored[0], zero) if form.bits == 4 else _eight_bit_levels(k, stored, zero)
    return [k.call("uint32", "multiply_half2", pair, scale) for pair in levels]


def _accumulate(
    k: CudaKernel, form: MatrixFormat, tiling: Tiling, tiles: list[Pointer], rows: list[Pointer], sums: Sums
) -> None:
    """Adds to `sums` the products of the rows with this warp's split of the tiles' groups."""
    split = k.let(divide(k.warp, tiling.splits)[1])
    with k.loop(ceil_div(form.groups, tiling.splits * tiling.ahead)) as turn:
        groups = [k.let((turn * tiling.ahead + n) * tiling.splits + split) for n in range(tiling.ahead)]
        # A group past the end repeats the last one, with zeros for its rows, because a branch would delay the loads.
        clamped_groups = [k.let(tirx.min(group, index(form.groups - 1))) for group in groups]
        loaded = [[_load(k, form, tile + clamped * form.block_bytes) for tile in tiles] for clamped in clamped_groups]
        for group, clamped, blocks in zip(groups, clamped_groups, loaded, strict=True):
            weights = [[_unpack(k, form, block, output) for output in range(4)] for block in blocks]
            for n, row in enumerate(rows):
                pairs = parts(row.load(clamped * OPERAND_TILE_WORDS + 4 * k.t, 4))
                if form.groups % (tiling.splits * tiling.ahead):
                    pairs = [k.let(tirx.Select(group < form.groups, pair, word(0))) for pair in pairs]
                for tile, half, step in product(range(len(tiles)), range(2), (0, 2)):
                    upper, lower = weights[tile][2 * half : 2 * half + 2]
                    a = [upper[step], lower[step], upper[step + 1], lower[step + 1]]
                    k.mma(sums[tile, half, n], a, pairs[step : step + 2])


def _gather_splits(k: CudaKernel, splits: int, sums: Sums) -> None:
    """Adds the other warps' sums to the first's, always in the same order."""
    shared = k.array("float32", (splits - 1) * len(sums) * WARP * 4, "shared")
    with k.when(k.warp > 0):
        for number, register in enumerate(sums.values()):
            shared.store((((k.warp - 1) * len(sums) + number) * WARP + k.lane) * 4, register.get())
    k.barrier()
    with k.when(tirx.EQ(k.warp, index(0))), k.loop(splits - 1) as other:
        for number, register in enumerate(sums.values()):
            register.set(register.get() + shared.load(((other * len(sums) + number) * WARP + k.lane) * 4, 4))


def multiply_tiles(
    k: CudaKernel, form: MatrixFormat, tiling: Tiling, first_tile: Pointer, tiles: int, x: Pointer, rows: list[Expr]
) -> Sums:
    """Multiplies rows of the operand `x` by neighbouring tiles, and returns the sums for `each_result`.

    Row g of the nth tile of rows is the one that the lanes (g, t) name in rows[n].
    """
    sums = {key: k.register(splat(0.0, 4)) for key in product(range(tiles), range(2), range(tiling.row_tiles))}
    starts = [first_tile + tile * form.tile_bytes for tile in range(tiles)]
    _accumulate(k, form, tiling, starts, [k.operand_row(x, form.columns, row) for row in rows], sums)
    if tiling.splits > 1:
        _gather_splits(k, tiling.splits, sums)
    return sums


def each_result(k: CudaKernel, tiling: Tiling, sums: Sums, count: Expr) -> Iterator[tuple[Expr, list[Expr]]]:
    """Yields the place of each of this lane's rows, and for each tile its four results from column 4g on.

    What the caller emits meanwhile runs only for the first `count` rows, and only in the warp that has the whole sums.
    """
    tiles = len(sums) // (2 * tiling.row_tiles)
    has_sums = tirx.EQ(divide(k.warp, tiling.splits)[1], index(0))
    for n, odd in product(range(tiling.row_tiles), range(2)):
        place = k.let(n * OPERAND_ROWS + 2 * k.t + odd)
        with k.when(tirx.And(place < count, has_sums)):
            halves = [[parts(sums[tile, half, n].get()) for half in range(2)] for tile in range(tiles)]
            yield place, [k.let(vector([*upper[odd::2], *lower[odd::2]])) for upper, lower in halves]


def _multiply(operation: Linear | UpProjection, tiles: int, finish: Finish) -> Iterator[CudaKernel]:
    """Yields a matrix product's kernels, one for each range of row counts. A warp takes `tiles` tiles of outputs."""
    form = operation.matrix
    for tiling in tilings(tiles, form.bits):
        k = tiling.kernel()
        k.rows_per_block = tiling.row_tiles * OPERAND_ROWS
        k.tasks_per_block = ceil_div(form.tiles // tiles, tiling.output_warps)
        part = k.let(k.task * tiling.output_warps + divide(k.warp, tiling.splits)[0])
        first = k.let(k.block * k.rows_per_block)
        with k.when(tirx.And(first < k.rows, part < form.tiles // tiles)):
            rows = [tirx.min(first + n * OPERAND_ROWS + k.g, k.rows - 1) for n in range(tiling.row_tiles)]
            tile = k.pointer("matrix", "uint8") + part * tiles * form.tile_bytes
            sums = multiply_tiles(k, form, tiling, tile, tiles, k.pointer("x", "uint32"), rows)
            for place, quads in each_result(k, tiling, sums, k.rows - first):
                if operation.bias:
                    bias = k.pointer("bias", "float32") + (part * tiles * TILE + 4 * k.g)
                    quads = [k.let(quad + bias.load(n * TILE, 4)) for n, quad in enumerate(quads)]
                finish(k, first + place, part * TILE + 4 * k.g, list(map(parts, quads)))
        yield k


def linear(operation: Linear) -> Iterator[CudaKernel]:
    def finish(k: CudaKernel, row: Expr, column: Expr, results: list[list[Expr]]) -> None:
        out = k.pointer("out", "float32") + (row * operation.matrix.rows + column)
        quad = k.let(vector(results[0]))
        out.store(0, out.load(0, 4) + quad if operation.accumulate else quad)

    return _multiply(operation, 1, finish)


def up_projection(operation: UpProjection) -> Iterator[CudaKernel]:
    def finish(k: CudaKernel, row: Expr, column: Expr, results: list[list[Expr]]) -> None:
        values = [k.activate(value, operation.activation) for value in results[0]]
        if operation.gated:
            values = [k.let(gate * value) for gate, value in zip(values, results[1], strict=True)]
        k.store_quad(operation.out_width, row, column, values, operation.operand_bits)

    return _multiply(operation, 2 if operation.gated else 1, finish)
