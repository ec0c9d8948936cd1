"""Matrix products. A task multiplies one block of rows by one tile of the matrix, or by a gated pair of tiles."""

from collections.abc import Callable, Iterator
from itertools import product

from tvm import tirx

from nano.kernels.cpu.isa import DotProduct, Isa
from nano.kernels.cpu.operand import CORRECTION_WORD, GROUP_WORDS, SCALE_WORD, negated_sum, store_group
from nano.kernels.cpu.vectors import CACHE_LINE, CpuKernel, multiply_add
from nano.kernels.emit import Expr, Pointer, Register, bits_as, cast, divide, index, splat
from nano.kernels.operations import Linear, UpProjection
from nano.weights.layout import SCALE_BYTES, STRIP_BYTES, TILE, MatrixFormat

ROWS_PER_BLOCK = 48
"""A task has few enough rows for their operands to stay in the L2 cache while the matrix streams past."""
PREFETCH_BYTES = 3072
_MIN_ROWS_TO_UNPACK = 3

Sums = dict[tuple[int, int], Register]
"""One register for each (row, vector of outputs)."""
RowAt = Callable[[Expr], Pointer]
"""A function that returns the operand of one of a task's rows."""


def _weight_steps(k: CpuKernel, dot: DotProduct, strips: Pointer, lanes: int, vectors: int) -> Iterator[list[Expr]]:
    """Yields the vectors of weights for each of a group's 8 steps."""
    for strip in range(dot.bits):
        stored = [strips.load(strip * STRIP_BYTES + 4 * lanes * vector, 4 * lanes) for vector in range(vectors)]
        if dot.bits == 8:
            yield [k.let(dot.weights(bytes_)) for bytes_ in stored]
        else:
            for shift in (0, 4):
                yield [k.let(dot.weights(bytes_ >> shift & 15)) for bytes_ in stored]


def _rescaler(
    k: CpuKernel, isa: Isa, form: MatrixFormat, block: Pointer, column: Expr
) -> Callable[[Expr, Pointer, Expr], Expr]:
    """Loads the scales of a vector of outputs, and returns a function that dequantizes and accumulates with them.

    That function takes a group's integer sums, the same group of the operand, and the float sums so far.
    """
    lanes = isa.lanes
    scales = k.let(cast(block.view("float16").load(column, lanes), "float32"))
    zeros = None
    if form.zero_points:
        zeros = k.let(cast(block.view("int8").load(form.strips_end + column, lanes), "float32"))

    def add(integers: Expr, words: Pointer, before: Expr) -> Expr:
        total = cast(integers, "float32")
        if zeros is not None:  # all are integers under 2 ** 24, so this is exact
            total = multiply_add(zeros, splat(cast(negated_sum(k, isa.dot(form.bits), words), "float32"), lanes), total)
        return multiply_add(total, scales * splat(bits_as(words.load(SCALE_WORD), "float32"), lanes), before)

    return add


def _shape_of(sums: Sums) -> tuple[int, int]:
    """Returns the numbers of rows and of vectors that the registers cover."""
    last_row, last_vector = max(sums)
    return last_row + 1, last_vector + 1


def _add_quantized(
    k: CpuKernel, isa: Isa, form: MatrixFormat, tile: Pointer, column: Expr, x: list[Pointer], sums: Sums
) -> None:
    """Accumulates in registers the products of a few rows with a quantized tile's outputs from `column` on."""
    rows, vectors = _shape_of(sums)
    dot = isa.dot(form.bits)
    lanes = isa.lanes
    with k.loop(form.groups) as group:
        block = tile + group * form.block_bytes
        _prefetch(k, block, form.block_bytes, rows)
        words = [row + group * GROUP_WORDS for row in x]
        corrections = [splat(word.load(CORRECTION_WORD), lanes) for word in words]
        strips = block + (SCALE_BYTES + 4 * column)
        totals = dot.group(k, _weight_steps(k, dot, strips, lanes, vectors), words, corrections)
        rescalers = [_rescaler(k, isa, form, block, column + lanes * vector) for vector in range(vectors)]
        for (row, vector), register in sums.items():
            register.set(rescalers[vector](totals[row, vector], words[row], register.get()))


def _add_unpacked(
    k: CpuKernel, isa: Isa, form: MatrixFormat, tile: Pointer, x: RowAt, rows: Expr, sums: Pointer, stride: int
) -> None:
    """Accumulates in memory the products of many rows with a quantized tile, whose blocks are each unpacked once.

    It rounds exactly as `_add_quantized` does, so that a row's result does not depend on which of the two runs.
    """
    lanes = isa.lanes
    columns = range(0, TILE, lanes)
    with k.loop(rows) as row:
        sums.store(row * stride, splat(0.0, TILE))
    with k.loop(form.groups) as group:
        block = tile + group * form.block_bytes
        _prefetch(k, block, form.block_bytes)
        steps = _weight_steps(k, isa.dot(form.bits), block + SCALE_BYTES, lanes, len(columns))
        weights = isa.unpacked[form.bits](k, steps)
        rescalers = [_rescaler(k, isa, form, block, column) for column in columns]
        with k.loop(rows) as row:
            words = x(row) + group * GROUP_WORDS
            out = sums + row * stride
            for column, add, total in zip(columns, rescalers, weights.multiply(words), strict=True):
                out.store(column, add(total, words, out.load(column, lanes)))


