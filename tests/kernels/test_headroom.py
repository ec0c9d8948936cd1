"""AVX2's quicker 8-bit product never overflows, whatever the activations."""

import numpy as np
import pytest

from nano.device.cpu import runnable_targets
from nano.kernels import operations as op
from nano.kernels.cpu.headroom import with_headroom
from nano.kernels.cpu.isa import ISAS
from nano.weights.layout import MatrixFormat, pack
from nano.weights.quantize import Quantized
from tests.support.kernels import Bench

TARGET = "x86-avx2"
ROWS = 400


def awkward_activations(random):
    """Rows of one sign, of mixed signs and of mostly zeros, in which rounding pushes sums to their limit."""
    x = random.uniform(0.9, 1, (ROWS, 32))
    x[1::4] *= -1
    x[2::4] *= random.choice([-1, 1], (ROWS // 4, 32))
    x[3::4] *= random.choice([-1, 0, 0, 0, 0, 0, 1], (ROWS // 4, 32))
    x[0] = 0
    return x.astype(np.float32)


@pytest.mark.parametrize("target", {TARGET} & set(runnable_targets()))
def test_products_are_exact_for_the_rounded_activations_in_any_batch(target, tmp_path, monkeypatch):
    monkeypatch.setitem(ISAS, target, with_headroom(ISAS[target]))
    random = np.random.default_rng(0)
    x = awkward_activations(random)
    weights = random.integers(-128, 128, (32, 32), np.int8)
    weights[:2] = [[127], [-128]]
    levels = np.vstack([np.eye(32, dtype=np.int8), weights])  # so the first outputs are the rounded activations
    bench = Bench(target, tmp_path)
    bench.put(x=x, matrix=pack(Quantized(levels, np.ones((64, 1), np.float16)), 8))
    bench.put(operand=np.zeros(op.operand_bytes(ROWS, 32), np.uint8), out=np.zeros((ROWS, 64), np.float32))
    bench.add(op.Prepare(32, 8), x="x", out="operand")
    bench.add(op.Linear(MatrixFormat(64, 32, 8)), x="operand", matrix="matrix", out="out")

    bench.run(ROWS)
    whole = bench["out"]
    rounded, products = np.split(whole.astype(np.float64), 2, axis=1)
    assert np.abs(rounded - x).max() <= 0.5 * 4 / 126.9  # half a level, where four activations add up to 4
    np.testing.assert_allclose(products, rounded @ weights.T, atol=1e-3)
    bench.run(2)
    np.testing.assert_array_equal(bench["out"][:2], whole[:2])
    bench.close()
