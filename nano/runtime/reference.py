"""Runs a trace's operations in numpy. It is slow, shares no code with the kernels, and holds one matrix at most."""

import math
from collections.abc import Callable
from functools import partial, singledispatchmethod

import numpy as np

from nano.arrays import Array
from nano.kernels import operations as op
from nano.kernels.trace import Trace
from nano.weights.layout import TILE, MatrixFormat, read_rows
from nano.weights.program import PAGE

_OUTPUTS_AT_ONCE = 1024
_ERF_GRID = np.linspace(-5, 5, 4001)  # numpy has no erf
_SIGMOIDS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: np.tanh(x / 2),
    "quick_gelu": lambda x: np.tanh(1.702 * x / 2),
    "gelu_tanh": lambda x: np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)),
    "gelu": lambda x: np.interp(x / 2**0.5, _ERF_GRID, list(map(math.erf, _ERF_GRID))),
}
"""For each activation, the function s from -1 to 1 for which it is x * (1 + s(x)) / 2."""


class _Call:
    """Gives views of one operation's buffers, by its names for them. Here an operand is simply float32."""

    def __init__(self, memory: Callable[[str], Array], names: dict[str, str]) -> None:
        self._memory = memory
        self.names = names
        self.count = int(self.whole("rows", "int32")[0])

    def whole(self, name: str, dtype: str = "float32") -> Array:
        return self._memory(self.names[name]).view(dtype)

    def rows(self, name: str, width: int) -> Array:
        return self.whole(name)[: self.count * width].reshape(-1, width)

    def numbers(self, name: str) -> Array:
        return self.whole(name, "int32")[: self.count]

    def heads(self, heads: op.Heads) -> list[Array]:
        """Returns the queries, keys and values, as views of qkv."""
        count = heads.queries if heads.queries_only else heads.queries + 2 * heads.keys
        used = self.rows("qkv", heads.qkv_width)[:, : count * heads.size]
        return np.split(used.reshape(self.count, -1, heads.size), [heads.queries, heads.queries + heads.keys], axis=1)

    def cache(self, heads: op.Heads) -> Array:
        """Returns the keys and values by slot. An int8 cache holds the float32 values that its levels stand for."""
        values = self.whole("cache", "float32" if heads.int8 else "float16")
        slot_size = 2 * heads.keys * heads.size
        return values[: len(values) // slot_size * slot_size].reshape(-1, 2, heads.keys, heads.size)


def _rounded_to_int8(heads: Array) -> Array:
    """Rounds each head to 8-bit levels, with a scale of 12 significant bits."""
    exact = np.abs(heads).max(-1, keepdims=True).clip(1e-20, 65504) * np.float32(1 / 127)
    fraction, exponent = np.frexp(exact)
    scale = np.ldexp(np.floor(fraction * 4096 + 0.5) / 4096, exponent)
    return np.asarray(np.rint(heads / scale).clip(-127, 127) * scale)


def _scores(operation: op.Attend, products: Array, ages: Array) -> Array:
    """Applies the soft cap, and the causal and window masks. The last key that a query sees has an age of 1."""
    if operation.cap:
        products = operation.cap * np.tanh(products / operation.cap)
    return np.where((ages > 0) & (ages <= (operation.window or np.inf)), products, -np.inf)


class ReferenceRuntime:
    """A `Runtime` in numpy, which gives the self-test its known results and calibration its activations."""

    def __init__(self, trace: Trace, read_tensor: Callable[[str], Array], pages: int) -> None:
        self.program = trace.program
        self._operations = trace.operations
        self._read_tensor = read_tensor
        self._buffers = {}
        int8_caches = {
            names["cache"]
            for routine in trace.operations.values()
            for operation, names in routine
            if isinstance(operation, op.StoreKV) and operation.heads.int8
        }
        for name, size in trace.program.sizes(pages).items():
            buffer = trace.program.buffers[name]
            bytes_per_level = 4 if name in int8_caches else 1
            self._buffers[name] = np.zeros(size * bytes_per_level, buffer.dtype)

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        self._buffers[buffer][start : start + len(values)] = values

    def read(self, buffer: str, start: int, stop: int) -> Array:
        return self._buffers[buffer][start:stop].copy()

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        self.write(destination, self._buffers[source][source_start : source_start + count], destination_start)

    def close(self) -> None:
        self._buffers.clear()

    def _buffer_or_tensor(self, name: str) -> Array:
        return self._buffers[name] if name in self._buffers else self._read_tensor(name)

    def run(self, routine: str) -> None:
        for operation, names in self._operations[routine]:
            call = _Call(self._buffer_or_tensor, names)
            if call.count:
                self._apply(operation, call)

    def reader(self, name: str, form: MatrixFormat) -> Callable[[Array], Array]:
        """Returns a function that reads the float32 values of any of a matrix's rows."""
        return partial(read_rows, self._read_tensor(name), form)

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        read = self.reader(name, form)
        result = np.empty((len(x), form.rows), np.float32)
        for start in range(0, form.rows, _OUTPUTS_AT_ONCE):
            rows = np.arange(start, min(start + _OUTPUTS_AT_ONCE, form.rows))
            np.matmul(x, read(rows).T, out=result[:, start : start + len(rows)])
        return result

    def _product(self, operation: op.Linear | op.UpProjection, call: _Call) -> Array:
        result = self.multiply(call.rows("x", operation.matrix.columns), call.names["matrix"], operation.matrix)
        if operation.bias:
            result += call.whole("bias")
        return result

    @singledispatchmethod
    def _apply(self, operation: object, call: _Call) -> None:
        raise NotImplementedError(operation)

    @_apply.register
    def _lookup(self, operation: op.Lookup, call: _Call) -> None:
        ids = call.numbers("ids")
        out = call.rows("out", operation.table.columns)
        found = self.reader(call.names["table"], operation.table)(ids[ids >= 0])
        out[ids >= 0] = found * operation.scale + (out[ids >= 0] if operation.accumulate else 0)

    @_apply.register
    def _inject(self, operation: op.Inject, call: _Call) -> None:
        chosen = call.numbers("ids") < 0
        call.rows("out", operation.width)[chosen] += call.rows("x", operation.width)[chosen]

    @_apply.register
    def _merge_class_token(self, operation: op.MergeClassToken, call: _Call) -> None:
        x = call.whole("x").reshape(-1, operation.width)
        call.rows("out", operation.width)[:] = x[1 : call.count + 1] * x[0]

    @_apply.register
    def _normalize(self, operation: op.Normalize, call: _Call) -> None:
        padded = operation.padded_width
        is_layer_norm = operation.kind == "layer"
        x = call.whole("x").reshape(-1, padded)[call.numbers("selected") if operation.gather else slice(call.count)]
        if is_layer_norm:
            x = x - x[:, : operation.width].mean(1, keepdims=True)
        mean_square = np.square(x[:, : operation.width]).mean(1, keepdims=True)
        x = x / np.sqrt(mean_square + operation.eps) * call.whole("weight")
        out = call.rows("out", padded)
        out[:] = x + (call.whole("bias") if is_layer_norm else 0) + (out if operation.accumulate else 0)

    @_apply.register
    def _normalize_heads(self, operation: op.NormalizeHeads, call: _Call) -> None:
        for heads, weight in zip(call.heads(operation.heads), call.whole("weight").reshape(2, -1), strict=False):
            mean = np.square(heads).sum(2, keepdims=True) / operation.heads.unpadded_size
            heads *= weight / np.sqrt(mean + operation.eps)

    @_apply.register
    def _prepare(self, operation: op.Prepare, call: _Call) -> None:
        x = call.rows("x", operation.width)
        call.rows("out", operation.width)[:] = x[:, call.whole("order", "int32")] if operation.ordered else x

    @_apply.register
    def _unfold(self, operation: op.Unfold, call: _Call) -> None:
        x = call.whole("x")[: call.count * operation.stride * operation.width].reshape(-1, operation.width)
        padded = np.pad(x, [(operation.taps // 2,) * 2, (0, 0)])
        taps = [padded[tap : tap + len(x) : operation.stride] for tap in range(operation.taps)]
        call.rows("out", operation.taps * operation.width)[:] = np.hstack(taps)

    @_apply.register
    def _linear(self, operation: op.Linear, call: _Call) -> None:
        out = call.rows("out", operation.matrix.rows)
        out[:] = self._product(operation, call) + (out if operation.accumulate else 0)

    @_apply.register
    def _up_projection(self, operation: op.UpProjection, call: _Call) -> None:
        tiles = self._product(operation, call).reshape(call.count, -1, 2 if operation.gated else 1, TILE)
        x = tiles[:, :, 0] * (1 + _SIGMOIDS[operation.activation](tiles[:, :, 0])) / 2
        if operation.gated:
            x = x * tiles[:, :, 1]
        call.rows("out", operation.out_width)[:] = x.reshape(call.count, -1)

    @_apply.register
    def _angles(self, operation: op.Angles, call: _Call) -> None:
        positions = call.whole("positions", "int32").reshape(-1, operation.coordinates)[: call.count]
        frequencies = call.whole("frequencies")
        angles = positions[:, call.whole("axes", "int32")] * frequencies
        gains = np.where(frequencies, operation.gain, 1)
        call.rows("out", 2 * operation.pairs)[:] = np.hstack([np.cos(angles) * gains, np.sin(angles) * gains])

    @_apply.register
    def _store_kv(self, operation: op.StoreKV, call: _Call) -> None:
        queries, keys, values = call.heads(operation.heads)
        for heads in (queries, keys) if operation.rotary else ():
            cos, sin = np.split(call.rows("angles", operation.heads.size)[:, None], 2, axis=2)
            first, second = np.split(heads, 2, axis=2)
            heads[:] = np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)
        rows = np.stack([keys, values], axis=1)
        call.cache(operation.heads)[call.numbers("slots")] = _rounded_to_int8(rows) if operation.heads.int8 else rows

    @_apply.register
    def _load_kv(self, operation: op.LoadKV, call: _Call) -> None:
        queries, keys, values = call.heads(operation.heads)
        queries[:] = 0
        keys[:], values[:] = call.cache(operation.heads)[call.numbers("sources")].swapaxes(0, 1)

    @_apply.register
    def _attend(self, operation: op.Attend, call: _Call) -> None:
        heads = operation.heads
        starts = call.numbers("table_starts")
        visible = call.numbers("visible")
        out = call.rows("out", heads.out_width)
        queries = call.heads(heads)[0] * operation.scale
        for start in np.unique(starts):
            mine = starts == start
            rows = np.arange(visible[mine].max())
            cached = call.cache(heads)[call.whole("tables", "int32")[start + rows // PAGE] * PAGE + rows % PAGE]
            ages = visible[mine, None] - rows
            for head in range(heads.queries):
                keys, values = cached[:, :, head // heads.group].astype(np.float32).swapaxes(0, 1)
                scores = _scores(operation, queries[mine, head] @ keys.T, ages)
                peaks = scores.max(1, keepdims=True)
                weights = np.exp(scores - peaks)
                totals = weights.sum(1, keepdims=True)
                out[mine, head * heads.size : (head + 1) * heads.size] = weights @ values / totals
                if operation.normalizes:
                    call.rows("normalizers", heads.queries)[mine, head] = (peaks + np.log(totals))[:, 0] / math.log(2)

    @_apply.register
    def _attention_scores(self, operation: op.AttentionScores, call: _Call) -> None:
        attend = operation.attend
        heads = attend.heads
        entries = call.whole("entries", "int32")[: 4 * call.count].reshape(-1, 4)
        for sums, (page, first_key, first_row, count) in zip(call.rows("out", PAGE), entries, strict=True):
            rows = slice(first_row, first_row + count)
            qkv = call.whole("qkv").reshape(-1, heads.qkv_width)[rows]
            queries = qkv[:, : heads.queries * heads.size].reshape(count, heads.keys, heads.group, heads.size)
            keys = call.cache(heads)[page * PAGE : (page + 1) * PAGE, 0].astype(np.float32)
            products = (queries @ keys.transpose(1, 2, 0)).reshape(count, heads.queries, PAGE) * attend.scale
            ages = call.whole("visible", "int32")[rows, None, None] - first_key - np.arange(PAGE)
            normalizers = call.whole("normalizers").reshape(-1, heads.queries)[rows, :, None] * math.log(2)
            sums += np.exp(_scores(attend, products, ages) - normalizers).sum((0, 1))

    @_apply.register
    def _argmax(self, operation: op.Argmax, call: _Call) -> None:
        bits = np.unpackbits(call.whole("allowed", "uint8"), count=call.count * operation.width, bitorder="little")
        call.numbers("choices")[:] = np.where(
            bits.reshape(call.count, -1), call.rows("logits", operation.width), -np.inf
        ).argmax(1)
