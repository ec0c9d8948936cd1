"""The operations that keep a state for each sequence.

A task takes one slice of the state through all the step's rows in order, and keeps it in the L1 cache meanwhile. So no
two tasks touch the same memory, and a row's arithmetic does not depend on where a step starts or a state is saved.
"""

import operator

from tvm import tirx

from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.vectors import CACHE_LINE, LOG2_E, CpuKernel, intrinsic, multiply_add
from nano.kernels.emit import ALL_ROWS, Expr, Pointer, divide, index, splat
from nano.kernels.operations import Convolve, DeltaRule
from nano.weights.program import NO_STATE, ZERO_STATE

_LANES = 32
_LINE = CACHE_LINE // 4
_MOST_CHANNELS = 512
_PREFETCH_FLOATS = 768


def _state_slots(k: CpuKernel, row: Expr) -> tuple[Expr, Expr]:
    """Returns the slot that has the state before a row, and the slot that gets the state after it."""
    slots = k.pointer("state_slots", "int32") + 2 * row
    return slots.load(0), slots.load(1)


def convolve(k: CpuKernel, isa: Isa, operation: Convolve) -> None:
    """Emits the convolution. A task takes a slice of the channels."""
    channels = operation.channels
    kept = operation.taps - 1
    width = max(count for count in range(_LANES, _MOST_CHANNELS + 1, _LANES) if channels % count == 0)
    k.rows_per_block = ALL_ROWS
    k.tasks_per_block = channels // width
    first = k.let(k.task * width)
    history = k.array("float32", kept * width)
    state = k.pointer("state", "float32") + first

    with k.loop(k.rows) as row:
        source, destination = _state_slots(k, row)
        with k.when(tirx.EQ(source, ZERO_STATE)), k.loop(kept * width // _LANES) as part:
            history.store(part * _LANES, splat(0.0, _LANES))
        with k.when(source >= 0), k.loop(kept) as tap, k.loop(width // _LANES) as part:
            stored = state.load(index(source) * operation.state_size + tap * channels + part * _LANES, _LANES)
            history.store(tap * width + part * _LANES, stored)
        with k.loop(width // _LANES) as part:
            _convolve_row(k, operation, row, k.let(first + part * _LANES), history + part * _LANES, width)
        with k.when(destination >= 0), k.loop(kept) as tap, k.loop(width // _LANES) as part:
            latest = history.load(tap * width + part * _LANES, _LANES)
            state.store(index(destination) * operation.state_size + tap * channels + part * _LANES, latest)


def _convolve_row(k: CpuKernel, operation: Convolve, row: Expr, channel: Expr, history: Pointer, stride: int) -> None:
    """Computes 32 channels of one row, and moves its input into `history`, whose taps are `stride` apart."""
    channels = operation.channels
    row_width = 3 * channels if operation.gated else channels
    x = k.pointer("x", "float32") + (row * row_width + channel)
    newest = x.load(0, _LANES)
    if operation.gated:
        newest = k.let(newest * x.load(2 * channels, _LANES))
    inputs = [*(history.load(tap * stride, _LANES) for tap in range(operation.taps - 1)), newest]
    for tap, values in enumerate(inputs[1:]):
        history.store(tap * stride, values)

    total = k.pointer("bias", "float32").load(channel, _LANES) if operation.bias else splat(0.0, _LANES)
    for tap, values in enumerate(inputs):
        total = multiply_add(k.pointer("weight", "float32").load(tap * channels + channel, _LANES), values, total)
    if operation.silu:
        total = k.activate(total, "silu")
    if operation.gated:
        total = total * x.load(channels, _LANES)
    k.pointer("out", "float32").store(row * channels + channel, total)


class _DeltaSlice:
    """Emits the delta rule for 32 columns of one head's S, which lie together in a state as [key_size, 32].

    A row needs k @ S before it can change S. So the pass that updates S for one row also multiplies it by the next
    row's key, and leaves that in `recalled`. Queries and keys are used as they come, and their norms scale the sums.
    """

    def __init__(self, k: CpuKernel, operation: DeltaRule) -> None:
        self.k = k
        self.operation = operation
        self.head = k.let(divide(k.task, operation.value_size // _LANES)[0])
        self.key_head = k.let(divide(self.head, operation.value_heads // operation.key_heads)[0])
        self.matrix = k.array("float32", operation.key_size * _LANES)
        self.recalled = k.register(splat(0.0, _LANES))
        decay = k.pointer("decay", "float32") + self.head
        self.rate = k.let(intrinsic("float32", "llvm.exp", decay.load()))
        self.time_bias = decay.load(operation.value_heads)

    def _inputs(self, row: Expr) -> tuple[Pointer, Pointer, Pointer]:
        """Returns the query, the key and the values of a row, or of the last row if it is past the end."""
        operation = self.operation
        key_width = operation.key_heads * operation.key_size
        x = self.k.pointer("x", "float32") + self.k.let(tirx.min(row, self.k.rows - 1) * operation.x_width)
        query = x + self.key_head * operation.key_size
        return query, query + key_width, x + (2 * key_width + self.k.task * _LANES)

    def _stored(self, slot: Expr) -> Pointer:
        start = index(slot) * self.operation.state_size + self.k.task * (self.operation.key_size * _LANES)
        stored: Pointer = self.k.pointer("state", "float32") + start
        return stored

    def load(self, row: Expr, slot: Expr) -> None:
        """Starts a sequence from a slot's state. It multiplies by the key in the same order as `update` does."""
        k = self.k
        _, key, _ = self._inputs(row)
        self.recalled.set(splat(0.0, _LANES))
        with k.loop(self.operation.key_size) as line:
            values = k.register(splat(0.0, _LANES))
            with k.when(slot >= 0):
                stored = self._stored(slot) + line * _LANES
                for ahead in range(0, _LANES, _LINE):
                    k.prefetch(stored, _PREFETCH_FLOATS + ahead)
                values.set(stored.load(0, _LANES))
            self.matrix.store(line * _LANES, values.get())
            self.recalled.set(multiply_add(splat(key.load(line), _LANES), values.get(), self.recalled.get()))

    def save(self, slot: Expr) -> None:
        with self.k.loop(self.operation.key_size) as line:
            self._stored(slot).store(line * _LANES, self.matrix.load(line * _LANES, _LANES))

    def _inverse_norm(self, head: Pointer) -> Expr:
        squares = splat(0.0, _LANES)
        for start in range(0, self.operation.key_size, _LANES):
            values = head.load(start, _LANES)
            squares = multiply_add(values, values, squares)
        return self.k.let(1.0 / intrinsic("float32", "llvm.sqrt", self.k.fold(squares, operator.add) + 1e-6))

    def _gates(self, row: Expr) -> tuple[Expr, Expr]:
        """Returns the factor by which S decays in this row, and the strength with which the row writes to it."""
        k = self.k
        gates = k.pointer("gates", "float32") + (row * self.operation.gates_width + self.head)
        a = k.let(gates.load() + self.time_bias)
        small = k.exp2(tirx.min(a, -a) * LOG2_E)
        softplus = tirx.max(a, 0.0) + tirx.call_pure_extern("float32", "log1pf", small)
        return k.exp2(softplus * self.rate * -LOG2_E), k.sigmoid(gates.load(self.operation.value_heads))

    def _prefetch(self, row: Expr) -> None:
        """Prefetches a row's inputs, since rows lie too far apart for the processor to foresee them."""
        size = self.operation.key_size
        for pointer, count in zip(self._inputs(row), (size, size, _LANES), strict=True):
            for start in range(0, count, _LINE):
                self.k.prefetch(pointer, start)

    def update(self, row: Expr) -> None:
        """Applies one row to S, and stores its result."""
        k = self.k
        operation = self.operation
        query, key, values = self._inputs(row)
        _, next_key, _ = self._inputs(row + 1)
        self._prefetch(row + 2)
        decay, strength = self._gates(row)
        key_scale = self._inverse_norm(key)
        query_scale = k.let(self._inverse_norm(query) * operation.key_size**-0.5)
        error = multiply_add(self.recalled.get(), splat(-(decay * key_scale), _LANES), values.load(0, _LANES))
        change = k.let(error * splat(strength * key_scale, _LANES))

        result = k.register(splat(0.0, _LANES))
        self.recalled.set(splat(0.0, _LANES))
        with k.loop(operation.key_size) as line:
            decayed = self.matrix.load(line * _LANES, _LANES) * splat(decay, _LANES)
            updated = k.let(multiply_add(splat(key.load(line), _LANES), change, decayed))
            self.matrix.store(line * _LANES, updated)
            result.set(multiply_add(splat(query.load(line), _LANES), updated, result.get()))
            self.recalled.set(multiply_add(splat(next_key.load(line), _LANES), updated, self.recalled.get()))
        out = k.pointer("out", "float32") + (row * operation.out_width + k.task * _LANES)
        out.store(0, result.get() * splat(query_scale, _LANES))


def delta_rule(k: CpuKernel, isa: Isa, operation: DeltaRule) -> None:
    """Emits the gated delta rule. A task takes 32 of a row's outputs, since the columns of S are independent."""
    k.rows_per_block = ALL_ROWS
    k.tasks_per_block = operation.out_width // _LANES
    state = _DeltaSlice(k, operation)
    with k.loop(k.rows) as row:
        source, destination = _state_slots(k, row)
        with k.when(tirx.NE(source, NO_STATE)):
            state.load(row, source)
        state.update(row)
        with k.when(destination >= 0):
            state.save(destination)
