"""The small operations, which work on one row at a time."""

import operator
from collections.abc import Iterator

from tvm import tirx

from nano.kernels.angles import angle_and_gain
from nano.kernels.cuda.threads import LARGEST_FLOAT, WARP, CudaKernel, parts, real, word
from nano.kernels.emit import Expr, cast, divide, index
from nano.kernels.operations import Angles, Argmax, Inject, Lookup, MergeClassToken, Normalize, NormalizeHeads, Prepare
from nano.weights.layout import SCALE_BYTES, STRIP_BYTES, TILE
from nano.weights.quantize import GROUP


def lookup(operation: Lookup) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    form = operation.table
    with k.each_item(form.columns) as (row, column):
        token = k.pointer("ids", "int32").load(row)
        with k.when(token >= 0):
            number, lane = divide(index(token), TILE)
            group, place = divide(column, GROUP)
            block = k.pointer("table", "uint8") + (number * form.tile_bytes + group * form.block_bytes)
            if form.dense:
                value = k.from_half(block.view("uint16").load(place * TILE + lane))
            else:
                strip = divide(place, GROUP // form.bits)[0]
                byte = cast(block.load(SCALE_BYTES + strip * STRIP_BYTES + 4 * lane + (place & 3)), "int32")
                level = (byte >> cast(place & 4, "int32") & 15) - 8 if form.bits == 4 else (byte ^ 128) - 128
                value = cast(level, "float32") * k.from_half(block.view("uint16").load(lane))
            out = k.pointer("out", "float32") + row * form.columns
            value = value * operation.scale
            out.store(column, value + out.load(column) if operation.accumulate else value)
    yield k


def inject(operation: Inject) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    with k.each_item(operation.width) as (row, column), k.when(k.pointer("ids", "int32").load(row) < 0):
        offset = row * operation.width + column
        x = k.pointer("x", "float32") + offset
        out = k.pointer("out", "float32") + offset
        out.store(0, out.load() + x.load())
    yield k


def merge_class_token(operation: MergeClassToken) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    width = operation.width
    with k.each_item(width) as (row, column):
        x = k.pointer("x", "float32") + column
        k.pointer("out", "float32").store(row * width + column, x.load((row + 1) * width) * x.load())
    yield k


def normalize(operation: Normalize) -> Iterator[CudaKernel]:
    k = CudaKernel(256)
    width = operation.width
    padded = operation.padded_width
    with k.when(k.block < k.rows):
        source = index(k.pointer("selected", "int32").load(k.block)) if operation.gather else k.block
        x = k.pointer("x", "float32") + source * padded
        mean = real(0)

        def centred(quad: Expr) -> list[Expr]:
            return [k.let(value - mean) for value in parts(x.load(4 * quad, 4))]

        def total(power: int) -> Expr:
            """Returns the sum over the row of (x - mean) ** power."""
            mine = k.register(real(0))
            with k.strided(padded // 4) as quad:
                mine.set(sum((value * value if power == 2 else value for value in centred(quad)), mine.get()))
            return k.block_reduce(mine.get())

        if operation.kind == "layer":
            mean = k.let(total(1) / width)
        variance = (total(2) - mean * mean * float(padded - width)) / width  # each zero of padding added mean ** 2
        k.check_range([variance], LARGEST_FLOAT)  # an infinite one would turn the row into zeros
        factor = k.call("float32", "rsqrtf", variance + operation.eps)
        with k.strided(padded // 4) as quad:
            weights = parts(k.pointer("weight", "float32").load(4 * quad, 4))
            values = [value * factor * weight for value, weight in zip(centred(quad), weights, strict=True)]
            if operation.kind == "layer":
                biases = parts(k.pointer("bias", "float32").load(4 * quad, 4))
                values = [value + bias for value, bias in zip(values, biases, strict=True)]
            if operation.accumulate:
                before = parts(k.pointer("out", "float32").load(k.block * padded + 4 * quad, 4))
                values = [value + earlier for value, earlier in zip(values, before, strict=True)]
            k.store_quad(padded, k.block, 4 * quad, list(map(k.let, values)), operation.operand_bits)
    yield k


def normalize_heads(operation: NormalizeHeads) -> Iterator[CudaKernel]:
    k = CudaKernel(WARP)
    heads = operation.heads
    weighted = heads.queries + heads.keys
    k.tasks_per_block = weighted + heads.keys * operation.values
    with k.when(k.block < k.rows):
        head = k.pointer("qkv", "float32") + (k.block * heads.qkv_width + k.task * heads.size)
        weight = k.pointer("weight", "float32") + tirx.Select(k.task < heads.queries, index(0), index(heads.size))
        squares = k.register(real(0))
        with k.strided(heads.size) as dimension:
            value = head.load(dimension)
            squares.set(squares.get() + value * value)
        mean = k.warp_reduce(squares.get(), operator.add) / heads.unpadded_size
        k.check_range([mean], LARGEST_FLOAT)
        factor = k.call("float32", "rsqrtf", mean + operation.eps)
        with k.strided(heads.size) as dimension:
            gain = weight.load(dimension)
            if operation.values:
                gain = tirx.Select(k.task < weighted, gain, real(1))
            head.store(dimension, head.load(dimension) * factor * gain)
    yield k


def prepare(operation: Prepare) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    with k.each_item(operation.width // 4) as (row, quad):
        x = k.pointer("x", "float32") + row * operation.width
        if operation.ordered:
            values = [x.load(k.pointer("order", "int32").load(4 * quad + offset)) for offset in range(4)]
        else:
            values = parts(x.load(4 * quad, 4))
        k.store_quad(operation.width, row, 4 * quad, values, operation.operand_bits)
    yield k


def angles(operation: Angles) -> Iterator[CudaKernel]:
    k = CudaKernel(64)
    with k.each_item(operation.pairs) as (row, pair):
        angle, gain = angle_and_gain(k, operation, row, pair)
        out = k.pointer("out", "float32") + row * 2 * operation.pairs
        out.store(pair, k.call("float32", "cosf", angle) * gain)
        out.store(operation.pairs + pair, k.call("float32", "sinf", angle) * gain)
    yield k


def argmax(operation: Argmax) -> Iterator[CudaKernel]:
    k = CudaKernel(512)
    width = operation.width
    with k.when(k.block < k.rows):
        best = k.register(real(-3e38))
        best_index = k.register(tirx.const(0, "int32"))
        with k.strided(width // 4) as quad:
            first = k.let(cast(4 * quad, "int32"))
            mask = k.pointer("allowed", "uint32").load(k.block * (width // 32) + (quad >> 3))
            logits = parts(k.pointer("logits", "float32").load(k.block * width + 4 * quad, 4))
            k.check_range(logits, LARGEST_FLOAT)
            for offset, logit in enumerate(logits):
                allowed = tirx.NE(mask >> cast((first & 31) + offset, "uint32") & word(1), word(0))
                with k.when(tirx.And(allowed, logit > best.get())):
                    best.set(logit)
                    best_index.set(first + offset)
        wins = tirx.EQ(best.get(), k.block_reduce(best.get(), tirx.max))
        choice = k.block_reduce(tirx.Select(wins, best_index.get(), tirx.const(width, "int32")), tirx.min)
        with k.when(tirx.EQ(k.thread, index(0))):
            k.pointer("choices", "int32").store(k.block, choice)
    yield k
