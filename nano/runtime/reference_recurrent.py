"""The operations that keep a state for each sequence, in numpy."""

import numpy as np

from nano.arrays import Array
from nano.kernels import operations as op
from nano.runtime.reference_call import Call, activate
from nano.weights.program import NO_STATE, ZERO_STATE


class _States:
    """Follows one operation's state from row to row, as `state_slots` directs."""

    def __init__(self, call: Call, shape: tuple[int, ...]) -> None:
        self._slots = call.whole("state_slots", "int32")[: 2 * call.count].reshape(-1, 2)
        self._stored = call.whole("state").reshape(-1, *shape)
        self._state = np.zeros(shape, np.float32)

    def before(self, row: int) -> Array:
        """Returns the state before the row, for the caller to change in place."""
        slot = self._slots[row, 0]
        if slot != NO_STATE:
            self._state[:] = 0 if slot == ZERO_STATE else self._stored[slot]
        return self._state

    def after(self, row: int) -> None:
        slot = self._slots[row, 1]
        if slot != NO_STATE:
            self._stored[slot] = self._state


def convolve(operation: op.Convolve, call: Call) -> None:
    channels = operation.channels
    if operation.gated:
        in_gates, out_gates, x = np.split(call.rows("x", 3 * channels), 3, axis=1)
        x = in_gates * x
    else:
        x = call.rows("x", channels)
    weights = call.whole("weight").reshape(operation.taps, channels)
    out = call.rows("out", channels)
    states = _States(call, (operation.taps - 1, channels))
    for row in range(call.count):
        earlier = states.before(row)
        inputs = np.vstack([earlier, x[row]])
        out[row] = (inputs * weights).sum(0)
        earlier[:] = inputs[1:]
        states.after(row)
    if operation.bias:
        out += call.whole("bias")
    if operation.silu:
        out[:] = activate(out, "silu")
    if operation.gated:
        out *= out_gates


def _unit_heads(operation: op.DeltaRule, rows: Array) -> Array:
    """Returns queries or keys of length 1, as [rows, value heads, 1, key size]."""
    heads = rows.reshape(len(rows), operation.key_heads, 1, operation.key_size)
    heads = heads / np.sqrt(np.square(heads).sum(-1, keepdims=True) + 1e-6)
    return np.repeat(heads, operation.value_heads // operation.key_heads, axis=1)


def delta_rule(operation: op.DeltaRule, call: Call) -> None:
    heads = operation.value_heads
    key_width = operation.key_heads * operation.key_size
    queries, keys, values = np.split(call.rows("x", operation.x_width), [key_width, 2 * key_width], axis=1)
    queries = _unit_heads(operation, queries) * operation.key_size**-0.5
    keys = _unit_heads(operation, keys)
    values = values.reshape(call.count, heads, 1, operation.value_size)

    a, b = np.split(call.rows("gates", operation.gates_width)[:, : 2 * heads], 2, axis=1)
    log_rates, time_biases = call.whole("decay").reshape(2, heads)
    decays = np.exp(-np.exp(log_rates) * np.logaddexp(0, a + time_biases))[..., None, None]
    strengths = activate(b, "sigmoid")[..., None, None]

    out = call.rows("out", operation.out_width)
    states = _States(call, (heads, operation.key_size, operation.value_size))
    for row in range(call.count):
        state = states.before(row)
        state *= decays[row]
        state += keys[row].swapaxes(1, 2) * (strengths[row] * (values[row] - keys[row] @ state))
        out[row] = (queries[row] @ state).ravel()
        states.after(row)
