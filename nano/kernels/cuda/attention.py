"""Paged attention on the tensor cores, with an online softmax. Scores live in registers, one page at a time.

A warp takes up to 16 queries that share a key head. With many rows those are neighbouring rows' queries. With few,
each row's pages are split among several blocks, and a second kernel merges their results, as in Flash-Decoding.
A head that is too wide for one warp's registers is cut into slices, whose warps add up their scores in shared memory.
"""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from tvm import tirx

from nano.arrays import ceil_div
from nano.kernels.cuda.pages import CachedRow, load_squares, scales_of
from nano.kernels.cuda.threads import WARP, CudaKernel, parts, real, vector
from nano.kernels.emit import Expr, Pointer, blocks_of, divide, index, splat
from nano.kernels.operations import Attend, AttentionScores, Heads
from nano.weights.program import PAGE, Buffer

_QUERIES = 16
_FEW_ROWS = 16
_SPLITS = 16
_MIN_PAGES_PER_SPLIT = 2
_TILES_PER_BLOCK = 4
_WIDEST_SLICE = 128
_LOWEST_PEAK = -1e30
_MASKED_SCORE = -3e38
_LOG2_E = math.log2(math.e)


class _Query(NamedTuple):
    """One head of one row, and the keys that it sees."""

    row: Expr
    head: Expr
    visible: Expr
    own: Expr
    """The number of keys up to and including the row's own."""


def _own(k: CudaKernel, operation: Attend, row: Expr) -> Expr:
    return k.let(index(k.pointer("visible", "int32").load(operation.own_at + row)))


def _adjusted(k: CudaKernel, operation: Attend, score: Expr, query: _Query, key: Expr) -> Expr:
    """Applies the position bias, the soft cap, and the causal and window masks to the score of a key, by its number."""
    if reach := operation.bias_reach:
        distance = tirx.min(tirx.max(key + 1 - query.own, index(-reach)), index(reach))
        score = score + k.pointer("bias", "float32").load(query.head * (2 * reach + 1) + reach + distance) * _LOG2_E
    if cap := operation.cap:
        growth = k.call("float32", "exp2f", tirx.min(score * (2 / cap), real(100)))
        score = (growth - 1.0) / (growth + 1.0) * (cap * _LOG2_E)
    is_visible = key < query.visible
    if operation.window:
        is_visible = tirx.And(is_visible, key >= query.own - operation.window)
    return k.let(tirx.Select(is_visible, score, real(_MASKED_SCORE)))


def _slices(heads: Heads) -> int:
    """Returns the number of warps that share a head. Each takes the same number of whole squares."""
    fewest = ceil_div(heads.size, _WIDEST_SLICE)
    return next(count for count in range(fewest, heads.size) if heads.size % (16 * count) == 0)


def _store_normalizer(k: CudaKernel, operation: Attend, row: Expr, head: Expr, peak: Expr, total: Expr) -> None:
    if operation.normalizes:
        normalizer = peak + k.call("float32", "log2f", total)
        k.pointer("normalizers", "float32").store(row * operation.heads.queries + head, normalizer)


