"""Rows that see ahead, position biases and wide heads, on every target that can run here, against numpy in float64."""

from dataclasses import replace

import numpy as np
import pytest

from nano.arrays import ceil_div
from nano.kernels import operations as op
from nano.weights.program import PAGE
from tests.kernels.test_operations import ATTENDED, UNTOUCHED, assert_independent_of_batch, blank, normal
from tests.support.oracle import relative_error


def attention(operation, queries, keys, values, sequences, places, visible, bias=0):
    """Returns the results, and the weights as [heads, queries, keys]. Each row has a key, and its place is from 0."""
    keys, values = (part.astype(np.float64).repeat(operation.heads.group, 1) for part in (keys, values))
    scores = queries.transpose(1, 0, 2) @ keys.transpose(1, 2, 0) * operation.scale + bias
    shown = (sequences[:, None] == sequences) & (places < visible[:, None])
    if operation.window:
        shown &= places > places[:, None] - operation.window
    weights = np.where(shown, np.exp(scores), 0)
    weights /= weights.sum(-1, keepdims=True)
    return (weights @ values.transpose(1, 0, 2)).transpose(1, 0, 2).reshape(len(queries), -1), weights


def store(bench, random, heads, lengths):
    """Stores random sequences in scattered pages. Returns their heads, and each row's sequence and place."""
    page_counts = [ceil_div(length, PAGE) for length in lengths]
    pages = random.permutation(sum(page_counts) + 3).astype(np.int32)
    starts = np.repeat(np.cumsum([0, *page_counts[:-1]], dtype=np.int32), lengths)
    places = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    qkv = normal(random, len(places), heads.queries + 2 * heads.keys, heads.size)
    bench.put(qkv=qkv, tables=pages, table_starts=starts, slots=pages[starts + places // PAGE] * PAGE + places % PAGE)
    bench.put(cache=np.zeros(len(pages) * heads.page_size, np.uint16), out=blank(len(places), heads.out_width))
    bench.add_for(len(places), op.StoreKV(heads, rotary=False), qkv="qkv", slots="slots", cache="cache")
    return np.split(qkv, [heads.queries, heads.queries + heads.keys], axis=1), starts, places, pages


def test_a_position_bias_in_a_batch_of_short_sequences(bench, random):
    """Blocks of rows span several sequences. The longest has keys beyond the bias's reach on both sides."""
    heads, lengths, reach = op.Heads(2, 2, 16, 16), (2, 1, 3, 7, 75, 1), 20
    qkv, starts, places, _ = store(bench, random, heads, lengths)
    visible, bias = np.repeat(np.int32(lengths), lengths), normal(random, 2, 2 * reach + 1)
    operation = op.Attend(heads, 0.25, own_at=len(places), bias_reach=reach)
    bench.put(visible=np.concatenate([visible, places + 1]), bias=bias)
    bench.add(operation, bias="bias", **ATTENDED)
    bench.run(len(places))

    biases = bias[:, reach + (places - places[:, None]).clip(-reach, reach)]
    whole = bench["out"]
    assert max(map(relative_error, whole, attention(operation, *qkv, starts, places, visible, biases)[0])) < 2e-3
    bench.run(16)
    assert_independent_of_batch(bench, bench["out"][:16], whole[:16])


def test_a_window_reaches_back_from_a_row_that_sees_ahead(bench, random):
    """Rows 4 to 29 and 60 to 84 are pictures, whose rows all see each other. The queries come without keys."""
    heads, rows = op.Heads(4, 2, 16, 16), 100
    (queries, keys, values), starts, places, pages = store(bench, random, heads, [rows])
    visible = places + 1
    visible[4:30], visible[60:85] = 30, 85
    operation = op.Attend(replace(heads, queries_only=True), 0.25, window=9, normalizes=True, own_at=rows)
    bench.put(queries=queries.copy(), visible=np.concatenate([visible, places + 1]), normalizers=blank(rows, 4))
    bench.put(entries=np.int32([[page, n * PAGE, 0, 12] for n, page in enumerate(pages[:2])] * 50))
    bench.put(sums=blank(rows, PAGE))
    buffers = ATTENDED | {"qkv": "queries", "normalizers": "normalizers"}
    bench.add(operation, **buffers)
    bench.add(op.AttentionScores(operation), entries="entries", **buffers | {"out": "sums"})

    expected, weights = attention(operation, queries, keys, values, starts, places, visible)
    for count in (rows, 14):
        bench.run(count)
        assert max(map(relative_error, bench["out"][:count], expected)) < 2e-3
        sums = weights[:, :12, : 2 * PAGE].sum((0, 1))
        np.testing.assert_allclose(bench["sums"][:2].ravel() - UNTOUCHED, sums, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(("keys", "size", "kv_dtype"), [(1, 512, "float16"), (2, 256, "int8")])
def test_wide_heads(bench, random, keys, size, kv_dtype):
    heads = op.Heads(8, keys, size, size, kv_dtype)
    (queries, *stored), starts, places, _ = store(bench, random, heads, (3, 34))
    operation = op.Attend(heads, size**-0.5)
    bench.put(visible=places + 1, loaded=blank(37, 8 + 2 * keys, size))
    bench.add(op.LoadKV(heads), cache="cache", sources="slots", qkv="loaded")
    bench.add(operation, **ATTENDED)
    bench.run(37)

    loaded = np.split(bench["loaded"][:, 8:], 2, axis=1)
    assert relative_error(np.array(loaded), np.array(stored)) < (1e-2 if heads.int8 else 1e-3)
    whole = bench["out"]
    assert max(map(relative_error, whole, attention(operation, queries, *loaded, starts, places, places + 1)[0])) < 1e-3
    bench.run(6)
    assert_independent_of_batch(bench, bench["out"][:6], whole[:6])
