"""The small operations around a layer's products, on every target that can run here, against numpy in float64."""

import numpy as np

from nano.kernels import operations as op
from nano.weights.layout import MatrixFormat, pack_dense
from tests.kernels.test_operations import UNTOUCHED, blank, normal, room, rotate, tolerance
from tests.support.oracle import relative_error

ROWS, WIDTH = 11, 96


def test_operations_on_columns(bench, random):
    x, before = normal(random, 3 * ROWS, WIDTH), normal(random, ROWS + 1, WIDTH)
    selected, bounds = random.integers(0, 3 * ROWS, ROWS, np.int32), np.sort(normal(random, 2, WIDTH), axis=0)
    bounds[:, 0] = -np.inf, np.inf
    gates = 3 * normal(random, ROWS, WIDTH)
    gates[0, :2] = -200, 200
    bench.put(x=x, sums=before, factor=np.float32([0.3]), selected=selected, bounds=bounds, gates=gates)
    bench.put(part=np.int32([2]), operand=room(ROWS, WIDTH), identity=pack_dense(np.eye(WIDTH)))
    bench.put(**{name: blank(ROWS + 1, WIDTH) for name in ("gathered", "clamped", "pooled", "sigmoid", "relu")})
    bench.add(op.Add(WIDTH), x="x", out="sums")
    bench.add(op.Scale(WIDTH), factor="factor", out="sums")
    bench.add(op.Gather(WIDTH), x="x", selected="selected", out="gathered")
    bench.add(op.Clamp(WIDTH), x="x", bounds="bounds", out="clamped")
    bench.put(wide=blank(ROWS, 2 * WIDTH))
    bench.add(op.Clamp(WIDTH, 2 * WIDTH, 64), x="x", bounds="bounds", out="wide")
    bench.add(op.Pool(WIDTH, 3), x="x", out="pooled")
    bench.add(op.Gate(WIDTH, "sigmoid", None), x="x", gate="gates", out="sigmoid")
    bench.add(op.Gate(WIDTH, "relu", 16, parts=3), x="x", gate="gates", part="part", out="operand")
    bench.add(op.Linear(MatrixFormat(WIDTH, WIDTH, 16)), x="operand", matrix="identity", out="relu")
    bench.run(ROWS)

    x, gates = x.astype(np.float64), gates.astype(np.float64)
    expected = {
        "gathered": (x[selected], 0),
        "clamped": (x[:ROWS].clip(*bounds), 0),
        "pooled": (x.reshape(ROWS, 3, WIDTH).mean(1), 1e-6),
        "sigmoid": (x[:ROWS] / (1 + np.exp(-gates)), 1e-5),
        "relu": (x[2::3] * np.maximum(gates, 0), tolerance(bench, 1e-6)),
    }
    for name, (values, error) in expected.items():
        assert relative_error(bench[name][:ROWS], values) <= error, name
        assert (bench[name][ROWS] == UNTOUCHED).all(), name
    in_place = np.pad(bench["clamped"][:ROWS], [(0, 0), (64, WIDTH - 64)], constant_values=UNTOUCHED)
    np.testing.assert_array_equal(bench["wide"], in_place)
    assert relative_error(bench["sums"], np.vstack([(before[:ROWS] + x[:ROWS]) * 0.3, before[ROWS]])) < 1e-6


def unit_rms(heads):
    heads = heads.astype(np.float64)
    return heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6)


def test_norms_and_rotations_in_place(bench, random):
    """Heads with no keys have neither a second weight nor a cache, so no such buffer is given."""
    full, queries = op.Heads(2, 2, 512, 512), op.Heads(42, 0, 256, 256, "int8")
    qkv, weights = normal(random, 3, 6, 512), normal(random, 2, 512)
    only_queries, query_weight, angles = normal(random, 3, 42, 256), normal(random, 256), normal(random, 3, 128)
    x, (weight, bias) = normal(random, 3, 1056) + 1, normal(random, 2, 1056)
    bench.put(qkv=qkv, weights=weights, queries=only_queries, query_weight=query_weight, x=x, weight=weight, bias=bias)
    bench.put(angles=np.hstack([np.cos(angles), np.sin(angles)]))
    bench.add(op.NormalizeHeads(full, 1e-6, values=True), qkv="qkv", weight="weights")
    bench.add(op.NormalizeHeads(queries, 1e-6), qkv="queries", weight="query_weight")
    bench.add(op.StoreKV(queries, rotary=True), qkv="queries", angles="angles")
    bench.add(op.StoreKV(queries, rotary=False), qkv="queries")
    bench.add(op.Normalize("layer", 1056, 1e-6, None), x="x", weight="weight", bias="bias", out="x")
    bench.run(3)

    assert relative_error(bench["qkv"], unit_rms(qkv) * np.vstack([weights, np.ones(512)]).repeat(2, 0)) < 1e-6
    assert relative_error(bench["queries"], rotate(unit_rms(only_queries) * query_weight, angles)) < 1e-6
    assert relative_error(bench["x"], unit_rms(x - x.mean(1, keepdims=True)) * weight + bias) < 1e-6
