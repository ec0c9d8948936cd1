"""Records operations as the launches of a program, and collects the kernels that they need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nano.kernels.operations import Operation
from nano.weights.program import OUT_OF_RANGE, Buffer, Launch, Program

if TYPE_CHECKING:
    from nano.kernels.emit import Kernel

Lowering = Callable[[Operation], list["Kernel"]]
"""A target's function that returns the kernels which, run in order, carry out an operation."""


class Trace:
    """A program under construction, with the operations and kernels behind its launches."""

    def __init__(self, lower: Lowering | None = None, kv_dtype: str = "float16") -> None:
        """Without `lower`, it records buffers and operations only. `kv_dtype` is that of a decoder's KV cache."""
        self.kv_dtype = kv_dtype
        self.program = Program()
        self.kernels: dict[str, Kernel] = {}
        self.operations: dict[str, list[tuple[Operation, dict[str, str]]]] = {}
        """For each routine, its operations and their buffers."""
        self._lower = lower
        self._kernel_names: dict[Operation, list[str]] = {}

    def declare(self, name: str, buffer: Buffer) -> str:
        """Adds a buffer and returns its name. One that several layers declare gets the largest of their sizes."""
        declared = self.program.buffers.get(name)
        if declared is None or buffer.size > declared.size:
            self.program.buffers[name] = buffer
        return name

    def routine(self, name: str, rows: str) -> "Routine":
        """Starts or continues a routine. The buffer `rows` holds the number of rows for what is added."""
        self.declare(rows, Buffer("int32", 1, role="input"))
        return Routine(self, name, rows)

    def add(self, routine: str, operation: Operation, buffers: dict[str, str]) -> None:
        self.operations.setdefault(routine, []).append((operation, buffers))
        names = self._kernels_for(operation)
        for name in names:
            kernel = self.kernels[name]
            # An operation's kernels share their scratch buffers, which are named after the first kernel.
            scratch = {key: self.declare(f"{names[0]}.{key}", buffer) for key, buffer in kernel.scratch.items()}
            if OUT_OF_RANGE in kernel.parameters:  # all kernels share this one
                scratch[OUT_OF_RANGE] = self.declare(OUT_OF_RANGE, Buffer("int32", 1, role="result"))
            launch = Launch(
                name,
                [(buffers | scratch)[parameter] for parameter in kernel.parameters],
                kernel.rows_per_block,
                kernel.tasks_per_block,
                kernel.threads,
                kernel.fewest_rows,
                kernel.most_rows,
            )
            self.program.routines.setdefault(routine, []).append(launch)

    def _kernels_for(self, operation: Operation) -> list[str]:
        """Returns the names of an operation's kernels. Equal operations are lowered once."""
        if not self._lower:
            return []
        if operation not in self._kernel_names:
            stem = type(operation).__name__.lower()
            numbered = enumerate(self._lower(operation), len(self.kernels))
            named = {f"{stem}_{number}": kernel for number, kernel in numbered}
            self.kernels |= named
            self._kernel_names[operation] = list(named)
        return self._kernel_names[operation]


@dataclass(frozen=True)
class Routine:
    """A place to add operations: a routine of a trace, and the buffer that holds their number of rows."""

    trace: Trace
    name: str
    rows: str

    def add(self, operation: Operation, **buffers: str) -> None:
        """Appends an operation. Buffers that its kernels have no use for, such as an absent bias, are left out."""
        self.trace.add(self.name, operation, {**buffers, "rows": self.rows})
