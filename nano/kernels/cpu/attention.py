"""Paged attention with an online softmax. Queries that share a key head share every load of its keys and values.

Keys are taken in fixed blocks, and a block that a query cannot see leaves its sums exactly as they were. So a query
gets the same result alone as it does beside its neighbours. Scores are scaled by log2(e), so that exp2 serves for exp.
"""

import operator
from itertools import product

from tvm import tirx

from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.pages import Cached, keys_and_values
from nano.kernels.cpu.vectors import LOG2_E, CpuKernel, intrinsic, lane_numbers, multiply_add
from nano.kernels.emit import Expr, Pointer, blocks_of, cast, divide, index, splat
from nano.kernels.operations import Attend, AttentionScores
from nano.weights.program import KEY_BLOCK, PAGE

_QUERIES = 6  # as many as the registers hold
_LANES = 16
_PAGES_PER_BLOCK = KEY_BLOCK // PAGE
_MASKED_SCORE = -1e30


def _soft_capped(k: CpuKernel, scores: Expr, cap: float) -> Expr:
    """Returns cap * tanh(score / cap), for scores that are scaled by log2(e) before and after."""
    growth = k.exp2(scores * (2 / cap))
    return (growth - 1.0) / (growth + 1.0) * (cap * LOG2_E)


def _heads_per_task(operation: Attend) -> int:
    """Returns how many query heads of one key head a task takes: the largest divisor of the group that fits."""
    return max(count for count in range(1, _QUERIES + 1) if operation.heads.group % count == 0)


