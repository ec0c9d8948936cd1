"""A compiled model as data: its buffers, and for each routine the kernel launches that make it up.

The compiler writes this and the engine runs it, so it is all that the two must agree on.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

INTERFACE = 2
"""The version of this agreement. It goes up whenever an engine could no longer run an older compiler's programs."""

PAGE = 16
"""The number of rows in a page of the KV cache."""
KEY_BLOCK = 64
"""The number of keys that attention reads at a time. Page tables are padded to cover whole blocks."""
MAX_ROWS = 256
"""The most rows in a step."""
MAX_OUTPUTS = 32
"""The most rows of a step that get logits."""
MAX_TEXTS = 64
"""The most texts in one run of a bidirectional encoder."""
NO_STATE = -1
"""In place of a state's slot: the row goes on from the row before it, or the state after it is not kept."""
ZERO_STATE = -2
"""In place of a state's slot: the row is the first of its sequence."""
OUT_OF_RANGE = "out_of_range"
"""The result that a GPU's kernels set to 1 on NaN or an overflow. The first release's programs lack it."""
LIMIT_TASK_BYTES = 1 << 20
"""The bytes that one task reads, in the kernel that measures the memory's bandwidth."""
LIMIT_TASK_PRODUCTS = 1 << 24
"""The products that one task computes, in the kernel that measures a processor's peak rate."""


@dataclass(frozen=True)
class Buffer:
    """Memory that a runtime allocates for a program."""

    dtype: str
    size: int
    """The number of elements: in all, or for each page of the KV cache, entry of the page tables or state.

    Layers with a sliding window have a pool of pages of their own, which may be smaller.
    """
    per: Literal["model", "page", "table_entry", "window_page", "state"] = "model"
    role: Literal["work", "input", "result"] = "work"
    """How it is used. Inputs and results are small, and travel between host and GPU with every run."""


@dataclass(frozen=True)
class Launch:
    """One call of a kernel. Its rows are cut into blocks, and the work on each block into tasks."""

    kernel: str
    arguments: list[str]
    """The names of buffers and weights. The first is the buffer that holds the number of rows."""
    rows_per_block: int
    tasks_per_block: int
    threads: int = 1
    """The number of threads in each task, which on the GPU is a thread block."""
    fewest_rows: int = 1
    most_rows: int | None = None
    """The end of the range of rows for which it runs, a power of two. The GPU has kernels for few rows and many."""

    def serves(self, rows: int) -> bool:
        return self.fewest_rows <= rows <= (self.most_rows or rows)


@dataclass
class Program:
    """The buffers and routines of one bundle on one target."""

    buffers: dict[str, Buffer] = field(default_factory=dict)
    routines: dict[str, list[Launch]] = field(default_factory=dict)

    def sizes(self, pages: int, window_pages: int | None = None, states: int = 0) -> dict[str, int]:
        """Returns each buffer's elements. The sequences in a step have `pages` at most, and each pads its table."""
        counts = {"model": 1, "page": pages, "table_entry": pages + MAX_OUTPUTS * KEY_BLOCK // PAGE}
        counts |= {"window_page": window_pages or pages, "state": states}
        return {name: buffer.size * counts[buffer.per] for name, buffer in self.buffers.items()}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