def _add_dense(
    k: CpuKernel, isa: Isa, form: MatrixFormat, tile: Pointer, column: Expr, x: list[Pointer], sums: Sums
) -> None:
    """Accumulates in registers the products of a few rows with a float16 tile's outputs from `column` on."""
    rows, vectors = _shape_of(sums)
    with k.loop(form.columns) as position:
        line = tile + position * 2 * TILE
        _prefetch(k, line, 2 * TILE, rows)
        halves = line.view("float16") + column
        weights = [k.let(cast(halves.load(isa.lanes * v, isa.lanes), "float32")) for v in range(vectors)]
        for row in range(rows):
            value = splat(x[row].load(position), isa.lanes)
            for vector in range(vectors):
                sums[row, vector].set(multiply_add(weights[vector], value, sums[row, vector].get()))


def _prefetch(k: CpuKernel, weights: Pointer, size: int, rows: int = 1) -> None:
    """Prefetches weights if there are few rows. The product is then memory-bound, and hardware prefetch is too slow."""
    if rows <= 4:
        for line in range(0, size, CACHE_LINE):
            k.prefetch(weights, PREFETCH_BYTES + line)


def multiply_tiles(
    k: CpuKernel,
    isa: Isa,
    form: MatrixFormat,
    first_tile: Pointer,
    tiles: int,
    x: Pointer,
    row_number: Callable[[Expr], Expr],
    count: Expr,
) -> Pointer:
    """Multiplies up to a block of rows by neighbouring tiles, and returns the results as [count, tiles, 32].

    The nth of those rows is the one numbered `row_number(n)` in the operand `x`.
    """
    words = x.view("float32" if form.dense else "int32")
    row_size = form.columns if form.dense else form.groups * GROUP_WORDS
    add = _add_dense if form.dense else _add_quantized
    results = k.array("float32", tiles * ROWS_PER_BLOCK * TILE)

    def row_at(number: Expr) -> Pointer:
        start: Pointer = words + row_number(number) * row_size
        return start

    with k.loop(tiles) as member:
        tile = first_tile + member * form.tile_bytes
        done = index(0)  # the number of rows that have been multiplied
        shapes = isa.dense_shapes if form.dense and isa.dense_shapes else isa.shapes
        if form.bits in isa.unpacked:
            shapes = shapes[-1:]
            done = k.let(tirx.Select(count >= _MIN_ROWS_TO_UNPACK, count, done))
            with k.when(done > 0):
                _add_unpacked(k, isa, form, tile, row_at, count, results + member * TILE, tiles * TILE)
        # The tallest register tiling takes as many rows as it can, and the shorter ones take what is left.
        for rows, vectors in shapes:
            repeats = k.let(divide(count - done, rows)[0])
            with k.loop(repeats) as repeat, k.loop(TILE // (vectors * isa.lanes)) as slice_:
                row = k.let(done + repeat * rows)
                column = k.let(slice_ * vectors * isa.lanes)
                sums = {key: k.register(splat(0.0, isa.lanes)) for key in product(range(rows), range(vectors))}
                add(k, isa, form, tile, column, [row_at(row + offset) for offset in range(rows)], sums)
                for (offset, vector), register in sums.items():
                    at = ((row + offset) * tiles + member) * TILE + column + vector * isa.lanes
                    results.store(at, register.get())
            done = k.let(done + repeats * rows)
    return results


def _multiply(
    k: CpuKernel,
    isa: Isa,
    operation: Linear | UpProjection,
    tiles: int,
    finish: Callable[[Expr, Expr, list[Expr]], None],
) -> None:
    """Emits a matrix product, and calls finish(row, part, results) for each row, with 32 results for each tile."""
    form = operation.matrix
    k.rows_per_block = ROWS_PER_BLOCK
    k.tasks_per_block = form.tiles // tiles
    block, part = (k.let(value) for value in divide(k.task, k.tasks_per_block))
    first, count = k.row_range(block)
    x = k.pointer("x", "uint8")
    tile = k.pointer("matrix", "uint8") + part * tiles * form.tile_bytes
    results = multiply_tiles(k, isa, form, tile, tiles, x, lambda row: first + row, count)
    with k.loop(count) as row:
        values = [results.load((row * tiles + member) * TILE, TILE) for member in range(tiles)]
        if operation.bias:
            bias = k.pointer("bias", "float32") + part * tiles * TILE
            values = [value + bias.load(member * TILE, TILE) for member, value in enumerate(values)]
        finish(first + row, part, values)


def linear(k: CpuKernel, isa: Isa, operation: Linear) -> None:
    def finish(row: Expr, tile: Expr, results: list[Expr]) -> None:
        out = k.pointer("out", "float32") + (row * operation.matrix.rows + tile * TILE)
        out.store(0, out.load(0, TILE) + results[0] if operation.accumulate else results[0])

    _multiply(k, isa, operation, 1, finish)


def up_projection(k: CpuKernel, isa: Isa, operation: UpProjection) -> None:
    def finish(row: Expr, group: Expr, results: list[Expr]) -> None:
        values = k.activate(results[0], operation.activation)
        if operation.gated:
            values = values * results[1]
        store_group(k, isa, k.pointer("out", "uint8"), row * k.tasks_per_block + group, values, operation.operand_bits)

    _multiply(k, isa, operation, 2 if operation.gated else 1, finish)