class _Queries:
    """Emits the attention of `members` neighbouring heads in each of `rows` neighbouring rows of one sequence.

    For each query, `peaks` has the highest score so far, `totals` the softmax's denominator, `sums` the weighted
    values, and `decays` the factor by which the latest block has rescaled those two.
    """

    def __init__(
        self, k: CpuKernel, isa: Isa, operation: Attend, row: Expr, rows: int, head: Expr, members: int
    ) -> None:
        heads = operation.heads
        self.k = k
        self.operation = operation
        self.heads = heads
        self.row = row
        self.rows = rows
        self.head = head
        self.members = members
        self.count = rows * members
        self.vectors = max(n for n in (1, 2, _PAGES_PER_BLOCK) if n * self.count <= _QUERIES * isa.attention_vectors)
        self.key_head = k.let(divide(head, heads.group)[0])
        self.table = k.pointer("tables", "int32") + k.pointer("table_starts", "int32").load(row)
        self.visible = k.pointer("visible", "int32") + row
        self.own = self.visible + operation.own_at
        """The number of keys that each row has up to and including its own."""
        self.queries = k.array("float32", self.count * heads.size)
        self.sums = k.array("float32", self.count * heads.size)
        self.scores = k.array("float32", self.count * KEY_BLOCK)
        self.peaks = k.array("float32", self.count * _LANES)
        self.totals = k.array("float32", self.count * _LANES)
        self.decays = k.array("float32", self.count * _LANES)

    def attend(self) -> None:
        self._begin()
        longest = self.visible.load(0)
        for offset in range(1, self.rows):
            longest = tirx.max(longest, self.visible.load(offset))
        blocks = self.k.let(index(blocks_of(longest, KEY_BLOCK)))
        first: Expr = 0
        if window := self.operation.window:
            first_key = index(tirx.max(self.own.load(0) - window, 0))
            first = self.k.let(divide(first_key, KEY_BLOCK)[0])
        with self.k.loop(blocks - first) as turn:
            block = self.k.let(first + turn)
            following = self.k.let(tirx.min(block + 1, blocks - 1))
            pages_left = blocks_of(index(longest) - block * KEY_BLOCK, PAGE)
            used_pages = self.k.let(tirx.min(pages_left, index(_PAGES_PER_BLOCK)))  # the softmax masks the others
            self._score_keys(block, used_pages, following)
            self._softmax(block)
            self._add_values(block, used_pages, following)
        self._end()

    def _head_in(self, buffer: str, width: int, query: Expr) -> Pointer:
        row, member = divide(query, self.members)
        start = (self.row + row) * width + (self.head + member) * self.heads.size
        head: Pointer = self.k.pointer(buffer, "float32") + start
        return head

    def _page(self, block: Expr, number: Expr) -> tuple[Cached, Cached]:
        return keys_and_values(self.k, self.heads, self.table.load(block * _PAGES_PER_BLOCK + number), self.key_head)

    def _begin(self) -> None:
        """Loads the scaled queries, and clears the softmax's state."""
        k = self.k
        size = self.heads.size
        with k.loop(self.count) as query:
            self.peaks.store(query * _LANES, splat(_MASKED_SCORE, _LANES))
            self.totals.store(query * _LANES, splat(0.0, _LANES))
            with k.loop(size // _LANES) as part:
                values = self._head_in("qkv", self.heads.qkv_width, query).load(part * _LANES, _LANES)
                self.queries.store(query * size + part * _LANES, values * (LOG2_E * self.operation.scale))
                self.sums.store(query * size + part * _LANES, splat(0.0, _LANES))

    def _score_keys(self, block: Expr, used_pages: Expr, following: Expr) -> None:
        """Computes each query's scores against a block's first pages, and may prefetch the `following` block."""
        k = self.k
        size = self.heads.size
        with k.loop(blocks_of(used_pages, self.vectors)) as part:
            numbers = [part * self.vectors + vector for vector in range(self.vectors)]
            pages = [self._page(block, number)[0] for number in numbers]
            # A lone row is decoding, so its keys are not in the processor's cache.
            ahead = [self._page(following, number)[0] for number in numbers] if self.rows == 1 else []
            scores = {key: k.register(splat(0.0, PAGE)) for key in product(range(self.count), range(self.vectors))}
            with k.loop(size) as dimension:
                for page in ahead:
                    k.prefetch(page.data, dimension * PAGE)
                keys = [k.let(cast(page.data.load(dimension * PAGE, PAGE), "float32")) for page in pages]
                for (query, vector), score in scores.items():
                    factor = splat(self.queries.load(query * size + dimension), PAGE)
                    score.set(multiply_add(keys[vector], factor, score.get()))
            for (query, vector), score in scores.items():
                scale = pages[vector].scales.load(0, PAGE) if self.heads.int8 else 1.0
                self.scores.store(query * KEY_BLOCK + numbers[vector] * PAGE, score.get() * scale)

    def _mask(self, query: Expr, is_masked: Expr) -> None:
        scores = self.scores.load(query * KEY_BLOCK, KEY_BLOCK)
        self.scores.store(query * KEY_BLOCK, tirx.Select(is_masked, splat(_MASKED_SCORE, KEY_BLOCK), scores))

    def _add_bias(self, query: Expr, own: Expr) -> None:
        """Adds the position bias to a query's scores. The query's own key is number `own` - 1 of the block."""
        k = self.k
        reach = self.operation.bias_reach
        head = self.head + divide(query, self.members)[1]
        by_distance = k.pointer("bias", "float32") + (head * (2 * reach + 1) + reach)
        for start in range(0, KEY_BLOCK, _LANES):
            distance = k.let(start + 1 - own)
            bias = k.register(splat(0.0, _LANES))
            is_near = k.let(tirx.And(distance >= -reach, distance + _LANES - 1 <= reach))
            with k.when(is_near):
                bias.set(by_distance.load(distance, _LANES))
            with k.when(tirx.Not(is_near)):
                each = [by_distance.load(tirx.min(tirx.max(distance + lane, -reach), reach)) for lane in range(_LANES)]
                bias.set(tirx.Shuffle(each, list(range(_LANES))))
            scores = self.scores + (query * KEY_BLOCK + start)
            scores.store(0, multiply_add(bias.get(), splat(LOG2_E, _LANES), scores.load(0, _LANES)))

    def _softmax(self, block: Expr) -> None:
        """Masks the block's scores, and turns them into weights relative to the highest score so far."""
        k = self.k
        with k.loop(self.count) as query:
            row = divide(query, self.members)[0]
            seen = k.let(self.visible.load(row) - cast(block * KEY_BLOCK, "int32"))
            own = k.let(self.own.load(row) - cast(block * KEY_BLOCK, "int32"))
            if self.operation.bias_reach:
                self._add_bias(query, own)
            if cap := self.operation.cap:
                self.scores.store(
                    query * KEY_BLOCK, _soft_capped(k, self.scores.load(query * KEY_BLOCK, KEY_BLOCK), cap)
                )
            with k.when(seen < KEY_BLOCK):
                self._mask(query, lane_numbers(KEY_BLOCK) >= splat(seen, KEY_BLOCK))
            if window := self.operation.window:
                with k.when(own > window):
                    self._mask(query, lane_numbers(KEY_BLOCK) < splat(own - window, KEY_BLOCK))
            scores = self.scores.load(query * KEY_BLOCK, KEY_BLOCK)
            before = self.peaks.load(query * _LANES)
            peak = k.let(tirx.max(k.fold(scores, tirx.max), before))
            weights = k.exp2(scores - splat(peak, KEY_BLOCK))
            decay = k.exp2(splat(before - peak, _LANES))
            total = multiply_add(self.totals.load(query * _LANES, _LANES), decay, k.fold(weights, operator.add, _LANES))
            self.scores.store(query * KEY_BLOCK, weights)
            self.peaks.store(query * _LANES, peak)
            self.totals.store(query * _LANES, total)
            self.decays.store(query * _LANES, decay)

    def _add_values(self, block: Expr, used_pages: Expr, following: Expr) -> None:
        """Rescales each query's sums, and adds the block's values times their weights."""
        k = self.k
        size = self.heads.size
        vectors = max(count for count in range(1, self.vectors + 1) if size // _LANES % count == 0)
        if self.heads.int8:
            with k.loop(_PAGES_PER_BLOCK) as number, k.loop(self.count) as query:
                weights = self.scores + (query * KEY_BLOCK + number * PAGE)
                weights.store(0, weights.load(0, PAGE) * self._page(block, number)[1].scales.load(0, PAGE))
        with k.loop(size // _LANES // vectors) as part:
            start = k.let(part * vectors * _LANES)
            addresses = {
                (q, v): self.sums + (q * size + start + v * _LANES) for q in range(self.count) for v in range(vectors)
            }
            sums = {
                (query, vector): k.register(place.load(0, _LANES) * self.decays.load(query * _LANES, _LANES))
                for (query, vector), place in addresses.items()
            }
            with k.loop(used_pages) as number:
                page = self._page(block, number)[1].data + start
                ahead = self._page(following, number)[1].data + start
                with k.loop(PAGE) as line:
                    if self.rows == 1:
                        for vector in range(0, vectors, 2):
                            k.prefetch(ahead, line * size + vector * _LANES)
                    values = [
                        k.let(cast(page.load(line * size + v * _LANES, _LANES), "float32")) for v in range(vectors)
                    ]
                    for (query, vector), total in sums.items():
                        weight = splat(self.scores.load(query * KEY_BLOCK + number * PAGE + line), _LANES)
                        total.set(multiply_add(values[vector], weight, total.get()))
            for key, total in sums.items():
                addresses[key].store(0, total.get())

    def _end(self) -> None:
        """Divides the sums by the softmax's denominator, and stores them."""
        k = self.k
        size = self.heads.size
        with k.loop(self.count) as query:
            total = k.fold(self.totals.load(query * _LANES, _LANES), operator.add)
            share = splat(k.let(1.0 / total), _LANES)
            if self.operation.normalizes:
                row, member = divide(query, self.members)
                offset = (self.row + row) * self.heads.queries + self.head + member
                place = k.pointer("normalizers", "float32") + offset
                place.store(0, self.peaks.load(query * _LANES) + intrinsic("float32", "llvm.log2", total))
            with k.loop(size // _LANES) as part:
                values = self.sums.load(query * size + part * _LANES, _LANES) * share
                self._head_in("out", self.heads.out_width, query).store(part * _LANES, values)


def attend(k: CpuKernel, isa: Isa, operation: Attend) -> None:
    """Emits attention. A task's rows go together if they fill a block and share a sequence, and otherwise singly."""
    heads = operation.heads
    members = _heads_per_task(operation)
    k.rows_per_block = _QUERIES // members
    k.tasks_per_block = heads.queries // members
    # Neighbouring tasks take the same head, so that its keys stay in the cache of the thread that runs them.
    part, block = divide(k.task, blocks_of(k.rows, k.rows_per_block))
    head = k.let(part * members)
    first, count = k.row_range(block)
    starts = k.pointer("table_starts", "int32") + first
    together = k.let(tirx.And(tirx.EQ(count, index(k.rows_per_block)), tirx.EQ(starts.load(), starts.load(count - 1))))
    with k.when(together):
        _Queries(k, isa, operation, first, k.rows_per_block, head, members).attend()
    if k.rows_per_block > 1:
        with k.when(tirx.Not(together)), k.loop(count) as offset:
            _Queries(k, isa, operation, k.let(first + offset), 1, head, members).attend()


def attention_scores(k: CpuKernel, isa: Isa, operation: AttentionScores) -> None:
    """Emits the sum of the attention that each key of a page got, by computing its scores again. A task is a page."""
    attention = operation.attend
    heads = attention.heads
    members = _heads_per_task(attention)
    page, first_key, first_row, rows = (k.pointer("entries", "int32").load(4 * k.task + field) for field in range(4))
    out = k.pointer("out", "float32") + k.task * PAGE
    with k.loop(rows) as offset, k.loop(heads.queries // members) as part:
        row = k.let(index(first_row) + offset)
        head = k.let(part * members)
        seen = k.let(k.pointer("visible", "int32").load(row) - first_key)
        with k.when(seen > 0):
            keys, _ = keys_and_values(k, heads, page, divide(head, heads.group)[0])
            queries = k.pointer("qkv", "float32") + (row * heads.qkv_width + head * heads.size)
            sums = [k.register(splat(0.0, PAGE)) for _ in range(members)]
            with k.loop(heads.size) as dimension:
                key = k.let(cast(keys.data.load(dimension * PAGE, PAGE), "float32"))
                for member, total in enumerate(sums):
                    total.set(
                        multiply_add(key, splat(queries.load(member * heads.size + dimension), PAGE), total.get())
                    )
            shown = lane_numbers(PAGE) < splat(seen, PAGE)
            if attention.window:
                own = k.pointer("visible", "int32").load(attention.own_at + row) - first_key
                shown = tirx.And(shown, lane_numbers(PAGE) >= splat(own - attention.window, PAGE))
            for member, total in enumerate(sums):
                scores = total.get() * (keys.scales.load(0, PAGE) if heads.int8 else 1.0) * (LOG2_E * attention.scale)
                scores = _soft_capped(k, scores, attention.cap) if attention.cap else scores
                normalizer = k.pointer("normalizers", "float32").load(row * heads.queries + head + member)
                shares = tirx.Select(shown, k.exp2(scores - splat(normalizer, PAGE)), splat(0.0, PAGE))
                out.store(0, out.load(0, PAGE) + shares)
