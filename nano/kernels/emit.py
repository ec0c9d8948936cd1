"""Writes a TVM function statement by statement, so that a kernel reads like the loop nest it becomes.

Python loops and branches run now and unroll; `with kernel.loop(...)` and `with kernel.when(...)` run on the device.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from tvm import ir, tirx

from nano.weights.program import Buffer

Expr: TypeAlias = Any
"""A TVM expression, scalar or vector, or a Python number that stands for one."""
ALL_ROWS = 1 << 30
"""The `rows_per_block` of a kernel whose tasks each go through all the rows."""


def index(value: Expr) -> Expr:
    """Converts an index to int64. Addresses are computed in 64 bits, since a KV cache can pass 2 GB."""
    return tirx.const(value, "int64") if isinstance(value, int) else value.astype("int64")


def vector_type(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


def lanes_of(value: Expr) -> int:
    return int(str(value.ty).partition("x")[2] or 1)


def splat(value: Expr, lanes: int, dtype: str = "float32") -> Expr:
    """Broadcasts a scalar to a vector. `dtype` applies only to a Python number."""
    scalar = tirx.const(value, dtype) if isinstance(value, int | float) else value
    return scalar if lanes == 1 else tirx.Broadcast(scalar, lanes)


def cast(value: Expr, dtype: str) -> Expr:
    """Converts each lane to `dtype`."""
    return value.astype(vector_type(dtype, lanes_of(value)))


def bits_as(value: Expr, dtype: str) -> Expr:
    """Reinterprets the same bytes as lanes of `dtype`."""
    size = np.dtype(str(value.ty).partition("x")[0]).itemsize * lanes_of(value)
    return tirx.reinterpret(vector_type(dtype, size // np.dtype(dtype).itemsize), value)


def divide(value: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """Returns the quotient and the remainder of numbers that are not negative."""
    return tirx.truncdiv(value, divisor), tirx.truncmod(value, divisor)


def blocks_of(value: Expr, size: int) -> Expr:
    """Returns `value / size`, rounded up."""
    return tirx.truncdiv(value + (size - 1), size)


@dataclass(frozen=True)
class Pointer:
    """An address, counted in elements of `dtype`."""

    kernel: "Kernel"
    data: Expr
    dtype: str
    offset: Expr = 0

    def __add__(self, elements: Expr) -> "Pointer":
        return replace(self, offset=index(self.offset) + index(elements))

    def view(self, dtype: str) -> "Pointer":
        """Returns the same address with another element type. It must be aligned for that type."""
        old_size = np.dtype(self.dtype).itemsize
        new_size = np.dtype(dtype).itemsize
        start = index(self.offset)
        if old_size >= new_size:
            return replace(self, dtype=dtype, offset=start * (old_size // new_size))
        log2_ratio = (new_size // old_size).bit_length() - 1
        return replace(self, dtype=dtype, offset=start >> log2_ratio)

    def _element(self, at: Expr, lanes: int) -> tuple[Expr, list[Expr]]:
        start = index(self.offset) + index(at)
        indices = [start if lanes == 1 else tirx.Ramp(start, index(1), lanes)]
        return self.kernel.buffer(self.data, self.dtype), indices

    def load(self, at: Expr = 0, lanes: int = 1) -> Expr:
        return self.kernel.let(tirx.BufferLoad(*self._element(at, lanes)))

    def store(self, at: Expr, value: Expr) -> None:
        buffer, indices = self._element(at, lanes_of(value))
        self.kernel.emit(tirx.BufferStore(buffer, value, indices))

    def address(self, at: Expr = 0) -> Expr:
        return tirx.address_of(tirx.BufferLoad(*self._element(at, 1)))


@dataclass(frozen=True)
class Register:
    """A mutable variable, such as an accumulator in a loop."""

    kernel: "Kernel"
    buffer: Expr

    def get(self) -> Expr:
        return self.kernel.let(tirx.BufferLoad(self.buffer, [0]))

    def set(self, value: Expr) -> None:
        self.kernel.emit(tirx.BufferStore(self.buffer, value, [0]))


class Kernel:
    """A function under construction. It is split into tasks, `tasks_per_block` for every `rows_per_block` rows."""

    def __init__(self) -> None:
        self.parameters: dict[str, Expr] = {}
        self.rows_per_block = 1
        self.tasks_per_block = 1
        self.threads = 1
        self.fewest_rows = 1
        """It runs for row counts from this to `most_rows`. An operation may have a kernel for each range."""
        self.most_rows: int | None = None
        self.scratch: dict[str, Buffer] = {}
        """Parameters that are no part of the operation, but pass results between its kernels."""
        self._prologue: list[Expr] = []
        self._scopes: list[list[Expr]] = [[]]
        self._buffers: dict[tuple[str, str], Expr] = {}
        self._names = 0
        self.rows = self.let(index(self.pointer("rows", "int32").load()))

    def _name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def emit(self, statement: Expr) -> None:
        self._scopes[-1].append(statement)

    def run(self, call: Expr) -> None:
        self.emit(tirx.Evaluate(call))

    def pointer(self, name: str, dtype: str) -> Pointer:
        """Returns a pointer to the buffer that the operation calls `name`, which becomes a parameter on first use."""
        if name not in self.parameters:
            self.parameters[name] = tirx.Var(name, ir.PointerType(ir.PrimType(dtype), "global"))
        return Pointer(self, self.parameters[name], dtype)

    def _declare_view(self, name: str, address: Expr, dtype: str) -> None:
        view = tirx.decl_buffer((2**62,), dtype, self._name("view"), data_alignment=4, layout=None)
        self._buffers[name, dtype] = view
        self._prologue.append(tirx.DeclBuffer(view, data=address))

    def buffer(self, data: Expr, dtype: str) -> Expr:
        if (data.name, dtype) not in self._buffers:
            self._declare_view(data.name, data, dtype)
        return self._buffers[data.name, dtype]

    def array(self, dtype: str, size: int, scope: str = "local") -> Pointer:
        """Allocates uninitialized memory that lasts as long as the task."""
        buffer = tirx.decl_buffer((size,), dtype, self._name("array"), scope=scope, layout=None)
        self._prologue.append(tirx.AllocBuffer(buffer))
        self._buffers[buffer.name, dtype] = buffer
        return Pointer(self, buffer, dtype)

    def let(self, value: Expr) -> Expr:
        """Computes `value` here, once, however often it is used."""
        variable = tirx.Var(self._name("v"), value.ty)
        self.emit(tirx.Bind(variable, value))
        return variable

    def register(self, initial: Expr) -> Register:
        buffer = tirx.decl_buffer((1,), str(initial.ty), self._name("r"), scope="local", layout=None)
        self._prologue.append(tirx.AllocBuffer(buffer))
        register = Register(self, buffer)
        register.set(initial)
        return register

    @contextmanager
    def _nested(self, wrap: Callable[[Expr], Expr]) -> Iterator[None]:
        self._scopes.append([])
        yield
        self.emit(wrap(_sequence(self._scopes.pop())))

    @contextmanager
    def loop(self, count: Expr) -> Iterator[Expr]:
        counter = tirx.Var(self._name("i"), "int64")
        with self._nested(lambda body: tirx.For(counter, index(0), index(count), tirx.ForKind.SERIAL, body)):
            yield counter

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._nested(lambda body: tirx.IfThenElse(condition, body, None)):
            yield

    def function(self, leading: list[Expr], attributes: dict[str, Any]) -> Expr:
        body = _sequence(self._prologue + self._scopes[0])
        attrs = ir.make_node("ir.DictAttrs", **attributes, **{"tirx.noalias": True})
        return tirx.PrimFunc([*leading, *self.parameters.values()], body, attrs=attrs)


def _sequence(statements: list[Expr]) -> Expr:
    return statements[0] if len(statements) == 1 else tirx.SeqStmt(statements)
