"""The operations that keep a state, on every target that can run here, against numpy in float64."""

from itertools import pairwise

import numpy as np

from nano.kernels import operations as op
from nano.weights.program import NO_STATE, ZERO_STATE
from tests.kernels.test_operations import UNTOUCHED, blank, normal
from tests.support.oracle import relative_error

LENGTH, SLOTS = 12, 4


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def convolution(operation, x, weight, bias):
    x = x.astype(np.float64)
    if operation.gated:
        in_gates, out_gates, x = np.split(x, 3, axis=1)
        x = x * in_gates
    columns = [np.convolve(x[:, channel], weight[::-1, channel])[: len(x)] for channel in range(operation.channels)]
    y = np.transpose(columns) + bias * operation.bias
    y = y * sigmoid(y) if operation.silu else y
    return y * out_gates if operation.gated else y


def delta_rule(operation, x, gates, decay):
    """The recurrence as the paper on Gated DeltaNet writes it: S = S * alpha * (I - beta k k') + beta v k'."""
    heads, size = operation.value_heads, operation.key_size
    q, k, v = np.split(x.astype(np.float64), [operation.key_heads * size, 2 * operation.key_heads * size], axis=1)
    q, k = (part.reshape(len(x), -1, size).repeat(heads // operation.key_heads, 1) for part in (q, k))
    q, k = (part / np.sqrt((part**2).sum(-1, keepdims=True) + 1e-6) for part in (q, k))
    v, gates = v.reshape(len(x), heads, -1), gates.astype(np.float64)
    alphas = (1 + np.exp(gates[:, :heads] + decay[1])) ** -np.exp(decay[0].astype(np.float64))
    betas = sigmoid(gates[:, heads : 2 * heads])
    out = np.zeros_like(v)
    for head in range(heads):
        state = np.zeros((operation.value_size, size))
        for row, (alpha, beta, key) in enumerate(zip(alphas[:, head], betas[:, head], k[:, head], strict=True)):
            state = alpha * state @ (np.eye(size) - beta * np.outer(key, key)) + beta * np.outer(v[row, head], key)
            out[row, head] = state @ q[row, head] / size**0.5
    return out.reshape(len(x), -1)


class Steps:
    """Runs steps over parts of two sequences, and carries the states from each step to the next."""

    def __init__(self, bench, inputs, outputs, states):
        """`inputs` and `outputs` hold both sequences' rows, one sequence after the other."""
        self._bench, self._inputs, self._outputs, self._states = bench, inputs, outputs, states

    def run(self, *chunks):
        """A chunk is its rows, the slot that it starts from, and the slot to save to after any of its rows."""
        rows = [row for chunk, _, _ in chunks for row in chunk]
        slots = [
            (source if row == chunk[0] else NO_STATE, saves.get(row, NO_STATE))
            for chunk, source, saves in chunks
            for row in chunk
        ]
        self._bench.put(state_slots=np.resize(np.int32(slots), (2 * LENGTH, 2)), **self._states)
        self._bench.put(**{name: np.resize(x[rows], x.shape) for name, x in self._inputs.items()})
        self._bench.put(**{name: blank(*expected.shape) for name, expected in self._outputs.items()})
        self._bench.run(len(rows))
        self._states = {name: self._bench[name] for name in self._states}
        assert all((self._bench[name][len(rows) :] == UNTOUCHED).all() for name in self._outputs)
        return rows, {name: self._bench[name][: len(rows)] for name in self._outputs}


def test_states_carry_sequences_across_steps(bench, random):
    """However the rows are batched, cut into steps or resumed from a checkpoint, they get exactly the same results."""
    inputs, expected, states = {}, {}, {}

    def add(name, operation, reference, per_row, weights):
        arrays = per_row | weights
        buffers = {key: f"{name}.{key}" for key in (*arrays, "state")}
        inputs.update({buffers[key]: rows for key, rows in per_row.items()})
        sequences = zip(*(np.split(rows, 2) for rows in per_row.values()), strict=True)
        expected[name] = np.vstack([reference(operation, *rows, **weights) for rows in sequences])
        states[buffers["state"]] = np.full((SLOTS, operation.state_size), np.nan, np.float32)
        bench.put(**{buffers[key]: weight for key, weight in weights.items()})
        bench.add(operation, state_slots="state_slots", out=name, **buffers)

    for name, operation in {
        "silu": op.Convolve(1152, 4, silu=True),
        "gated": op.Convolve(96, 3, bias=True, gated=True),
    }.items():
        x = normal(random, 2 * LENGTH, operation.channels * (3 if operation.gated else 1))
        weights = {"weight": normal(random, operation.taps, operation.channels)}
        weights["bias"] = normal(random, operation.channels)
        add(name, operation, convolution, {"x": x}, weights)
    rule = op.DeltaRule(key_heads=2, value_heads=4, key_size=96, value_size=64)
    x, gates = normal(random, 2 * LENGTH, rule.x_width), normal(random, 2 * LENGTH, rule.gates_width)
    x[3] = 0
    gates[5, :8] = [100, -100] * 4
    add("delta", rule, delta_rule, {"x": x, "gates": gates}, {"decay": normal(random, 2, 4) - 1})

    steps = Steps(bench, inputs, expected, states)
    first, second = range(LENGTH), range(LENGTH, 2 * LENGTH)
    _, whole = steps.run((first, ZERO_STATE, {1: 0, 6: 1}), (second, ZERO_STATE, {}))
    for name, values in expected.items():
        assert relative_error(whole[name], values) < 1e-5, name

    def check(*chunks):
        rows, found = steps.run(*chunks)
        for name, values in whole.items():
            np.testing.assert_array_equal(found[name], values[rows], name)

    check((second[:1], ZERO_STATE, {second[0]: 3}), (first[7:], 1, {}), (first[2:4], 0, {3: 2}))
    check((first[4:5], 2, {4: 2}))
    for start, stop in pairwise((1, 2, 7)):
        check((second[start:stop], 3, {second[stop - 1]: 3}), (first[5:8], 2, {}))
