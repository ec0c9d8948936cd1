"""Runs a trace's operations in numpy. It is slow, shares no code with the kernels, and holds one matrix at most."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatchmethod

import numpy as np

from nano.arrays import Array
from nano.kernels import operations as op
from nano.kernels.trace import Trace
from nano.runtime import reference_recurrent
from nano.runtime.reference_call import Call, activate
from nano.weights.layout import TILE, MatrixFormat, read_rows
from nano.weights.program import PAGE

_OUTPUTS_AT_ONCE = 1024


def _rounded_to_int8(heads: Array) -> Array:
    """Rounds each head to 8-bit levels, with a scale of 12 significant bits."""
    exact = np.abs(heads).max(-1, keepdims=True).clip(1e-20, 65504) * np.float32(1 / 127)
    fraction, exponent = np.frexp(exact)
    scale = np.ldexp(np.floor(fraction * 4096 + 0.5) / 4096, exponent)
    return np.asarray(np.rint(heads / scale).clip(-127, 127) * scale)


def _scores(operation: op.Attend, products: Array, visible: Array, rows: Array, keys: Array) -> Array:
    """Applies the soft cap, and the causal and window masks, to the products of these rows and keys."""
    if operation.cap:
        products = operation.cap * np.tanh(products / operation.cap)
    first_seen = visible[operation.own_at + rows] - (operation.window or np.inf)
    return np.where((keys < visible[rows]) & (keys >= first_seen), products, -np.inf)


def _expand(products: Array, activation: str, gated: bool) -> Array:
    """Applies an MLP's activation to the products of its first matrix."""
    tiles = products.reshape(len(products), -1, 2 if gated else 1, TILE)
    x = activate(tiles[:, :, 0], activation)
    return (x * tiles[:, :, 1] if gated else x).reshape(len(products), -1)


def _multiply(x: Array, read: Callable[[Array], Array], outputs: range) -> Array:
    result = np.empty((len(x), len(outputs)), np.float32)
    for start in range(0, len(outputs), _OUTPUTS_AT_ONCE):
        rows = np.array(outputs[start : start + _OUTPUTS_AT_ONCE])
        np.matmul(x, read(rows).T, out=result[:, start : start + len(rows)])
    return result