class _Warp:
    """Emits one warp's attention for 16 queries, or for one slice of them if its block has a warp for each slice.

    A lane holds parts of two of them, g and g + 8, which are its two sides. `sides`, `peaks` (the highest scores so
    far) and `totals` (the softmax's denominators) have an entry for each side.
    """

    def __init__(self, k: CudaKernel, operation: Attend, sides: list[_Query]) -> None:
        heads = operation.heads
        scale = _LOG2_E * operation.scale
        self.k = k
        self.operation = operation
        self.heads = heads
        self.sides = sides
        self.slices = _slices(heads)
        self.slice = k.warp if self.slices > 1 else index(0)
        self.width = heads.size // self.slices
        self.gain = 127.0 if heads.int8 else 1.0
        """A factor that keeps a weight times a value's scale well above the smallest float16."""
        qkv = k.pointer("qkv", "float32")
        starts = [
            qkv + (side.row * heads.qkv_width + side.head * heads.size + self.slice * self.width) for side in sides
        ]
        self.queries: list[list[Expr]] = []
        for first in range(0, self.width, 16):
            pairs = [
                [k.let(x * scale) for x in parts(start.load(first + late + 2 * k.t, 2))]
                for late in (0, 8)
                for start in starts
            ]
            self.queries.append([k.pack(*pair) for pair in pairs])
            k.check_range([x for pair in pairs for x in pair])
        self.sums = [k.register(splat(0.0, 4)) for _ in range(self.width // 8)]
        self.peaks = [k.register(real(_LOWEST_PEAK)) for _ in sides]
        self.totals = [k.register(real(0)) for _ in sides]

    def attend(self, table: Pointer, key_head: Expr, first_page: Expr, pages: Expr) -> None:
        """Attends to `pages` pages of the page table, from `first_page` on."""
        k = self.k
        with k.loop(pages) as offset:
            number = k.let(first_page + offset)
            page = table.load(number)
            count = len(self.queries)
            squares = load_squares(k, self.heads, page, key_head, self.slice * count, count)
            keys = squares[:count]
            values = squares[count:]
            halves = [k.register(splat(0.0, 4)) for _ in range(2)]
            for query, key in zip(self.queries, keys, strict=True):
                k.mma(halves[0], query, key[:2])
                k.mma(halves[1], query, key[2:])
            scores = self._over_slices([half.get() for half in halves])
            scales: list[Expr] = [1.0] * 8
            if self.heads.int8:
                mine = scales_of(k, self.heads, page, key_head) + 2 * k.t
                scales = [scale for first in range(0, 2 * PAGE, 8) for scale in parts(mine.load(first, 2))]
            upper, upper_decay = self._softmax(scores, 0, number, scales)
            lower, lower_decay = self._softmax(scores, 1, number, scales)
            decay = k.let(vector([upper_decay, upper_decay, lower_decay, lower_decay]))
            for n, total in enumerate(self.sums):
                total.set(total.get() * decay)
                k.mma(total, [upper[0], lower[0], upper[1], lower[1]], values[n // 2][2 * (n % 2) :][:2])

    def _over_slices(self, scores: list[Expr]) -> list[Expr]:
        """Adds up the slices' scores. Every warp adds in the same order, so that all get the same softmax."""
        if self.slices == 1:
            return scores
        k = self.k
        shared = k.array("float32", self.slices * 2 * WARP * 4, "shared") + 4 * k.lane
        k.barrier()  # All have read the scores of the page before.
        for half, score in enumerate(scores):
            shared.store((2 * self.slice + half) * WARP * 4, score)
        k.barrier()
        shares = [[shared.load((2 * n + half) * WARP * 4, 4) for n in range(self.slices)] for half in range(2)]
        return [k.let(reduce(operator.add, each)) for each in shares]

    def _softmax(self, scores: list[Expr], side: int, page: Expr, scales: list[Expr]) -> tuple[list[Expr], Expr]:
        """Returns one query's weights for this page, as two half2, and the factor by which its earlier sums shrink.

        `scales` are those of this lane's four keys, and then of their values.
        """
        k = self.k
        before = self.peaks[side].get()
        first_key = k.let(page * PAGE + 2 * k.t)
        mine = []
        for half in range(2):
            for odd in range(2):
                score = parts(scores[half])[2 * side + odd] * scales[2 * half + odd]
                mine.append(_adjusted(k, self.operation, score, self.sides[side], first_key + (8 * half + odd)))
        highest = tirx.max(tirx.max(mine[0], mine[1]), tirx.max(mine[2], mine[3]))
        peak = k.warp_reduce(tirx.max(highest, before), tirx.max, 4)
        decay, *weights = (k.call("float32", "exp2f", value - peak) for value in (before, *mine))
        self.peaks[side].set(peak)
        self.totals[side].set(sum(weights, self.totals[side].get() * decay))
        weights = [weight * (scale * self.gain) for weight, scale in zip(weights, scales[4:], strict=True)]
        return [k.call("uint32", "pack_half2", *weights[n : n + 2]) for n in (0, 2)], decay

    def total(self, side: int) -> Expr:
        return self.k.warp_reduce(self.totals[side].get(), operator.add, 4)

    def store(self, side: int, out: Pointer, factor: Expr) -> None:
        """Stores this lane's sums for one side, times a factor, in the head that starts at `out`."""
        out += self.slice * self.width
        for n, total in enumerate(self.sums):
            pair = parts(total.get())[2 * side : 2 * side + 2]
            out.store(8 * n + 2 * self.k.t, vector([self.k.let(value * (factor * (1 / self.gain))) for value in pair]))


def _heads_per_warp(heads: Heads) -> int:
    """Returns how many query heads of one key head a warp takes: the largest divisor of the group that fits."""
    return max(count for count in range(1, _QUERIES + 1) if heads.group % count == 0)


def _table(k: CudaKernel, row: Expr) -> Pointer:
    table: Pointer = k.pointer("tables", "int32") + k.pointer("table_starts", "int32").load(row)
    return table


def _first_page(k: CudaKernel, operation: Attend, row: Expr) -> Expr:
    if not operation.window:
        return index(0)
    return k.let(divide(tirx.max(_own(k, operation, row) - operation.window, index(0)), PAGE)[0])


def _many_rows(operation: Attend) -> CudaKernel:
    """Returns the prefill kernel, in which a warp takes a tile of neighbouring rows through all their pages."""
    heads = operation.heads
    members = _heads_per_warp(heads)
    slices = _slices(heads)
    tiles = _TILES_PER_BLOCK if slices == 1 else 1  # Warps that meet at barriers must have the same pages.
    k = CudaKernel(WARP * tiles * slices)
    tile_rows = _QUERIES // members
    k.fewest_rows = _FEW_ROWS + 1
    k.rows_per_block = tile_rows * tiles
    k.tasks_per_block = heads.queries // members
    first = k.let(k.block * k.rows_per_block + divide(k.warp, slices)[0] * tile_rows)
    head = k.let(k.task * members)
    count = k.let(tirx.min(k.rows - first, index(tile_rows)))
    starts = k.pointer("table_starts", "int32")
    visible = k.pointer("visible", "int32")

    # A tile's rows may belong to several sequences. Each has a turn, in which the others' queries see nothing.
    with k.loop(count) as offset:
        start = starts.load(first + offset)
        previous = starts.load(first + tirx.max(offset - 1, index(0)))
        with k.when(tirx.Or(tirx.EQ(offset, index(0)), tirx.NE(start, previous))):
            places = [divide(k.g + 8 * side, members) for side in range(2)]
            rows = [k.let(first + tirx.min(line, count - 1)) for line, _ in places]
            query_heads = [k.let(head + member) for _, member in places]
            seen = [
                k.let(tirx.Select(tirx.And(line < count, tirx.EQ(starts.load(row), start)), visible.load(row), 0))
                for (line, _), row in zip(places, rows, strict=True)
            ]
            longest = index(k.warp_reduce(tirx.max(*seen), tirx.max))
            sides = [_Query(rows[n], query_heads[n], index(seen[n]), _own(k, operation, rows[n])) for n in range(2)]
            warp = _Warp(k, operation, sides)
            page = _first_page(k, operation, first + offset)
            warp.attend(_table(k, first + offset), divide(head, heads.group)[0], page, blocks_of(longest, PAGE) - page)
            for side in range(2):
                total = warp.total(side)
                with k.when(seen[side] > 0):
                    out = k.pointer("out", "float32") + (rows[side] * heads.out_width + query_heads[side] * heads.size)
                    warp.store(side, out, k.let(1.0 / total))
                    _store_normalizer(k, operation, rows[side], query_heads[side], warp.peaks[side].get(), total)
    return k


def _partials(k: CudaKernel, heads: Heads, row: Expr, head: Expr, split: Expr) -> Pointer:
    """Returns the scratch space for one query in one split: its sums, and then its peak and total."""
    k.most_rows = _FEW_ROWS
    size = heads.size + 2
    k.scratch["partials"] = Buffer("float32", _FEW_ROWS * heads.queries * _SPLITS * size)
    partials: Pointer = k.pointer("partials", "float32") + ((row * heads.queries + head) * _SPLITS + split) * size
    return partials


def _split_pages(k: CudaKernel, operation: Attend, row: Expr) -> tuple[Expr, Expr, Expr]:
    """Returns a row's number of visible keys, its number of pages, and the number of pages for each split."""
    visible = k.let(index(k.pointer("visible", "int32").load(row)))
    pages = k.let(blocks_of(visible, PAGE) - _first_page(k, operation, row))
    return visible, pages, k.let(tirx.max(blocks_of(pages, _SPLITS), index(_MIN_PAGES_PER_SPLIT)))


def _few_rows(operation: Attend) -> CudaKernel:
    """Returns the decode kernel, in which a warp takes one split of one row's pages, and stores partial results."""
    heads = operation.heads
    members = _heads_per_warp(heads)
    k = CudaKernel(WARP * _slices(heads))
    k.tasks_per_block = heads.queries // members * _SPLITS
    row = k.block
    part, split = map(k.let, divide(k.task, _SPLITS))
    with k.when(row < k.rows):
        visible, pages, share = _split_pages(k, operation, row)
        with k.when(split * share < pages):
            query_heads = [k.let(part * members + tirx.min(k.g + 8 * side, index(members - 1))) for side in range(2)]
            own = _own(k, operation, row)
            warp = _Warp(k, operation, [_Query(row, head, visible, own) for head in query_heads])
            key_head = divide(part * members, heads.group)[0]
            page = _first_page(k, operation, row) + split * share
            warp.attend(_table(k, row), key_head, page, tirx.min(share, pages - split * share))
            for side in range(ceil_div(members, 8)):
                total = warp.total(side)
                out = _partials(k, heads, row, query_heads[side], split)
                with k.when(k.g + 8 * side < members):
                    warp.store(side, out, real(1))
                    with k.when(tirx.EQ(k.t, index(0))):
                        out.store(heads.size, vector([warp.peaks[side].get(), total]))
    return k


def _merge(operation: Attend) -> CudaKernel:
    """Returns the kernel that merges the decode kernel's splits, with a thread for each value of the output."""
    k = CudaKernel(128)
    heads = operation.heads
    with k.each_item(heads.queries * heads.size) as (row, column):
        head, dimension = divide(column, heads.size)
        _, pages, share = _split_pages(k, operation, row)
        peak = k.register(real(_LOWEST_PEAK))
        total = k.register(real(0))
        value = k.register(real(0))
        with k.loop(divide(pages + share - 1, share)[0]) as split:
            partial = _partials(k, heads, row, head, split)
            before = peak.get()
            its_peak, its_total = parts(partial.load(heads.size, 2))
            peak.set(tirx.max(before, its_peak))
            decay = k.call("float32", "exp2f", before - peak.get())
            weight = k.call("float32", "exp2f", its_peak - peak.get())
            total.set(total.get() * decay + its_total * weight)
            value.set(value.get() * decay + partial.load(dimension) * weight)
        k.pointer("out", "float32").store(row * heads.out_width + column, value.get() / total.get())
        _store_normalizer(k, operation, row, head, peak.get(), total.get())  # all of a head's threads write the same
    return k


def attend(operation: Attend) -> Iterator[CudaKernel]:
    return (write(operation) for write in (_few_rows, _merge, _many_rows))


def attention_scores(operation: AttentionScores) -> Iterator[CudaKernel]:
    """Yields the kernel that sums the attention that each key got. A warp takes a key, and its lanes the queries."""
    k = CudaKernel(128)
    attention = operation.attend
    heads = attention.heads
    with k.each_item(PAGE * WARP) as (entry, item):
        page, first_key, first_row, rows = (index(k.pointer("entries", "int32").load(4 * entry + n)) for n in range(4))
        line = k.let(divide(item, WARP)[0])
        total = k.register(real(0))
        with k.loop(blocks_of(rows * heads.queries, WARP)) as turn:
            offset, head = map(k.let, divide(turn * WARP + k.lane, heads.queries))
            with k.when(offset < rows):
                row = k.let(first_row + offset)
                score = k.register(real(0))
                key = CachedRow(k, heads, page * PAGE + line, divide(head, heads.group)[0])
                query = k.pointer("qkv", "float32") + (row * heads.qkv_width + head * heads.size)
                with k.loop(heads.size) as dimension:
                    score.set(score.get() + query.load(dimension) * key.load(dimension))
                seen = _Query(row, head, index(k.pointer("visible", "int32").load(row)), _own(k, attention, row))
                adjusted = _adjusted(k, attention, score.get() * (_LOG2_E * attention.scale), seen, first_key + line)
                normalizer = k.pointer("normalizers", "float32").load(row * heads.queries + head)
                total.set(total.get() + k.call("float32", "exp2f", adjusted - normalizer))
        out = k.pointer("out", "float32") + (entry * PAGE + line)
        gained = k.warp_reduce(total.get(), operator.add)
        with k.when(tirx.EQ(k.lane, index(0))):
            out.store(0, out.load() + gained)
    yield k
