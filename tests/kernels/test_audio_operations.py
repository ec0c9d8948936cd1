"""The operations and products that an audio encoder adds, against numpy in float64."""

import numpy as np
import pytest

from nano.device.cpu import runnable_targets
from nano.kernels import operations as op
from nano.kernels.cpu.bounded import with_bounded_weights
from nano.kernels.cpu.isa import ISAS
from nano.weights.bounded import is_bounded, round_bounded
from nano.weights.layout import MatrixFormat, pack, pack_dense
from nano.weights.program import PAGE
from nano.weights.quantize import Quantized, round_8bit
from tests.kernels.test_operations import ATTENDED, TARGETS, UNTOUCHED, blank, normal, room
from tests.support.kernels import Bench
from tests.support.oracle import relative_error


@pytest.fixture(params=TARGETS)
def bench(request, tmp_path):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    bench = Bench(request.param, tmp_path)
    yield bench
    bench.close()


@pytest.mark.parametrize("bench", [runnable_targets()[0], TARGETS[-1]], indirect=True)
def test_unfolding_makes_a_matrix_product_a_convolution(bench):
    random = np.random.default_rng(0)
    x, weights = normal(random, 24, 32), normal(random, 32, 3, 32).astype(np.float16)
    bench.put(x=x, matrix=pack_dense(weights.reshape(32, -1)), operand=room(11, 96))
    for stride in (1, 2):
        bench.put(**{f"out{stride}": blank(11, 32)})
        bench.add(op.Unfold(32, 3, stride, 16), x="x", out="operand")
        bench.add(op.Linear(MatrixFormat(32, 96, 16)), x="operand", matrix="matrix", out=f"out{stride}")
    bench.run(11)
    for stride in (1, 2):
        signal = x[: 11 * stride].astype(np.float64)  # The rows after these must count as zeros.
        expected = [sum(np.correlate(signal[:, c], taps[:, c], "same") for c in range(32)) for taps in weights]
        assert relative_error(bench[f"out{stride}"], np.transpose(expected)[::stride]) < 1e-3


def test_rounded_attention(bench):
    """Flat, peaked and zero queries, values of one sign that provoke any overflow, and lengths around a block's."""
    random = np.random.default_rng(0)
    heads, most = op.Heads(2, 1, 32, 32, rounded=True), 139
    qkv = normal(random, most, heads.qkv_width)
    qkv[::3, :64] *= 0.01
    qkv[1::3, :64] *= 2
    qkv[0, :64] = 0
    qkv[:, -2:] = [1, -1]
    slots = np.arange(most, dtype=np.int32)
    bench.put(qkv=qkv, slots=slots, tables=slots[:12], table_starts=0 * slots, out=blank(most, 64))
    bench.put(cache=np.full(192 // PAGE * heads.page_size, 1000, np.float16), visible=slots)
    bench.add(op.StoreKV(heads, rotary=False), qkv="qkv", slots="slots", cache="cache")
    bench.add(op.Attend(heads, 0.2), **ATTENDED)
    for rows in (most, 64, 1):
        bench.put(visible=np.full(most, rows, np.int32))
        bench.run(rows)
        queries, keys, values = np.split(qkv[:rows].astype(np.float64), [64, 96], 1)
        weights = np.exp(queries.reshape(rows, 2, 32) @ keys.T * 0.2)
        expected = (weights / weights.sum(-1, keepdims=True) @ values).reshape(rows, -1)
        assert max(map(relative_error, bench["out"], expected)) < 0.04
        assert relative_error(bench["out"][:rows], expected) < 0.02
        assert (bench["out"][rows:] == UNTOUCHED).all()


def awkward_rows(random, count):
    """Rows of equal magnitudes, of one sign, of mostly zeros and of tiny values, which rounding pushes to a bound."""
    rows = random.uniform(0.98, 1, (count, 32)) * random.choice([-1, 1], (count, 32))
    rows[1::4] = np.abs(rows[1::4])
    rows[2::4] *= random.random((count // 4, 32)) < 0.2
    rows[3::4] *= 10.0 ** random.uniform(-7, 0, (count // 4, 1))
    rows[0] = 0
    return rows.astype(np.float32)


def test_bounded_weights_are_told_from_others_and_are_nearly_as_exact():
    random = np.random.default_rng(0)

    def passes(matrix):
        return is_bounded(np.frombuffer(pack(matrix, 8), np.uint8), MatrixFormat(*matrix.levels.shape, 8))

    weights = normal(random, 320, 64)
    assert passes(round_bounded(weights))
    assert passes(round_bounded(awkward_rows(random, 640)))
    assert relative_error(round_bounded(weights).values(), weights) < 1.5 * relative_error(
        round_8bit(weights).values(), weights
    )
    for last_row in ([65, 64, *[0] * 30], [46, -46, 0, 0] * 8):  # Each breaks one of the two bounds.
        levels = np.zeros((320, 32), np.int8)
        levels[-1] = last_row
        assert not passes(Quantized(levels, np.ones((320, 1), np.float16)))


@pytest.mark.parametrize("target", {"x86-avx2"} & set(runnable_targets()))
def test_the_bounded_product_is_exact_for_the_rounded_activations_in_any_batch(target, tmp_path, monkeypatch):
    monkeypatch.setitem(ISAS, target, with_bounded_weights(ISAS[target]))
    x = awkward_rows(np.random.default_rng(0), 224)
    weights = round_bounded(np.vstack([x, -x])).levels  # A sum is largest where weights are parallel to activations.
    levels = np.vstack([np.eye(32, dtype=np.int8), weights])  # so the first outputs are the rounded activations
    bench = Bench(target, tmp_path)
    bench.put(x=x, matrix=pack(Quantized(levels, np.ones((480, 1), np.float16)), 8))
    bench.put(operand=room(224, 32), out=blank(224, 480))
    bench.add(op.Prepare(32, 8), x="x", out="operand")
    bench.add(op.Linear(MatrixFormat(480, 32, 8)), x="operand", matrix="matrix", out="out")

    bench.run(224)
    whole = bench["out"]
    rounded, products = np.split(whole.astype(np.float64), [32], axis=1)
    assert (np.abs(rounded - x) <= np.abs(x).max(1, keepdims=True) * 0.5 * 4 / 178).all()  # 16 equal values have norm 4
    np.testing.assert_allclose(products, rounded @ weights.T, atol=1e-3)
    bench.run(2)
    np.testing.assert_array_equal(bench["out"][:2], whole[:2])
    bench.close()