class ReferenceRuntime:
    """A `Runtime` in numpy, which gives the self-test its known results and calibration its activations."""

    def __init__(self, trace: Trace, read_tensor: Callable[[str], Array], pages: int, states: int = 0) -> None:
        self.program = trace.program
        self._operations = trace.operations
        self._read_tensor = read_tensor
        self._buffers = {}
        int8_caches = {
            names["cache"]
            for routine in trace.operations.values()
            for operation, names in routine
            if isinstance(operation, op.StoreKV) and operation.heads.int8 and operation.heads.keys
        }
        for name, size in trace.program.sizes(pages, states=states).items():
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
            call = Call(self._buffer_or_tensor, names)
            if call.count:
                self._apply(operation, call)

    def reader(self, name: str, form: MatrixFormat) -> Callable[[Array], Array]:
        """Returns a function that reads the float32 values of any of a matrix's rows."""
        return partial(read_rows, self._read_tensor(name), form)

    def multiply(self, x: Array, name: str, form: MatrixFormat) -> Array:
        return _multiply(x, self.reader(name, form), range(form.rows))

    def multiply_by_experts(self, x: Array, choices: Array, name: str, form: MatrixFormat, experts: int) -> Array:
        """Multiplies each row by the part of a matrix that belongs to its expert, and has the format `form`."""
        read = self.reader(name, replace(form, rows=experts * form.rows))
        result = np.empty((len(x), form.rows), np.float32)
        for expert in np.unique(choices):
            outputs = range(expert * form.rows, (expert + 1) * form.rows)
            result[choices == expert] = _multiply(x[choices == expert], read, outputs)
        return result

    def _product(self, operation: op.Linear | op.UpProjection, call: Call) -> Array:
        result = self.multiply(call.rows("x", operation.matrix.columns), call.names["matrix"], operation.matrix)
        if operation.bias:
            result += call.whole("bias")
        return result

    @singledispatchmethod
    def _apply(self, operation: object, call: Call) -> None:
        raise NotImplementedError(operation)

    @_apply.register
    def _lookup(self, operation: op.Lookup, call: Call) -> None:
        ids = call.numbers("ids")
        out = call.rows("out", operation.table.columns)
        found = self.reader(call.names["table"], operation.table)(ids[ids >= 0])
        out[ids >= 0] = found * operation.scale + (out[ids >= 0] if operation.accumulate else 0)

    @_apply.register
    def _inject(self, operation: op.Inject, call: Call) -> None:
        chosen = call.numbers("ids") < 0
        call.rows("out", operation.width)[chosen] += call.rows("x", operation.width)[chosen]

    @_apply.register
    def _add(self, operation: op.Add, call: Call) -> None:
        call.rows("out", operation.width)[:] += call.rows("x", operation.width)

    @_apply.register
    def _scale(self, operation: op.Scale, call: Call) -> None:
        call.rows("out", operation.width)[:] *= call.whole("factor")[0]

    @_apply.register
    def _gather(self, operation: op.Gather, call: Call) -> None:
        selected = call.numbers("selected")
        x = call.whole("x")[: (selected.max() + 1) * operation.width].reshape(-1, operation.width)
        call.rows("out", operation.width)[:] = x[selected]

    @_apply.register
    def _clamp(self, operation: op.Clamp, call: Call) -> None:
        lows, highs = call.whole("bounds").reshape(2, operation.width)
        out = call.rows("out", operation.out_stride)[:, operation.out_start :]
        out[:, : operation.width] = call.rows("x", operation.width).clip(lows, highs)

    @_apply.register
    def _pool(self, operation: op.Pool, call: Call) -> None:
        x = call.rows("x", operation.count * operation.width)
        call.rows("out", operation.width)[:] = x.reshape(call.count, operation.count, -1).mean(1)

    @_apply.register
    def _gate(self, operation: op.Gate, call: Call) -> None:
        width = operation.width
        part = call.whole("part", "int32")[0] if operation.parts > 1 else 0
        x = call.rows("x", operation.parts * width)[:, part * width : (part + 1) * width]
        call.rows("out", width)[:] = activate(call.rows("gate", width), operation.activation) * x

    @_apply.register
    def _merge_class_token(self, operation: op.MergeClassToken, call: Call) -> None:
        x = call.whole("x").reshape(-1, operation.width)
        call.rows("out", operation.width)[:] = x[1 : call.count + 1] * x[0]

    @_apply.register
    def _normalize(self, operation: op.Normalize, call: Call) -> None:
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
    def _normalize_heads(self, operation: op.NormalizeHeads, call: Call) -> None:
        weights = list(call.whole("weight").reshape(-1, operation.heads.size))
        if operation.values:
            weights.append(np.ones(operation.heads.size, np.float32))
        for heads, weight in zip(call.heads(operation.heads), weights, strict=False):
            mean = np.square(heads).sum(2, keepdims=True) / operation.heads.unpadded_size
            heads *= weight / np.sqrt(mean + operation.eps)

    @_apply.register
    def _prepare(self, operation: op.Prepare, call: Call) -> None:
        x = call.rows("x", operation.width)
        call.rows("out", operation.width)[:] = x[:, call.whole("order", "int32")] if operation.ordered else x

    @_apply.register
    def _unfold(self, operation: op.Unfold, call: Call) -> None:
        x = call.whole("x")[: call.count * operation.stride * operation.width].reshape(-1, operation.width)
        padded = np.pad(x, [(operation.taps // 2,) * 2, (0, 0)])
        taps = [padded[tap : tap + len(x) : operation.stride] for tap in range(operation.taps)]
        call.rows("out", operation.taps * operation.width)[:] = np.hstack(taps)

    @_apply.register
    def _linear(self, operation: op.Linear, call: Call) -> None:
        out = call.rows("out", operation.matrix.rows)
        out[:] = self._product(operation, call) + (out if operation.accumulate else 0)

    @_apply.register
    def _up_projection(self, operation: op.UpProjection, call: Call) -> None:
        products = self._product(operation, call)
        call.rows("out", operation.out_width)[:] = _expand(products, operation.activation, operation.gated)

    @_apply.register
    def _angles(self, operation: op.Angles, call: Call) -> None:
        positions = call.whole("positions", "int32").reshape(-1, operation.coordinates)[: call.count]
        frequencies = call.whole("frequencies")
        angles = positions[:, call.whole("axes", "int32")] * frequencies
        gains = np.where(frequencies, operation.gain, 1)
        call.rows("out", 2 * operation.pairs)[:] = np.hstack([np.cos(angles) * gains, np.sin(angles) * gains])

    @_apply.register
    def _store_kv(self, operation: op.StoreKV, call: Call) -> None:
        queries, keys, values = call.heads(operation.heads)
        for heads in (queries, keys) if operation.rotary else ():
            cos, sin = np.split(call.rows("angles", operation.heads.size)[:, None], 2, axis=2)
            first, second = np.split(heads, 2, axis=2)
            heads[:] = np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)
        if not operation.heads.keys:
            return
        rows = np.stack([keys, values], axis=1)
        call.cache(operation.heads)[call.numbers("slots")] = _rounded_to_int8(rows) if operation.heads.int8 else rows

    @_apply.register
    def _load_kv(self, operation: op.LoadKV, call: Call) -> None:
        queries, keys, values = call.heads(operation.heads)
        queries[:] = 0
        keys[:], values[:] = call.cache(operation.heads)[call.numbers("sources")].swapaxes(0, 1)

    @_apply.register
    def _attend(self, operation: op.Attend, call: Call) -> None:
        heads = operation.heads
        starts = call.numbers("table_starts")
        visible = call.whole("visible", "int32")
        out = call.rows("out", heads.out_width)
        queries = call.heads(heads)[0] * operation.scale
        for start in np.unique(starts):
            mine = np.flatnonzero(starts == start)
            rows = np.arange(visible[mine].max())
            cached = call.cache(heads)[call.whole("tables", "int32")[start + rows // PAGE] * PAGE + rows % PAGE]
            reach = operation.bias_reach
            distances = (rows + 1 - visible[operation.own_at + mine, None]).clip(-reach, reach)
            for head in range(heads.queries):
                keys, values = cached[:, :, head // heads.group].astype(np.float32).swapaxes(0, 1)
                scores = _scores(operation, queries[mine, head] @ keys.T, visible, mine[:, None], rows)
                if reach:
                    scores += call.whole("bias").reshape(heads.queries, -1)[head, reach + distances]
                peaks = scores.max(1, keepdims=True)
                weights = np.exp(scores - peaks)
                totals = weights.sum(1, keepdims=True)
                out[mine, head * heads.size : (head + 1) * heads.size] = weights @ values / totals
                if operation.normalizes:
                    call.rows("normalizers", heads.queries)[mine, head] = (peaks + np.log(totals))[:, 0] / math.log(2)

    @_apply.register
    def _attention_scores(self, operation: op.AttentionScores, call: Call) -> None:
        attend = operation.attend
        heads = attend.heads
        entries = call.whole("entries", "int32")[: 4 * call.count].reshape(-1, 4)
        for sums, (page, first_key, first_row, count) in zip(call.rows("out", PAGE), entries, strict=True):
            rows = np.arange(first_row, first_row + count)
            qkv = call.whole("qkv")[: (first_row + count) * heads.qkv_width].reshape(-1, heads.qkv_width)[rows]
            queries = qkv[:, : heads.queries * heads.size].reshape(count, heads.keys, heads.group, heads.size)
            keys = call.cache(heads)[page * PAGE : (page + 1) * PAGE, 0].astype(np.float32)
            products = (queries @ keys.transpose(1, 2, 0)).reshape(count, heads.queries, PAGE) * attend.scale
            visible = call.whole("visible", "int32")
            scores = _scores(attend, products, visible, rows[:, None, None], first_key + np.arange(PAGE))
            normalizers = call.whole("normalizers").reshape(-1, heads.queries)[rows, :, None] * math.log(2)
            sums += np.exp(scores - normalizers).sum((0, 1))

    @_apply.register
    def _convolve(self, operation: op.Convolve, call: Call) -> None:
        reference_recurrent.convolve(operation, call)

    @_apply.register
    def _delta_rule(self, operation: op.DeltaRule, call: Call) -> None:
        reference_recurrent.delta_rule(operation, call)

    @_apply.register
    def _route(self, operation: op.Route, call: Call) -> None:
        all_logits = call.rows("logits", operation.logits_width)
        logits = all_logits[:, : operation.experts]
        best = np.argsort(-logits, axis=1, kind="stable")[:, : operation.chosen]
        powers = np.exp(logits - logits.max(1, keepdims=True))
        chosen = np.take_along_axis(powers, best, axis=1)
        choices = call.rows("choices", operation.active).view(np.int32)
        weights = call.rows("weights", operation.active)
        choices[:, : operation.chosen] = best
        weights[:, : operation.chosen] = chosen / (chosen if operation.renormalize else powers).sum(1, keepdims=True)
        if operation.shared:
            choices[:, -1] = operation.experts
            weights[:, -1] = activate(all_logits[:, operation.experts], "sigmoid")

    @_apply.register
    def _expert_mlp(self, operation: op.ExpertMlp, call: Call) -> None:
        choices = call.rows("choices", operation.active).view(np.int32).ravel()
        x = np.repeat(call.rows("x", operation.up.columns), operation.active, axis=0)
        products = self.multiply_by_experts(x, choices, call.names["up"], operation.up, operation.experts)
        expanded = _expand(products, operation.activation, gated=True)
        results = self.multiply_by_experts(expanded, choices, call.names["down"], operation.down, operation.experts)
        results *= call.rows("weights", operation.active).reshape(-1, 1)
        call.rows("out", operation.down.rows)[:] += results.reshape(call.count, operation.active, -1).sum(1)

    @_apply.register
    def _argmax(self, operation: op.Argmax, call: Call) -> None:
        bits = np.unpackbits(call.whole("allowed", "uint8"), count=call.count * operation.width, bitorder="little")
        call.numbers("choices")[:] = np.where(
            bits.reshape(call.count, -1), call.rows("logits", operation.width), -np.inf
        ).argmax(1)
