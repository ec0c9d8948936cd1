"""Every operation on every target that can run here, against numpy in float64."""

import subprocess

import numpy as np
import pytest
import torch
from transformers.activations import ACT2FN

from nano.kernels import operations as op
from nano.weights.layout import MatrixFormat, pack, pack_dense
from nano.weights.program import PAGE
from nano.weights.quantize import Quantized
from tests.support.arm import PROCESSORS
from tests.support.kernels import TARGETS, Bench
from tests.support.oracle import relative_error

ROWS = 59  # more than a block, and a remainder that takes every size of register tile
UNTOUCHED = 7.0
ATTENDED = {name: name for name in ("qkv", "cache", "tables", "table_starts", "visible", "out")}


with_i8mm = pytest.mark.parametrize("bench", TARGETS, indirect=True)
"""Only its matrix products differ from those of arm-dotprod."""


def tolerance(bench, on_cpu):
    """The GPU rounds weights and operands to float16."""
    return 1e-3 if bench.on_gpu else on_cpu


def assert_independent_of_batch(bench, few, many):
    """Exactly on the CPU. The GPU has other kernels for few rows, which add in another order."""
    assert relative_error(few, many) <= tolerance(bench, on_cpu=0)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def blank(*shape):
    return np.full(shape, UNTOUCHED, np.float32)


def room(rows, width):
    return np.zeros(op.operand_bytes(rows, width), np.uint8)


