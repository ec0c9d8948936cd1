"""Stores rows in the KV cache, and loads them back.

For each head, a page holds keys as [head size, 16 rows] and then values as [16 rows, head size]. Both products of
attention then run along vectors, and neither sums across lanes. With int8, the 16 keys' scales and the 16 values'
scales follow.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from tvm import tirx

from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.rows import each_row
from nano.kernels.cpu.vectors import CpuKernel, multiply_add
from nano.kernels.emit import Expr, Pointer, bits_as, cast, divide, index, splat
from nano.kernels.levels import scale_for
from nano.kernels.operations import Heads, LoadKV, StoreKV
from nano.weights.program import PAGE

_LANES = 8  # half a head is a multiple of this
_LARGEST_HALF = 65504.0


class Cached(NamedTuple):
    """One head's keys, or its values, in one page."""

    data: Pointer
    scales: Pointer
    """A scale for each row, which only an int8 cache has."""


def keys_and_values(k: CpuKernel, heads: Heads, page: Expr, head: Expr) -> tuple[Cached, Cached]:
    start = k.pointer("cache", "float16") + k.let(index(page) * heads.page_size + head * heads.cached_size)
    keys = start.view("int8") if heads.int8 else start
    scales = (start + PAGE * heads.size).view("float32")
    return Cached(keys, scales), Cached(keys + PAGE * heads.size, scales + PAGE)


def _to_half(values: Expr) -> Expr:
    """Converts to a finite float16. Attention multiplies a page's stale rows by zero, and infinity would give NaN."""
    return cast(tirx.min(tirx.max(values, splat(-_LARGEST_HALF, _LANES)), splat(_LARGEST_HALF, _LANES)), "float16")


def _encoder(k: CpuKernel, heads: Heads, source: Pointer, scale_at: Pointer) -> Callable[[Expr], Expr]:
    """Returns a function that converts parts of one row's head to the cache's type. With int8, it stores the scale."""
    if not heads.int8:
        return _to_half
    magnitudes = (bits_as(source.load(start, _LANES), "int32") & 0x7FFFFFFF for start in range(0, heads.size, _LANES))
    scale = scale_for(k, bits_as(k.fold(reduce(tirx.max, magnitudes), tirx.max), "float32"))
    scale_at.store(0, scale)
    inverse = k.let(splat(1.0 / scale, _LANES))
    return lambda values: cast(k.nearest_integer(k.let(values * inverse)), "int8")


def store_kv(k: CpuKernel, isa: Isa, operation: StoreKV) -> None:
    heads = operation.heads
    half = heads.size // 2
    with each_row(k, rows_per_task=PAGE) as row:
        qkv = k.pointer("qkv", "float32") + row * heads.qkv_width
        if operation.rotary:
            angles = k.pointer("angles", "float32") + row * heads.size
            with k.loop(heads.queries + heads.keys) as head, k.loop(half // _LANES) as part:
                pair = qkv + (head * heads.size + part * _LANES)
                cos = angles.load(part * _LANES, _LANES)
                sin = angles.load(half + part * _LANES, _LANES)
                first = pair.load(0, _LANES)
                second = pair.load(half, _LANES)
                pair.store(0, multiply_add(first, cos, -(second * sin)))
                pair.store(half, multiply_add(second, cos, first * sin))
        if not heads.keys:
            return

        page, line = divide(index(k.pointer("slots", "int32").load(row)), PAGE)
        with k.loop(heads.keys) as head:
            keys, values = keys_and_values(k, heads, page, head)
            key, value = (qkv + (heads.queries + first + head) * heads.size for first in (0, heads.keys))
            encode_key = _encoder(k, heads, key, keys.scales + line)
            encode_value = _encoder(k, heads, value, values.scales + line)
            with k.loop(heads.size // _LANES) as part:
                stored = k.let(encode_key(key.load(part * _LANES, _LANES)))
                for lane in range(_LANES):
                    keys.data.store((part * _LANES + lane) * PAGE + line, tirx.Shuffle([stored], [lane]))
                values.data.store(line * heads.size + part * _LANES, encode_value(value.load(part * _LANES, _LANES)))


def load_kv(k: CpuKernel, isa: Isa, operation: LoadKV) -> None:
    heads = operation.heads
    with each_row(k, rows_per_task=PAGE) as row:
        qkv = k.pointer("qkv", "float32") + row * heads.qkv_width
        with k.loop(heads.queries * heads.size // _LANES) as part:
            qkv.store(part * _LANES, splat(0.0, _LANES))
        page, line = divide(index(k.pointer("sources", "int32").load(row)), PAGE)
        with k.loop(heads.keys) as head, k.loop(heads.size // _LANES) as part:
            keys, values = keys_and_values(k, heads, page, head)
            column = [keys.data.load((part * _LANES + lane) * PAGE + line) for lane in range(_LANES)]
            key = tirx.Shuffle(column, list(range(_LANES)))
            value = values.data.load(line * heads.size + part * _LANES, _LANES)
            for first, cached, stored in ((0, keys, key), (heads.keys, values, value)):
                found = cast(stored, "float32") * splat(cached.scales.load(line) if heads.int8 else 1.0, _LANES)
                qkv.store((heads.queries + first + head) * heads.size + part * _LANES, found)
