"""Routing and the experts' MLP, on every target that can run here, against numpy in float64."""

from dataclasses import replace

import numpy as np
import pytest

from nano.kernels import operations as op
from nano.weights.layout import MatrixFormat, pack, pack_dense
from nano.weights.quantize import Quantized
from tests.kernels.test_operations import (
    UNTOUCHED,
    assert_independent_of_batch,
    blank,
    exact_in_int8,
    normal,
    room,
    tolerance,
)
from tests.support.kernels import TARGETS
from tests.support.oracle import relative_error

ROWS, WIDTH, HIDDEN, EXPERTS, ACTIVE = 67, 96, 64, 6, 3


def test_route(bench, random):
    """The logits have ties, and padding that would win. A row of NaN must still choose experts that exist."""
    routes = {"shared": op.Route(256, 8, renormalize=True, shared=True), "plain": op.Route(5, 2, renormalize=False)}
    logits = {}
    for name, route in routes.items():
        logits[name] = values = (3 * normal(random, 10, route.logits_width)).round()
        values[0], values[1], values[2, 1:], values[9] = -0.0, values[1] - 200, -np.inf, np.nan
        values[0, 3], values[:, route.experts + route.shared :] = 0.0, 300
        buffers = {key: f"{name}.{key}" for key in ("logits", "choices", "weights")}
        arrays = (values, np.full((10, route.active), -1, np.int32), blank(10, route.active))
        bench.put(**dict(zip(buffers.values(), arrays, strict=True)))
        bench.add(route, **buffers)
    bench.run(10)

    for name, route in routes.items():
        choices, weights = bench[f"{name}.choices"], bench[f"{name}.weights"]
        for row, values in enumerate(logits[name][:9].astype(np.float64)):
            best = sorted(range(route.experts), key=(-values).__getitem__)[: route.chosen]
            powers = np.exp(values[: route.experts])
            shares = list(powers[best] / (powers[best] if route.renormalize else powers).sum())
            assert list(choices[row]) == best + [route.experts] * route.shared
            expected = [*shares, 1 / (1 + np.exp(-values[route.experts]))][: route.active]
            np.testing.assert_allclose(weights[row], expected, atol=1e-5)
        assert len(set(choices[9, : route.chosen]) & set(range(route.experts))) == route.chosen


def expert_matrices(random, form):
    """Returns the bytes of all the experts, and their values. The second expert is NaN, since no row chooses it."""
    shape = (EXPERTS * form.rows, form.columns)
    if form.dense:
        values = (normal(random, *shape) / 8).astype(np.float16)
        values[form.rows : 2 * form.rows] = np.nan
        return pack_dense(values), values.astype(np.float64).reshape(EXPERTS, form.rows, -1)
    high = 2 ** (form.bits - 1) - 1
    levels = random.integers(-high, high + 1, shape, np.int8)
    scales = (normal(random, shape[0], form.groups) / 8 / high).astype(np.float16)
    scales[form.rows : 2 * form.rows] = np.nan
    zeros = random.integers(-3, 4, scales.shape, np.int8) * np.int8(form.zero_points)
    values = (levels.astype(np.float64) - zeros.repeat(32, 1)) * scales.repeat(32, 1)
    data = pack(Quantized(levels, scales, zeros if form.zero_points else None), form.bits)
    return data, values.reshape(EXPERTS, form.rows, -1)


def rounded_to_int8(values):
    groups = values.reshape(*values.shape[:-1], -1, 32)
    steps = np.abs(groups).max(-1, keepdims=True) / 127
    return (np.rint(groups / steps) * steps).reshape(values.shape)


@pytest.mark.parametrize("bench", TARGETS, indirect=True)
@pytest.mark.parametrize(("up_bits", "down_bits", "zero_points"), [(4, 8, False), (16, 4, True)])
def test_expert_mlp(bench, random, up_bits, down_bits, zero_points):
    """Every row chooses the last expert, which so has more rows than a block. One expert has a single row."""
    up = MatrixFormat(2 * HIDDEN, WIDTH, up_bits)
    down = replace(MatrixFormat(WIDTH, HIDDEN, down_bits), zero_points=zero_points)
    (up_data, up_values), (down_data, down_values) = (expert_matrices(random, form) for form in (up, down))
    choices = np.int32([[*random.permutation([0, 2, 3])[:2], 5] for _ in range(ROWS)])
    choices[2, 0] = 4
    x, weights = exact_in_int8(random, ROWS, WIDTH), random.random((ROWS, ACTIVE), np.float32)
    bench.put(rows_in=x, x=room(ROWS, WIDTH), up=up_data, down=down_data, choices=choices, weights=weights)
    bench.put(expanded=room(ROWS * ACTIVE, HIDDEN), results=blank(ROWS * ACTIVE, WIDTH), out=blank(ROWS, WIDTH))
    bench.put(groups=np.full(4 * (ROWS * ACTIVE + EXPERTS), 1 << 30, np.int32))
    bench.add(op.Prepare(WIDTH, up_bits), x="rows_in", out="x")
    names = ("x", "up", "down", "choices", "weights", "expanded", "results", "groups", "out")
    bench.add(op.ExpertMlp(up, down, EXPERTS, ACTIVE, "silu"), **{name: name for name in names})
    bench.run(ROWS)

    products = np.einsum("rc,rnoc->rno", x, up_values[choices]).reshape(ROWS, ACTIVE, -1, 2, 32)
    gates, values = products[..., 0, :], products[..., 1, :]
    expanded = (gates / (1 + np.exp(-gates)) * values).reshape(ROWS, ACTIVE, HIDDEN)
    expanded = expanded if bench.on_gpu else rounded_to_int8(expanded)
    expected = np.einsum("rn,rnh,rnoh->ro", weights, expanded, down_values[choices])
    whole = bench["out"] - UNTOUCHED
    errors = list(map(relative_error, whole, expected))
    assert np.median(errors) < tolerance(bench, 1e-5)
    assert max(errors) < 5e-3  # A value half way between two levels may round either way.
    for rows in (1, 3, 11):
        bench.run(rows)
        assert_independent_of_batch(bench, bench["out"][:rows] - UNTOUCHED, whole[:rows])
        assert (bench["out"][rows:] == UNTOUCHED).all()
