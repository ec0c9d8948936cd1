"""Attention over a whole input in 8-bit dot products, for heads that are `rounded`.

Each lane of a vector has a query of its own, so the softmax never sums across lanes. The queries, and then their
softmax weights, take the place of a matrix in the dot product. The keys and values take that of its activations: for
each head and block of 64 rows, the cache has an operand's group for each key, and then one for each dimension of the
values. Weights are rounded relative to the highest in their block.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from tvm import tirx

from nano.kernels.cpu.isa import Isa, Totals
from nano.kernels.cpu.operand import EXTRA_WORDS, store_levels
from nano.kernels.cpu.vectors import LOG2_E, CpuKernel, multiply_add
from nano.kernels.emit import Expr, Pointer, bits_as, blocks_of, cast, divide, index, splat
from nano.kernels.operations import Attend, Heads, StoreKV
from nano.weights.program import KEY_BLOCK

_LOWEST = float("-inf")


def _group_words(values: int) -> int:
    return values // 4 + EXTRA_WORDS


def _block_in_cache(k: CpuKernel, heads: Heads, key_head: Expr, block: Expr) -> tuple[Pointer, Pointer]:
    """Returns the groups of one block's keys, and those of its values."""
    key_words = KEY_BLOCK * _group_words(heads.size)
    value_words = heads.size * _group_words(KEY_BLOCK)
    start = k.let((key_head * blocks_of(k.rows, KEY_BLOCK) + block) * (key_words + value_words))
    keys = k.pointer("cache", "int32") + start
    return keys, keys + key_words


def store_kv(k: CpuKernel, isa: Isa, operation: StoreKV) -> None:
    """Emits the rounding of one head in one block. The last row is repeated to fill its block."""
    heads = operation.heads
    size = heads.size
    k.rows_per_block = KEY_BLOCK
    k.tasks_per_block = heads.keys
    block, head = map(k.let, divide(k.task, heads.keys))
    keys, values = _block_in_cache(k, heads, head, block)
    transposed = k.array("float32", KEY_BLOCK * size)
    with k.loop(KEY_BLOCK) as line:
        row = tirx.min(block * KEY_BLOCK + line, k.rows - 1)
        key = k.pointer("qkv", "float32") + k.let(row * heads.qkv_width + (heads.queries + head) * size)
        store_levels(k, isa.dot(8), keys + line * _group_words(size), key.load(0, size))
        with k.loop(size) as dimension:
            transposed.store(dimension * KEY_BLOCK + line, key.load(heads.keys * size + dimension))
    with k.loop(size) as dimension:
        column = transposed.load(dimension * KEY_BLOCK, KEY_BLOCK)
        store_levels(k, isa.dot(8), values + dimension * _group_words(KEY_BLOCK), column)


