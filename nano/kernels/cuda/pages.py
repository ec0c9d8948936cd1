"""Stores rows in the KV cache, and loads them back.

For each head, a page holds keys and then values, in squares of 16 rows by 16 dimensions. A square lies as the tensor
core's second operand does in a warp's registers, so attention loads it with 16 bytes a lane and no shuffling. With
int8 that is 8 bytes of level + 128, and the squares are followed by the 16 keys' scales and the 16 values' scales.
"""

from collections.abc import Iterator

from tvm import tirx

from nano.kernels.cuda.threads import HALF2_1024, WARP, CudaKernel, parts, real, word
from nano.kernels.emit import Expr, Pointer, cast, divide, index
from nano.kernels.levels import scale_for
from nano.kernels.operations import Heads, LoadKV, StoreKV
from nano.weights.program import PAGE

_SQUARE = PAGE * 16


def _head_start(heads: Heads, page: Expr, head: Expr, unit: int) -> Expr:
    """Returns the offset of a head in the cache, in elements of `unit` bytes."""
    return index(page) * (2 * heads.page_size // unit) + head * (2 * heads.cached_size // unit)


def scales_of(k: CudaKernel, heads: Heads, page: Expr, head: Expr) -> Pointer:
    scales: Pointer = k.pointer("cache", "float32") + (_head_start(heads, page, head, 4) + PAGE * heads.size // 2)
    return scales


def load_squares(k: CudaKernel, heads: Heads, page: Expr, head: Expr, first: Expr, count: int) -> list[list[Expr]]:
    """Loads this lane's four half2 of `count` squares of keys from `first` on, and then of the same squares of values.

    With int8 they are the levels, not yet scaled.
    """
    words = 2 if heads.int8 else 4
    mine = k.pointer("cache", "uint32") + (_head_start(heads, page, head, 4) + words * (first * WARP + k.lane))
    numbers = [start + n for start in (0, heads.size // 16) for n in range(count)]
    squares = [parts(mine.load(n * words * WARP, words)) for n in numbers]
    if not heads.int8:
        return squares

    def levels(quad: Expr, shift: int) -> Expr:
        biased = k.biased_pair(quad >> word(shift), 0x00FF00FF)
        return k.call("uint32", "subtract_half2", biased, word(HALF2_1024 | 0x00800080))

    return [[levels(quad, shift) for quad in square for shift in (0, 8)] for square in squares]


def _in_square(heads: Heads, summed: Expr, kept: Expr) -> Expr:
    """Returns the offset of b[summed, kept] in a square, where the product sums over the first index.

    With int8 a word's bytes 0 and 2 unpack as a pair, so the order within a word differs.
    """
    lane = (kept & 7) * 4 + ((summed & 7) >> 1)
    late = summed >> 3
    odd = summed & 1
    within = odd * 2 + late if heads.int8 else late * 2 + odd
    return lane * 8 + (kept >> 3) * 4 + within


class CachedRow:
    """One head's key or value in one cache slot. `head` counts through the key heads and then the value heads."""

    def __init__(self, k: CudaKernel, heads: Heads, slot: Expr, head: Expr) -> None:
        self.k = k
        self.heads = heads
        self._page, self._line = divide(index(slot), PAGE)
        self._is_value, self._head = divide(head, heads.keys)

    def address(self, dimension: Expr) -> Pointer:
        heads = self.heads
        square, within = divide(dimension, 16)
        dtype, unit = ("uint8", 1) if heads.int8 else ("uint16", 2)
        as_value = PAGE * heads.size + _in_square(heads, self._line, within)
        as_key = _in_square(heads, within, self._line)
        inside = square * _SQUARE + tirx.Select(self._is_value > 0, as_value, as_key)
        address: Pointer = self.k.pointer("cache", dtype) + (_head_start(heads, self._page, self._head, unit) + inside)
        return address

    def scale(self) -> Pointer:
        scale: Pointer = scales_of(self.k, self.heads, self._page, self._head) + (self._is_value * PAGE + self._line)
        return scale

    def load(self, dimension: Expr) -> Expr:
        stored = self.address(dimension).load()
        if self.heads.int8:
            return (cast(stored, "float32") - 128.0) * self.scale().load()
        return self.k.from_half(stored)


def _store_levels(heads: Heads) -> CudaKernel:
    """Returns the kernel that stores int8 keys and values. A warp takes a head, since its scale depends on it all."""
    k = CudaKernel(WARP)
    with k.each_item(2 * heads.keys * WARP) as (row, _):
        source = k.pointer("qkv", "float32") + (row * heads.qkv_width + (heads.queries + k.task) * heads.size)
        cached = CachedRow(k, heads, k.pointer("slots", "int32").load(row), k.task)
        largest = k.register(real(0))
        with k.strided(heads.size) as dimension:
            value = source.load(dimension)
            k.check_range([value])
            largest.set(tirx.max(largest.get(), tirx.max(value, -value)))
        scale = scale_for(k, k.warp_reduce(largest.get(), tirx.max))
        with k.when(tirx.EQ(k.lane, index(0))):
            cached.scale().store(0, scale)
        with k.strided(heads.size) as dimension:
            level = k.call("float32", "rintf", source.load(dimension) / scale)
            cached.address(dimension).store(0, cast(tirx.min(tirx.max(level + 128.0, real(1)), real(255)), "uint8"))
    return k


def store_kv(operation: StoreKV) -> Iterator[CudaKernel]:
    """Yields a kernel that applies RoPE and stores float16, and with int8 a second one that does the storing."""
    k = CudaKernel(128)
    heads = operation.heads
    half = heads.size // 2
    stores_halves = heads.keys and not heads.int8
    with k.each_item((heads.queries + 2 * heads.keys) * half) as (row, item):
        head, dimension = map(k.let, divide(item, half))
        pair = k.pointer("qkv", "float32") + (row * heads.qkv_width + head * heads.size + dimension)
        if operation.rotary:
            with k.when(head < heads.queries + heads.keys):
                angles = k.pointer("angles", "float32") + (row * heads.size + dimension)
                cos = angles.load()
                sin = angles.load(half)
                first = pair.load()
                second = pair.load(half)
                pair.store(0, first * cos - second * sin)
                pair.store(half, second * cos + first * sin)
        if stores_halves:
            with k.when(head >= heads.queries):
                cached = CachedRow(k, heads, k.pointer("slots", "int32").load(row), head - heads.queries)
                values = {offset: pair.load(offset) for offset in (0, half)}
                k.check_range(list(values.values()))
                for offset, value in values.items():
                    cached.address(dimension + offset).store(0, cast(k.pack(value, real(0)), "uint16"))
    if operation.rotary or stores_halves:
        yield k
    if heads.keys and heads.int8:
        yield _store_levels(heads)


def load_kv(operation: LoadKV) -> Iterator[CudaKernel]:
    k = CudaKernel(128)
    heads = operation.heads
    with k.each_item((heads.queries + 2 * heads.keys) * heads.size) as (row, column):
        head, dimension = divide(column, heads.size)
        value = k.register(real(0))
        with k.when(head >= heads.queries):
            cached = CachedRow(k, heads, k.pointer("sources", "int32").load(row), head - heads.queries)
            value.set(cached.load(dimension))
        k.pointer("qkv", "float32").store(row * heads.qkv_width + column, value.get())
    yield k
