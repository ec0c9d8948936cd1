"""What an engine asks of the place where its program runs."""

from typing import Protocol

from nano.arrays import Array
from nano.errors import ModelError
from nano.weights.program import Program


class NotFinite(ModelError):
    """A run has met NaN or an overflow. Its results are void, and the runtime is as good as before."""


class Runtime(Protocol):
    """Holds a program's named buffers on one device, and runs its routines. Offsets and counts are in elements."""

    program: Program

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None: ...

    def read(self, buffer: str, start: int, stop: int) -> Array: ...

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        """Copies from one work buffer to another of the same dtype, without going through the host."""

    def run(self, routine: str) -> None: ...

    def close(self) -> None: ...