class _Queries:
    """Emits the attention of one head in neighbouring rows, as many as a few vectors have lanes.

    Its arrays have a column for each query. `peaks` has the highest scores so far, `totals` the softmax's denominators,
    and `sums` the weighted values. Scores are kept without the queries' `scales`.
    """

    def __init__(self, k: CpuKernel, isa: Isa, operation: Attend) -> None:
        self.k = k
        self.operation = operation
        self.heads = operation.heads
        self.dot = isa.dot(8)
        self.lanes = isa.lanes
        self.groups_at_once = isa.rounded_shape[0]
        self.count = k.rows_per_block
        self.columns = range(0, self.count, self.lanes)
        self.levels = k.array("int32", self.heads.size // 4 * self.count)
        self.scales = k.array("float32", self.count)
        self.scores = k.array("float32", KEY_BLOCK * self.count)
        self.weights = k.array("int32", KEY_BLOCK // 4 * self.count)
        self.sums = k.array("float32", self.heads.size * self.count)
        self.peaks = k.register(splat(_LOWEST, self.count))
        self.totals = k.register(splat(0.0, self.count))

    def attend(self, head: Expr, first: Expr, rows: Expr) -> None:
        k = self.k
        self._begin(head, first, rows)
        with k.loop(blocks_of(k.rows, KEY_BLOCK)) as block:
            keys, values = _block_in_cache(k, self.heads, divide(head, self.heads.group)[0], block)
            highest = self._score_keys(keys, k.let(tirx.min(k.rows - block * KEY_BLOCK, index(KEY_BLOCK))))
            total = self._round_weights(highest)
            before = self.peaks.get()
            self.peaks.set(tirx.max(before, highest))
            scales = self.scales.load(0, self.count)
            decay, share = (k.exp2((peaks - self.peaks.get()) * scales) for peaks in (before, highest))
            self.totals.set(multiply_add(total, share, self.totals.get() * decay))
            self._add_values(values, decay, share)
        self._end(head, first, rows)

    def _begin(self, head: Expr, first: Expr, rows: Expr) -> None:
        """Rounds the queries, and clears the sums. The last row is repeated in any spare lanes."""
        k = self.k
        size = self.heads.size
        with k.loop(self.count) as query:
            row = first + tirx.min(query, rows - 1)
            values = k.pointer("qkv", "float32").load(row * self.heads.qkv_width + head * size, size)
            largest = k.let(tirx.max(k.largest_magnitude(values), 1e-20))
            levels = cast(k.nearest_integer(values * splat(127.0 / largest, size)), "int8")
            words = k.let(bits_as(self.dot.weights(bits_as(levels, "uint8")), "int32"))
            for step in range(size // 4):
                self.levels.store(step * self.count + query, tirx.Shuffle([words], [step]))
            self.scales.store(query, largest * (LOG2_E * self.operation.scale / 127))
        with k.loop(size) as dimension:
            self.sums.store(dimension * self.count, splat(0.0, self.count))

    @contextmanager
    def _products(
        self, matrix: Pointer, groups: Pointer, count: int, length: int, has_zero: bool
    ) -> Iterator[tuple[Expr, Totals, list[Expr]]]:
        """Emits a loop that multiplies `count` groups of `length` levels by each query's column of `matrix`.

        Yields the number of the first of a few groups, their sums, and their scales.
        """
        k = self.k
        lanes = self.lanes
        steps = length // 4
        with k.loop(count // self.groups_at_once) as turn:
            first = k.let(turn * self.groups_at_once)
            rows = [groups + (first + offset) * _group_words(length) for offset in range(self.groups_at_once)]
            corrections = [splat(row.load(steps + 1) if has_zero else 0, lanes, "int32") for row in rows]
            vectors = (
                [bits_as(matrix.load(step * self.count + column, lanes), "uint8") for column in self.columns]
                for step in range(steps)
            )
            totals = self.dot.group(k, vectors, rows, corrections)
            yield first, totals, [splat(bits_as(row.load(steps), "float32"), lanes) for row in rows]

    def _part(self, vector: Expr, number: int) -> Expr:
        return tirx.Shuffle([vector], list(range(number * self.lanes, (number + 1) * self.lanes)))

    def _score_keys(self, keys: Pointer, real_keys: Expr) -> Expr:
        """Computes the scores against a block of keys, and returns each query's highest."""
        k = self.k
        highest = k.array("float32", self.count)
        highest.store(0, splat(_LOWEST, self.count))
        has_zero = bool(self.dot.zero)
        with self._products(self.levels, keys, KEY_BLOCK, self.heads.size, has_zero) as (first, totals, scales):
            for vector, column in enumerate(self.columns):
                scores = [k.let(cast(totals[key, vector], "float32") * scale) for key, scale in enumerate(scales)]
                for key, score in enumerate(scores):
                    self.scores.store((first + key) * self.count + column, score)
                highest.store(column, reduce(tirx.max, scores, highest.load(column, self.lanes)))
        with k.loop(KEY_BLOCK - real_keys) as spare:
            self.scores.store((real_keys + spare) * self.count, splat(_LOWEST, self.count))
        return highest.load(0, self.count)

    def _round_weights(self, highest: Expr) -> Expr:
        """Turns the scores into levels, four keys to a word, and returns their sums."""
        k = self.k
        top_level = 255.0 if self.dot.zero else 127.0  # A product that wants unsigned levels needs no offset for these.
        totals = []
        for vector, column in enumerate(self.columns):
            peak = k.let(self._part(highest, vector))
            scale = self.scales.load(column, self.lanes)
            total = k.register(splat(0, self.lanes, "int32"))
            with k.loop(KEY_BLOCK // 4) as step:
                scores = (self.scores.load((4 * step + key) * self.count + column, self.lanes) for key in range(4))
                levels = [k.rounded_exp2((score - peak) * scale, top_level) for score in scores]
                total.set(reduce(operator.add, levels, total.get()))
                word = reduce(operator.or_, (level << 8 * place for place, level in enumerate(levels)))
                self.weights.store(step * self.count + column, word)
            totals.append(total.get())
        return cast(tirx.Shuffle(totals, list(range(self.count))), "float32")

    def _add_values(self, values: Pointer, decay: Expr, share: Expr) -> None:
        """Rescales the sums by `decay`, and adds `share` times the block's weighted values."""
        with self._products(self.weights, values, self.heads.size, KEY_BLOCK, False) as (first, totals, scales):
            for (offset, vector), total in totals.items():
                place = self.sums + ((first + offset) * self.count + vector * self.lanes)
                before = place.load(0, self.lanes) * self._part(decay, vector)
                place.store(0, multiply_add(cast(total, "float32"), scales[offset] * self._part(share, vector), before))

    def _end(self, head: Expr, first: Expr, rows: Expr) -> None:
        """Divides the sums by the softmax's denominator, and stores them."""
        k = self.k
        size = self.heads.size
        inverse = k.let(splat(1.0, self.count) / self.totals.get())
        with k.loop(size) as dimension:
            place = self.sums + dimension * self.count
            place.store(0, place.load(0, self.count) * inverse)
        with k.loop(rows) as query, k.loop(size) as dimension:
            out = k.pointer("out", "float32") + ((first + query) * self.heads.out_width + head * size)
            out.store(dimension, self.sums.load(dimension * self.count + query))


def attend(k: CpuKernel, isa: Isa, operation: Attend) -> None:
    k.rows_per_block = isa.rounded_shape[1] * isa.lanes
    k.tasks_per_block = operation.heads.queries
    # Neighbouring tasks take the same head, so that its keys stay in the cache of the thread that runs them.
    head, block = map(k.let, divide(k.task, blocks_of(k.rows, k.rows_per_block)))
    _Queries(k, isa, operation).attend(head, *k.row_range(block))
