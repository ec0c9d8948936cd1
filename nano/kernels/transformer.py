"""The buffers of one component, and the norms and matrix products that its layers and heads are traced from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from nano.architectures.spec import Activation, Attention, Stack
from nano.arrays import ceil_div, round_up
from nano.kernels import operations as op
from nano.kernels.trace import Routine, Trace
from nano.weights.layout import TILE, MatrixFormat
from nano.weights.program import KEY_BLOCK, PAGE, Buffer

Matrices = Mapping[str, MatrixFormat]


@dataclass(frozen=True)
class OutputProjection:
    """The matrix product with which a part of a layer ends. The caller traces it, and decides where its result goes."""

    matrix: str
    operand: str
    bias: bool


class Transformer:
    """Declares a component's buffers, which are all named `<name>.<buffer>`, and adds operations on them to routines.

    Where a method takes a `consumer`, that is the matrix for which its result is made into an operand.
    """

    def __init__(
        self, trace: Trace, name: str, stack: Stack, matrices: Matrices, capacity: int, kv_dtype: str = "float16"
    ) -> None:
        """`capacity` is the most rows that one run may have."""
        self.trace = trace
        self.name = name
        self.stack = stack
        self.matrices = matrices
        self.capacity = capacity
        self.kv_dtype = kv_dtype
        self.width = round_up(stack.width, TILE)
        self.x = self.per_row("x", "float32", self.width)
        """The residual stream."""
        self.operand = self.for_operand("operand", self.width)
        self.ids = self.input("ids")
        self.slots = self.input("slots")
        self.visible = self.input("visible")
        self.table_starts = self.input("table_starts")
        self.own_at = 0
        """Where the rows' own places start in `visible`, once `let_rows_see_ahead` has made room for them."""
        self.tables = f"{name}.tables"
        self.positions = self.input("positions", capacity * stack.coordinates)
        self.paged_caches: dict[str, Attention] | None = None
        """Each attention layer's own KV cache, if this is set to a dict. Otherwise the layers share one."""
        self.score_routine: Routine | None = None
        """If set, each layer's attention to the pages in `<name>.entries` is added up in `<name>.attention`."""
        self.rounds_attention = False
        """Whether its attention may be in 8 bits. Each of its rows must then see all the others."""
        self.encoder: Transformer | None = None
        """The component whose rows its cross-attention reads, if it has any."""
        self.layer_inputs = ""
        """The buffer in which each row has an embedding for each layer, if the layers have input gates."""

    def let_rows_see_ahead(self) -> None:
        """Doubles `visible`, so that a sliding window or a position bias knows the place of a row that sees ahead."""
        self.own_at = self.capacity
        self.input("visible", 2 * self.capacity)

    def buffer(self, name: str, buffer: Buffer) -> str:
        return self.trace.declare(f"{self.name}.{name}", buffer)

    def per_row(self, name: str, dtype: str, width: int = 1) -> str:
        return self.buffer(name, Buffer(dtype, self.capacity * width))

    def input(self, name: str, size: int | None = None) -> str:
        """Declares integers that the engine writes before a run: by default, one for each row."""
        return self.buffer(name, Buffer("int32", size or self.capacity, role="input"))

    def for_operand(self, name: str, width: int, rows: int | None = None) -> str:
        return self.buffer(name, Buffer("uint8", op.operand_bytes(rows or self.capacity, width)))

    def heads(self, attention: Attention) -> op.Heads:
        size = attention.padded_head_dim
        rounded = self.rounds_attention and size.bit_count() == 1
        return op.Heads(attention.heads, attention.kv_heads, size, attention.head_dim, self.kv_dtype, rounded=rounded)

    def kv_cache(self, layer: str, attention: Attention) -> str:
        """Declares where a layer keeps its keys and values.

        If no sequence is ever continued, no layer reads its keys again, and one set of pages serves all the layers.
        """
        heads = self.heads(attention)
        if attention.shares is not None:
            layer = f"{self.name}.{attention.shares}"
        if self.paged_caches is None:
            pages_in_whole_blocks = round_up(self.capacity, KEY_BLOCK) // PAGE
            self.input("tables", pages_in_whole_blocks)
            pages = pages_in_whole_blocks if heads.rounded else ceil_div(self.capacity, PAGE)
            is_read_later = any(layer == f"{self.name}.{each.shares}" for each in self.stack.attentions)
            owner = layer if is_read_later else self.name
            return self.trace.declare(f"{owner}.cache", Buffer("uint16", pages * heads.page_size))
        buffer = Buffer("uint16", heads.page_size, per="window_page" if attention.window else "page")
        cache = self.trace.declare(f"{layer}.cache", buffer)
        self.paged_caches.setdefault(cache, attention)
        return cache

    def addresses(self, name: str, attention: Attention) -> str:
        """Returns an input that holds pages or slots, as they are numbered in the pool of that attention."""
        if self.paged_caches is None or not attention.window:
            return f"{self.name}.{name}"
        return self.buffer(f"window_{name}", self.trace.program.buffers[f"{self.name}.{name}"])

    def read_residual(self, run: Routine, norm: str | None, *consumers: str) -> list[str]:
        """Makes the input of a part of a layer from the residual stream, and returns each matrix's operand.

        The first is in `operand`, and matrices that take the same kind share one.
        """
        operands: dict[object, str] = {}
        kinds = [each if self.matrices[each].ordered else self.matrices[each].bits for each in consumers]
        for kind, consumer in zip(kinds, consumers, strict=True):
            if kind in operands:
                continue
            operands[kind] = self.for_operand(f"operand{len(operands)}", self.width) if operands else self.operand
            if norm is None or self.stack.norm.follows:
                self.prepare(run, self.x, consumer, operands[kind])
            else:
                self.normalize(run, norm, operands[kind], consumer)
        return [operands[kind] for kind in kinds]

    def gate(
        self,
        run: Routine,
        x: str,
        gate: str,
        activation: Activation | Literal["sigmoid"],
        consumer: str,
        part: str = "",
    ) -> str:
        """Multiplies `x` by the activation of `gate`, and returns the operand. `part` chooses one layer's of `x`."""
        width = self.matrices[consumer].columns
        operand = self.for_operand("operand", width)
        parts = len(self.stack.layers) if part else 1
        with self._output_for(run, consumer, operand) as (bits, result):
            run.add(op.Gate(width, activation, bits, parts), x=x, gate=gate, part=part, out=result)
        return operand

    def prepare(self, run: Routine, x: str, consumer: str, out: str) -> None:
        """Makes the activation `x` into an operand."""
        form = self.matrices[consumer]
        run.add(op.Prepare(form.columns, form.bits, form.ordered), x=x, order=f"{consumer}.order", out=out)

    @contextmanager
    def _output_for(self, run: Routine, consumer: str | None, out: str) -> Iterator[tuple[int | None, str]]:
        """Yields the operand bits and the buffer with which an operation must write its result for `consumer`.

        A matrix with ordered columns needs an activation first, which a step of its own then reorders into `out`.
        """
        if consumer is None:
            yield None, out
        elif not self.matrices[consumer].ordered:
            yield self.matrices[consumer].bits, out
        else:
            columns = self.matrices[consumer].columns
            unordered = self.per_row(f"unordered{columns}", "float32", columns)
            yield None, unordered
            self.prepare(run, unordered, consumer, out)

    def normalize(
        self, run: Routine, norm: str, out: str, consumer: str | None, selected: str = "", x: str = "", width: int = 0
    ) -> None:
        """Normalizes `x`, which is by default the residual stream. `selected` is a buffer that lists the rows."""
        kind = self.stack.norm
        with self._output_for(run, consumer, out) as (bits, result):
            operation = op.Normalize(kind.kind, width or self.stack.width, kind.eps, bits, gather=bool(selected))
            run.add(operation, x=x or self.x, weight=norm, bias=f"{norm}.bias", selected=selected, out=result)

    def linear(self, run: Routine, matrix: str, x: str, out: str, bias: bool = False, accumulate: bool = False) -> None:
        operation = op.Linear(self.matrices[matrix], bias, accumulate)
        run.add(operation, x=x, matrix=matrix, bias=f"{matrix}.bias", out=out)

    def up_project(
        self,
        run: Routine,
        matrix: str,
        x: str,
        consumer: str | None,
        out: str,
        bias: bool,
        activation: Activation,
        gated: bool,
    ) -> None:
        """Adds the first half of an MLP: a matrix product and its activation."""
        with self._output_for(run, consumer, out) as (bits, result):
            operation = op.UpProjection(self.matrices[matrix], bias, activation, gated, bits)
            run.add(operation, x=x, matrix=matrix, bias=f"{matrix}.bias", out=result)

    def lookup(self, run: Routine, table: str, ids: str, out: str, accumulate: bool = False, scale: float = 1) -> None:
        """Looks up rows of the component's matrix `<name>.<table>`."""
        table = f"{self.name}.{table}"
        run.add(op.Lookup(self.matrices[table], accumulate, float(scale)), ids=ids, table=table, out=out)