def random_matrix(random, rows, columns, bits):
    """Its format, its bytes and its values. The first rows are all extremes, to provoke any overflow."""
    form = MatrixFormat(rows, columns, bits)
    if bits == 16:
        values = (normal(random, rows, columns) / 8).astype(np.float16)
        return form, pack_dense(values), values.astype(np.float64)
    low, high = (-8, 7) if bits == 4 else (-127, 127)
    levels = random.integers(low, high + 1, (rows, columns), np.int8)
    levels[0], levels[1] = low, high
    scales = (normal(random, rows, columns // 32) / 8 / high).astype(np.float16)
    return form, pack(Quantized(levels, scales), bits), levels * scales.astype(np.float64).repeat(32, 1)


def exact_in_int8(random, rows, columns):
    """Activations that rounding to 8 bits does not change, so that the product can be checked tightly."""
    levels = random.integers(-127, 128, (rows, columns // 32, 32))
    levels[:, :, 5], levels[0] = 127, -127
    return (levels * 2.0 ** random.integers(-8, -5, (rows, columns // 32, 1))).reshape(rows, columns).astype(np.float32)


@with_i8mm
@pytest.mark.parametrize("bits", [4, 8, 16])
def test_linear(bench, random, bits):
    form, matrix, weights = random_matrix(random, 96, 160, bits)
    x, bias, before = exact_in_int8(random, ROWS, 160), normal(random, 96), normal(random, ROWS, 96)
    bench.put(x=x, matrix=matrix, bias=bias, operand=room(ROWS, 160), plain=blank(ROWS, 96), added=before)
    bench.add(op.Prepare(160, bits), x="x", out="operand")
    bench.add(op.Linear(form), x="operand", matrix="matrix", out="plain")
    bench.add(op.Linear(form, bias=True, accumulate=True), x="operand", matrix="matrix", bias="bias", out="added")

    bench.run(ROWS)
    whole = bench["plain"]
    assert relative_error(whole, x @ weights.T) < tolerance(bench, 1e-6)
    assert relative_error(bench["added"], before + x @ weights.T + bias) < tolerance(bench, 1e-6)
    for rows in (1, 2, 3, 4, 7, 9, 27):
        bench.run(rows)
        assert_independent_of_batch(bench, bench["plain"][:rows], whole[:rows])
        assert (bench["plain"][rows:] == UNTOUCHED).all()


@pytest.mark.parametrize(
    ("activation", "gated", "bits"),
    [("silu", True, 4), ("gelu_tanh", False, 8), ("silu", True, 16), ("gelu", False, 8), ("quick_gelu", False, 8)],
)
def test_expand(bench, random, activation, gated, bits):
    form, matrix, weights = random_matrix(random, 128, 64, bits)
    x, bias = exact_in_int8(random, ROWS, 64), normal(random, 128)
    bias[[2, 3]] = -200, 20
    width = 64 if gated else 128
    bench.put(x=x, matrix=matrix, bias=bias, operand=room(ROWS, 64), expanded=room(ROWS, width))
    bench.put(identity=pack_dense(np.eye(width)), out=blank(ROWS, width))
    bench.add(op.Prepare(64, bits), x="x", out="operand")
    bench.add(
        op.UpProjection(form, True, activation, gated, 16), x="operand", matrix="matrix", bias="bias", out="expanded"
    )
    bench.add(op.Linear(MatrixFormat(width, width, 16)), x="expanded", matrix="identity", out="out")

    y = (x @ weights.T + bias).reshape(ROWS, -1, 2 if gated else 1, 32)
    z = y[:, :, 0]
    z = ACT2FN[activation.replace("gelu_tanh", "gelu_new")](torch.from_numpy(z)).numpy()
    expected = (z * y[:, :, 1] if gated else z).reshape(ROWS, width)
    for rows in (1, 20, ROWS):
        bench.run(rows)
        assert relative_error(bench["out"][:rows], expected[:rows]) < tolerance(bench, 1e-5)


@pytest.mark.parametrize("kind", ["rms", "layer"])
def test_normalize(bench, random, kind):
    x, weight, bias = (np.pad(normal(random, rows, 72) + 1, [(0, 0), (0, 24)]) for rows in (ROWS, 1, 1))
    x[1] = 0
    selected = random.permutation(ROWS).astype(np.int32)
    form, matrix, weights = random_matrix(random, 32, 96, 8)
    bench.put(x=x, weight=weight, bias=bias, selected=selected, matrix=matrix, operand=room(ROWS, 96))
    bench.put(out=blank(ROWS, 96), product=blank(ROWS, 32))
    inputs = {name: name for name in ("x", "weight", "bias", "selected")}
    bench.add(op.Normalize(kind, 72, 1e-5, None, gather=True), out="out", **inputs)
    bench.add(op.Normalize(kind, 72, 1e-5, 8), out="operand", **inputs)
    bench.add(op.Linear(form), x="operand", matrix="matrix", out="product")
    bench.run(ROWS)

    centred = x.astype(np.float64) - (x[:, :72].mean(1, keepdims=True) if kind == "layer" else 0)
    expected = centred / np.sqrt((centred[:, :72] ** 2).mean(1, keepdims=True) + 1e-5) * weight + bias * (
        kind == "layer"
    )
    assert relative_error(bench["out"], expected[selected]) < 1e-6
    assert relative_error(bench["product"], expected @ weights.T) < 0.01  # the operand has 8 bits


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_lookup(bench, random, bits):
    form, table, values = random_matrix(random, 96, 64, bits)
    ids = np.array([0, 95, -1, 33, 1, 64, 31, 32, 70], np.int32)
    bench.put(table=table, ids=ids, out=blank(9, 64))
    bench.add(op.Lookup(form), ids="ids", table="table", out="out")
    bench.run(9)
    np.testing.assert_array_equal(bench["out"], np.where(ids[:, None] < 0, UNTOUCHED, values[ids]))


@pytest.mark.parametrize("bits", [8, 16])
def test_lookup_can_accumulate(bench, random, bits):
    form, table, values = random_matrix(random, 32, 64, bits)
    ids, before = np.array([31, -1, 0], np.int32), normal(random, 3, 64)
    bench.put(table=table, ids=ids, out=before.copy())
    bench.add(op.Lookup(form, accumulate=True), ids="ids", table="table", out="out")
    bench.run(3)
    np.testing.assert_allclose(bench["out"], before + np.where(ids[:, None] < 0, 0, values[ids]), atol=1e-6)


def test_the_small_steps_of_some_architectures(bench, random):
    heads, ids = op.Heads(3, 1, 48, 40), np.int32([3, -1, -1, 0, 31])
    form, table, values = random_matrix(random, 32, 64, 8)
    x, qkv, order = normal(random, 5, 64), normal(random, 5, heads.qkv_width), random.permutation(64).astype(np.int32)
    weight, head_weights, positions = (
        normal(random, 64),
        normal(random, 2, 48),
        random.integers(0, 50, (5, 3), np.int32),
    )
    axes, frequencies = np.arange(8, dtype=np.int32) % 3, np.float32([1, 0.5, 0.3, 0.2, 0.1, 0, 0, 0])
    bench.put(table=table, ids=ids, x=x, out=blank(5, 64), weight=weight, qkv=qkv, head_weights=head_weights)
    bench.put(order=order, operand=room(5, 64), identity=pack_dense(np.eye(64)), ordered=blank(5, 64))
    bench.put(positions=positions, axes=axes, frequencies=frequencies, angles=blank(5, 16))
    bench.add(op.Lookup(form, scale=2.5), ids="ids", table="table", out="out")
    bench.add(op.Inject(64), ids="ids", x="x", out="out")
    bench.add(op.Normalize("rms", 64, 1e-6, None, accumulate=True), x="x", weight="weight", out="out")
    bench.add(op.NormalizeHeads(heads, 1e-6), qkv="qkv", weight="head_weights")
    bench.add(op.Prepare(64, 16, ordered=True), x="x", order="order", out="operand")
    bench.add(op.Linear(MatrixFormat(64, 64, 16)), x="operand", matrix="identity", out="ordered")
    bench.add(op.Angles(8, 3, 1.25), positions="positions", frequencies="frequencies", axes="axes", out="angles")
    bench.run(5)

    normalized = x / np.sqrt((x**2).mean(1, keepdims=True)) * weight
    assert (
        relative_error(bench["out"], np.where(ids[:, None] < 0, UNTOUCHED + x, 2.5 * values[ids]) + normalized) < 1e-6
    )
    turned = qkv[:, :192].reshape(5, 4, 48)
    turned = turned / np.sqrt((turned**2).sum(2, keepdims=True) / 40) * head_weights[[0, 0, 0, 1]]
    assert relative_error(bench["qkv"], np.hstack([turned.reshape(5, -1), qkv[:, 192:]])) < 1e-5
    assert relative_error(bench["ordered"], x[:, order]) <= tolerance(bench, 0)
    turns = np.exp(1j * positions[:, axes] * frequencies) * np.where(frequencies, 1.25, 1)
    assert relative_error(bench["angles"], np.hstack([turns.real, turns.imag])) < 1e-5


def test_argmax_takes_the_first_allowed_maximum(bench, random):
    logits, allowed = normal(random, 5, 2080).round(1), random.random((5, 2080)) < 0.5
    logits[0], logits[1, -1], allowed[1, -1], logits[2] = -3, 99, True, logits[2] - 50
    bench.put(
        logits=logits, allowed=np.packbits(allowed, bitorder="little").view(np.uint32), choices=np.zeros(5, np.int32)
    )
    bench.add(op.Argmax(2080), logits="logits", allowed="allowed", choices="choices")
    bench.run(5)
    np.testing.assert_array_equal(bench["choices"], np.where(allowed, logits, -np.inf).argmax(1))


def rotate(heads, angles):
    first, second = np.split(heads, 2, -1)
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


@pytest.mark.parametrize(
    ("queries", "keys", "size", "window", "cap"),
    [(6, 2, 64, None, None), (2, 2, 48, 37, 1.5), (8, 1, 16, None, None), (4, 1, 128, None, None)],
)
def test_attention_over_scattered_pages(bench, random, queries, keys, size, window, cap):
    """Two sequences in one batch, whose pages are shuffled in a cache that is full of stale values."""
    heads, lengths = op.Heads(queries, keys, size, size - 2), (131, 20)
    rows, pages = sum(lengths), random.permutation(16).astype(np.int32)
    positions = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    starts = np.repeat(np.int32([0, 12]), lengths)
    slots = pages[starts + positions // PAGE] * PAGE + positions % PAGE
    qkv, frequencies = normal(random, rows, heads.qkv_width), random.random(size // 2, np.float32)
    bench.put(qkv=qkv, positions=positions, frequencies=frequencies, angles=blank(rows, size), slots=slots)
    bench.put(cache=(normal(random, 16 * heads.page_size) * 1000).astype(np.float16), tables=pages, table_starts=starts)
    bench.put(visible=positions + 1, out=blank(rows, heads.out_width), loaded=blank(rows, heads.qkv_width))
    bench.add(op.Angles(size // 2), positions="positions", frequencies="frequencies", out="angles")
    bench.add(op.StoreKV(heads, rotary=True), qkv="qkv", angles="angles", slots="slots", cache="cache")
    bench.add(op.Attend(heads, (size - 2) ** -0.5, window, cap), **ATTENDED)
    bench.add(op.LoadKV(heads), cache="cache", sources="slots", qkv="loaded")
    bench.run(rows)

    used = (queries + 2 * keys) * size
    q, k, v = np.split(qkv[:, :used].astype(np.float64).reshape(rows, -1, size), [queries, queries + keys], 1)
    q, k = (rotate(part, positions[:, None] * frequencies.astype(np.float64)) for part in (q, k))
    scores = np.einsum("rhd,shd->hrs", q, k.repeat(heads.group, 1)) / (size - 2) ** 0.5
    scores, distances = cap * np.tanh(scores / cap) if cap else scores, positions[:, None] - positions
    seen = (starts[:, None] == starts) & (distances >= 0) & (distances < (window or rows))
    weights = np.where(seen, np.exp(scores), 0)
    expected = np.einsum("hrs,shd->rhd", weights / weights.sum(-1, keepdims=True), v.repeat(heads.group, 1))
    whole = bench["out"]
    assert relative_error(whole[:, : queries * size], expected.reshape(rows, -1)) < 1e-3  # the cache has 11 bits
    assert relative_error(bench["loaded"][:, :used], np.concatenate([0 * q, k, v], 1).reshape(rows, -1)) < 1e-3
    for count in (1, 16, 65, 131):
        bench.run(count)
        assert_independent_of_batch(bench, bench["out"][:count], whole[:count])


@pytest.mark.parametrize(("queries", "keys", "window"), [(6, 2, None), (10, 1, 530)])
def test_decoding_far_into_several_sequences(bench, random, queries, keys, window):
    """Lengths on both sides of where a page, a block of keys and a GPU's split of the context end."""
    heads, visible = op.Heads(queries, keys, 32, 32), np.int32([1, 32, 33, 64, 513, 700])
    pages, stored = random.permutation(48).astype(np.int32), normal(random, 700, heads.qkv_width)
    asked = normal(random, 6, heads.qkv_width) * 2
    slots = (pages[:, None] * PAGE + np.arange(PAGE, dtype=np.int32)).ravel()[:700]
    bench.put(stored=stored, slots=slots, cache=np.zeros(48 * heads.page_size, np.float16), qkv=asked)
    bench.put(tables=np.tile(pages, 6), table_starts=np.arange(6, dtype=np.int32) * 48, visible=visible)
    bench.put(out=blank(6, heads.out_width))
    bench.add_for(700, op.StoreKV(heads, rotary=False), qkv="stored", slots="slots", cache="cache")
    bench.add(op.Attend(heads, 32**-0.5, window), **ATTENDED)
    bench.run(6)

    k, v = np.split(stored.reshape(700, -1, 32)[:, queries:].astype(np.float64).repeat(heads.group, 1), 2, 1)
    scores = np.einsum("rhd,shd->hrs", asked.reshape(6, -1, 32)[:, :queries], k) / 32**0.5
    ages = visible[:, None] - np.arange(700)
    weights = np.where((ages > 0) & (ages <= (window or 700)), np.exp(scores), 0)
    expected = np.einsum("hrs,shd->rhd", weights / weights.sum(-1, keepdims=True), v).reshape(6, -1)
    assert max(map(relative_error, bench["out"], expected)) < 2e-3


@pytest.mark.parametrize(("int8", "window", "cap"), [(True, None, None), (False, 25, 2.0)])
def test_attention_sums_and_the_int8_cache(bench, random, int8, window, cap):
    """Rows of very different sizes, since each has a scale of its own. Then a copy, which must change nothing."""
    heads, rows, pages = op.Heads(4, 2, 48, 48, "int8" if int8 else "float16"), 40, np.int32([2, 0, 1, 1])
    qkv, positions = normal(random, rows, heads.qkv_width), np.arange(rows, dtype=np.int32)
    qkv[:, 192:] *= random.uniform(0.05, 2, (rows, 1))
    slots, attend = pages[positions // PAGE] * PAGE + positions % PAGE, op.Attend(heads, 0.15, window, cap, True)
    bench.put(qkv=qkv, slots=slots, tables=pages, table_starts=0 * positions, visible=positions + 1)
    bench.put(cache=np.zeros(3 * heads.page_size, np.uint16), copy=np.zeros(3 * heads.page_size, np.uint16))
    bench.put(out=blank(rows, heads.out_width), normalizers=blank(rows, 4), sums=blank(3, PAGE), loaded=0 * qkv)
    bench.put(entries=np.int32([[page, number * PAGE, 5, 35] for number, page in enumerate(pages[:3])]))
    bench.add(op.StoreKV(heads, rotary=False), qkv="qkv", slots="slots", cache="cache")
    bench.add(attend, normalizers="normalizers", **ATTENDED)
    bench.add_for(
        3, op.AttentionScores(attend), **ATTENDED | {"out": "sums"}, entries="entries", normalizers="normalizers"
    )
    bench.add(op.LoadKV(heads), cache="cache", sources="slots", qkv="loaded")
    bench.add(op.StoreKV(heads, rotary=False), qkv="loaded", slots="slots", cache="copy")
    bench.run(rows)

    exact, loaded = (array.astype(np.float64).reshape(rows, 8, 48) for array in (qkv, bench["loaded"]))
    step = np.abs(exact).max(2, keepdims=True) / (127 if int8 else 1024)
    assert (np.abs(loaded - exact) <= 0.501 * step)[:, 4:].all()
    np.testing.assert_array_equal(bench["copy"], bench["cache"])
    k, v = np.split(loaded[:, 4:].repeat(2, 1), 2, 1)
    scores, ages = np.einsum("rhd,shd->hrs", exact[:, :4], k) * 0.15, positions[:, None] - positions
    weights = np.where(
        (ages >= 0) & (ages < (window or rows)), np.exp(cap * np.tanh(scores / cap) if cap else scores), 0
    )
    weights /= weights.sum(-1, keepdims=True)
    expected = np.einsum("hrs,shd->rhd", weights, v).reshape(rows, -1)
    assert relative_error(bench["out"], expected) < 1e-3
    sums = np.pad(weights[:, 5:].sum((0, 1)), (0, 8))
    np.testing.assert_allclose(bench["sums"].ravel() - UNTOUCHED, sums, rtol=2e-3, atol=1e-4)
    whole = bench["normalizers"]
    bench.run(9)  # which the GPU has other kernels for
    assert relative_error(bench["out"][:9], expected[:9]) < 1e-3
    np.testing.assert_allclose(bench["normalizers"][:9], whole[:9], atol=1e-3)


@pytest.mark.parametrize(("target", "older"), [("arm-dotprod", "arm-portable"), ("arm-i8mm", "arm-dotprod")])
def test_arm_kernels_really_use_their_instructions(tmp_path, random, target, older):
    form, matrix, _ = random_matrix(random, 32, 32, 4)
    bench = Bench(target, tmp_path, arm_processor=PROCESSORS[older], emulate=True)
    bench.put(matrix=matrix, operand=room(2, 32), out=blank(2, 32))
    bench.add(op.Linear(form), x="operand", matrix="matrix", out="out")
    with pytest.raises(subprocess.CalledProcessError, match="SIGILL"):
        bench.run(2)
