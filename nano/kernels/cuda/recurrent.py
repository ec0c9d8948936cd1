"""The operations that keep a state for each sequence.

A thread takes its share of the state through all the step's rows in order, and keeps it in registers meanwhile. So no
two threads touch the same state, and a row's arithmetic does not depend on where a step starts or a state is saved.
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from tvm import tirx

from nano.arrays import ceil_div
from nano.kernels.cuda.threads import WARP, CudaKernel, parts, real, vector
from nano.kernels.emit import ALL_ROWS, Expr, Pointer, Register, divide, index, lanes_of, splat
from nano.kernels.operations import Convolve, DeltaRule
from nano.weights.program import ZERO_STATE

_THREADS = 128
_TEAM = 8
"""The number of neighbouring lanes that share four columns of the delta rule's S."""


@contextmanager
def _each_thread(k: CudaKernel, count: int) -> Iterator[Expr]:
    """Sizes the grid for `count` threads, whatever the number of rows, and yields this thread's number."""
    k.rows_per_block = ALL_ROWS
    k.tasks_per_block = ceil_div(count, k.threads)
    number = k.let(k.task * k.threads + k.thread)
    with k.when(number < count):
        yield number


@contextmanager
def _each_row(k: CudaKernel, held: Sequence[Register], mine: Pointer, stride: int, state_size: int) -> Iterator[Expr]:
    """Emits a loop over the step's rows, which loads and saves the registers in `held` as `state_slots` directs.

    In slot 0, the first of them lies at `mine`, and the others follow at intervals of `stride`.
    """
    lanes = lanes_of(held[0].get())
    with k.loop(k.rows) as row:
        source, destination = (k.pointer("state_slots", "int32").load(2 * row + side) for side in range(2))
        with k.when(tirx.EQ(source, ZERO_STATE)):
            for register in held:
                register.set(splat(0.0, lanes))
        with k.when(source >= 0):
            for number, register in enumerate(held):
                register.set(mine.load(index(source) * state_size + number * stride, lanes))
        yield row
        with k.when(destination >= 0):
            for number, register in enumerate(held):
                mine.store(index(destination) * state_size + number * stride, register.get())


def convolve(operation: Convolve) -> Iterator[CudaKernel]:
    """Yields the convolution. A thread takes one channel."""
    k = CudaKernel(_THREADS)
    channels = operation.channels
    with _each_thread(k, channels) as channel:
        weights = [k.pointer("weight", "float32").load(tap * channels + channel) for tap in range(operation.taps)]
        bias = k.pointer("bias", "float32").load(channel) if operation.bias else real(0)
        history = [k.register(real(0)) for _ in weights[1:]]
        with _each_row(k, history, k.pointer("state", "float32") + channel, channels, operation.state_size) as row:
            x = k.pointer("x", "float32") + (row * channels * (3 if operation.gated else 1) + channel)
            newest = k.let(x.load() * x.load(2 * channels)) if operation.gated else x.load()
            inputs = [*(register.get() for register in history), newest]
            for register, value in zip(history, inputs[1:], strict=True):
                register.set(value)
            total = sum(map(operator.mul, weights, inputs), bias)
            if operation.silu:
                total = k.activate(total, "silu")
            if operation.gated:
                total = total * x.load(channels)
            k.pointer("out", "float32").store(row * channels + channel, total)
    yield k


def _team_sum(k: CudaKernel, terms: Iterator[Expr]) -> Expr:
    """Adds up the terms of all the lanes of a team."""
    return k.warp_reduce(reduce(operator.add, terms), operator.add, _TEAM)


def _inverse_norm(k: CudaKernel, head: list[Expr]) -> Expr:
    return k.call("float32", "rsqrtf", _team_sum(k, (value * value for value in head)) + 1e-6)


def _times_state(k: CudaKernel, head: list[Expr], lines: list[Register]) -> Expr:
    """Returns the team's four columns of head @ S."""
    total = splat(0.0, 4)
    for value, line in zip(head, lines, strict=True):
        total = k.let(total + splat(value, 4) * line.get())
    return k.let(vector([k.warp_reduce(column, operator.add, _TEAM) for column in parts(total)]))


def delta_rule(operation: DeltaRule) -> Iterator[CudaKernel]:
    """Yields the gated delta rule. A team of lanes takes four columns of S, and each lane an eighth of their lines.

    A state lies as [warp, line, lane, 4], so that a warp loads 512 bytes at once. Queries and keys are used as they
    come, and their norms scale the sums.
    """
    k = CudaKernel(_THREADS)
    size = operation.key_size
    if size <= 128:
        k.resident_blocks = 4
    with _each_thread(k, operation.out_width // 4 * _TEAM) as number:
        team, member = map(k.let, divide(number, _TEAM))
        head = k.let(divide(team, operation.value_size // 4)[0])
        key_head = k.let(divide(head, operation.value_heads // operation.key_heads)[0])
        rate = k.call("float32", "expf", k.pointer("decay", "float32").load(head))
        time_bias = k.pointer("decay", "float32").load(operation.value_heads + head)
        lines = [k.register(splat(0.0, 4)) for _ in range(size // _TEAM)]
        mine = k.pointer("state", "float32") + 4 * (divide(number, WARP)[0] * len(lines) * WARP + k.lane)

        with _each_row(k, lines, mine, 4 * WARP, operation.state_size) as row:
            x = k.pointer("x", "float32") + row * operation.x_width
            starts = (x + ((first + key_head) * size + 4 * member) for first in (0, operation.key_heads))
            query, key = ([v for at in range(0, size, 4 * _TEAM) for v in parts(start.load(at, 4))] for start in starts)
            values = x.load(2 * operation.key_heads * size + 4 * team, 4)

            gates = k.pointer("gates", "float32") + (row * operation.gates_width + head)
            a = k.let(gates.load() + time_bias)
            softplus = tirx.max(a, real(0)) + k.call("float32", "log1pf", k.call("float32", "expf", tirx.min(a, -a)))
            decay = k.call("float32", "expf", -rate * softplus)
            strength = k.sigmoid(gates.load(operation.value_heads))

            key_scale = _inverse_norm(k, key)
            error = k.let(values - _times_state(k, key, lines) * splat(k.let(decay * key_scale), 4))
            change = k.let(error * splat(k.let(strength * key_scale), 4))
            for value, line in zip(key, lines, strict=True):
                line.set(line.get() * splat(decay, 4) + splat(value, 4) * change)
            query_scale = k.let(_inverse_norm(k, query) * size**-0.5)
            result = k.let(_times_state(k, query, lines) * splat(query_scale, 4))
            with k.when(tirx.EQ(member, index(0))):
                k.pointer("out", "float32").store(row * operation.out_width + 4 * team, result)
    yield k
