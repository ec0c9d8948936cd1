"""The small operations, which work on one row at a time."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from tvm import tirx

from nano.kernels.angles import angle_and_gain
from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.operand import store_group
from nano.kernels.cpu.vectors import CpuKernel, intrinsic, lane_numbers, multiply_add
from nano.kernels.emit import Expr, bits_as, cast, divide, index, lanes_of, splat
from nano.kernels.operations import (
    Angles,
    Argmax,
    Inject,
    Lookup,
    MergeClassToken,
    Normalize,
    NormalizeHeads,
    Prepare,
    Unfold,
)
from nano.weights.layout import SCALE_BYTES, STRIP_BYTES, TILE
from nano.weights.quantize import GROUP


@contextmanager
def each_row(k: CpuKernel, rows_per_task: int = 8) -> Iterator[Expr]:
    """Emits a loop over the task's rows, and yields the row's number."""
    k.rows_per_block = rows_per_task
    first, count = k.row_range(k.task)
    with k.loop(count) as offset:
        yield k.let(first + offset)


def lookup(k: CpuKernel, isa: Isa, operation: Lookup) -> None:
    form = operation.table
    with each_row(k) as row:
        token = k.pointer("ids", "int32").load(row)
        with k.when(token >= 0):
            number, lane = divide(index(token), TILE)
            tile = k.pointer("table", "uint8") + number * form.tile_bytes
            out = k.pointer("out", "float32") + row * form.columns

            def store(column: Expr, values: Expr) -> None:
                values = values * operation.scale
                out.store(column, values + out.load(column, lanes_of(values)) if operation.accumulate else values)

            if form.dense:
                with k.loop(form.columns) as column:
                    store(column, cast(tile.view("float16").load(column * TILE + lane), "float32"))
                return
            with k.loop(form.groups) as group, k.loop(form.bits) as strip:
                block = tile + group * form.block_bytes
                scale = splat(cast(block.view("float16").load(lane), "float32"), 4)
                stored = block.load(SCALE_BYTES + strip * STRIP_BYTES + 4 * lane, 4)
                nibbles = [cast(stored >> shift & 15, "int32") - 8 for shift in (0, 4)]
                quads = nibbles if form.bits == 4 else [bits_as(stored, "int8")]
                for half, levels in enumerate(quads):
                    store(group * GROUP + (strip * len(quads) + half) * 4, cast(levels, "float32") * scale)


def inject(k: CpuKernel, isa: Isa, operation: Inject) -> None:
    with each_row(k) as row, k.when(k.pointer("ids", "int32").load(row) < 0), k.loop(operation.width // GROUP) as group:
        start = row * operation.width + group * GROUP
        x = k.pointer("x", "float32") + start
        out = k.pointer("out", "float32") + start
        out.store(0, out.load(0, GROUP) + x.load(0, GROUP))


def merge_class_token(k: CpuKernel, isa: Isa, operation: MergeClassToken) -> None:
    width = operation.width
    with each_row(k) as row, k.loop(width // GROUP) as group:
        x = k.pointer("x", "float32") + group * GROUP
        out = k.pointer("out", "float32") + group * GROUP
        out.store(row * width, x.load((row + 1) * width, GROUP) * x.load(0, GROUP))


def _inverse_root(k: CpuKernel, value: Expr, lanes: int) -> Expr:
    return splat(k.let(1.0 / intrinsic("float32", "llvm.sqrt", value)), lanes)


def normalize(k: CpuKernel, isa: Isa, operation: Normalize) -> None:
    width = operation.width
    groups = operation.padded_width // GROUP
    with each_row(k) as row:
        source = index(k.pointer("selected", "int32").load(row)) if operation.gather else row
        x = k.pointer("x", "float32") + source * operation.padded_width
        mean = tirx.const(0, "float32")
        if operation.kind == "layer":
            total = k.register(splat(0.0, GROUP))
            with k.loop(groups) as group:
                total.set(total.get() + x.load(group * GROUP, GROUP))
            mean = k.let(k.fold(total.get(), operator.add) / width)

        squares = k.register(splat(0.0, GROUP))
        with k.loop(groups) as group:
            centred = k.let(x.load(group * GROUP, GROUP) - splat(mean, GROUP))
            squares.set(multiply_add(centred, centred, squares.get()))
        from_padding = mean * mean * float(operation.padded_width - width)  # each zero of padding added mean ** 2
        variance = (k.fold(squares.get(), operator.add) - from_padding) / width
        factor = _inverse_root(k, variance + operation.eps, GROUP)

        with k.loop(groups) as group:
            values = (x.load(group * GROUP, GROUP) - splat(mean, GROUP)) * factor
            values = values * k.pointer("weight", "float32").load(group * GROUP, GROUP)
            if operation.kind == "layer":
                values = values + k.pointer("bias", "float32").load(group * GROUP, GROUP)
            out = k.pointer("out", "uint8")
            if operation.accumulate:
                values = values + out.view("float32").load((row * groups + group) * GROUP, GROUP)
            store_group(k, isa, out, row * groups + group, values, operation.operand_bits)


def normalize_heads(k: CpuKernel, isa: Isa, operation: NormalizeHeads) -> None:
    heads = operation.heads
    lanes = 16
    weighted = heads.queries + heads.keys
    with each_row(k) as row, k.loop(weighted + heads.keys * operation.values) as number:
        head = k.pointer("qkv", "float32") + (row * heads.qkv_width + number * heads.size)
        weight = k.pointer("weight", "float32") + tirx.Select(number < heads.queries, index(0), index(heads.size))
        parts = {start: head.load(start, lanes) for start in range(0, heads.size, lanes)}
        squares = k.fold(reduce(operator.add, (part * part for part in parts.values())), operator.add)
        factor = _inverse_root(k, squares / heads.unpadded_size + operation.eps, lanes)
        for start, part in parts.items():
            weights = weight.load(start, lanes)
            if operation.values:
                weights = tirx.Select(number < weighted, weights, splat(1.0, lanes))
            head.store(start, part * factor * weights)


def prepare(k: CpuKernel, isa: Isa, operation: Prepare) -> None:
    groups = operation.width // GROUP
    with each_row(k) as row, k.loop(groups) as group:
        x = k.pointer("x", "float32") + row * operation.width
        if operation.ordered:
            order = k.pointer("order", "int32") + group * GROUP
            values = tirx.Shuffle([x.load(order.load(lane)) for lane in range(GROUP)], list(range(GROUP)))
        else:
            values = x.load(group * GROUP, GROUP)
        store_group(k, isa, k.pointer("out", "uint8"), row * groups + group, values, operation.operand_bits)


def unfold(k: CpuKernel, isa: Isa, operation: Unfold) -> None:
    groups = operation.width // GROUP
    with each_row(k) as row, k.loop(operation.taps) as tap, k.loop(groups) as group:
        source = k.let(row * operation.stride + tap - operation.taps // 2)
        values = k.register(splat(0.0, GROUP))
        with k.when(tirx.And(source >= 0, source < k.rows * operation.stride)):
            values.set(k.pointer("x", "float32").load((source * groups + group) * GROUP, GROUP))
        place = (row * operation.taps + tap) * groups + group
        store_group(k, isa, k.pointer("out", "uint8"), place, values.get(), operation.operand_bits)


def angles(k: CpuKernel, isa: Isa, operation: Angles) -> None:
    with each_row(k) as row, k.loop(operation.pairs) as pair:
        angle, gain = angle_and_gain(k, operation, row, pair)
        out = k.pointer("out", "float32") + row * 2 * operation.pairs
        out.store(pair, intrinsic("float32", "llvm.cos", angle) * gain)
        out.store(operation.pairs + pair, intrinsic("float32", "llvm.sin", angle) * gain)


def argmax(k: CpuKernel, isa: Isa, operation: Argmax) -> None:
    words = operation.width // 32
    with each_row(k, rows_per_task=1) as row:
        # Each of 32 lanes keeps its own best allowed logit, and the lanes are compared at the end.
        best = k.register(splat(float("-inf"), 32))
        best_index = k.register(splat(0, 32, "int32"))
        with k.loop(words) as word:
            mask = splat(k.pointer("allowed", "int32").load(row * words + word), 32)
            logits = k.pointer("logits", "float32").load((row * words + word) * 32, 32)
            better = tirx.And(logits > best.get(), tirx.NE(mask >> lane_numbers(32) & 1, splat(0, 32, "int32")))
            best.set(tirx.Select(better, logits, best.get()))
            best_index.set(
                tirx.Select(better, splat(cast(word * 32, "int32"), 32) + lane_numbers(32), best_index.get())
            )
        winners = tirx.EQ(best.get(), splat(k.fold(best.get(), tirx.max), 32))
        first = k.fold(tirx.Select(winners, best_index.get(), splat(operation.width, 32, "int32")), tirx.min)
        k.pointer("choices", "int32").store(row, first)
