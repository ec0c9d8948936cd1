"""The job behind `NanoLLM.logits`."""

import weakref

import numpy as np

from nano.arrays import Array
from nano.device.shares import MemoryClaim
from nano.engines.protocol import OutputRequest
from nano.errors import TooLarge
from nano.prompt.rows import Rows
from nano.scheduler.job import Prefill


def _planned_array(positions: int, vocab_size: int) -> Array:
    """Returns room for the logits, which counts in the memory plan for as long as the caller keeps it."""
    claim = MemoryClaim(f"The result of logits for {positions:,} positions")
    try:
        claim.resize(positions * vocab_size * np.dtype(np.float32).itemsize)
    except TooLarge as error:
        raise TooLarge(f"{error} Pass fewer tokens, or let go of earlier results.") from None
    array = np.empty((positions, vocab_size), np.float32)
    weakref.finalize(array, claim.release)
    return array


class LogitsJob(Prefill):
    """Computes a prompt, and keeps the logits after each of its rows."""

    def __init__(self, rows: Rows, vocab_size: int) -> None:
        super().__init__(rows)
        self.logits = _planned_array(len(rows), vocab_size)
        self._filled = 0
        """How many rows have their logits. Only those may come from the cache, after a preemption."""

    @property
    def max_cached(self) -> int:
        return self._filled

    def begin(self, cached: int) -> None:
        self._filled = cached

    def plan(self, start: int, row_budget: int, output_budget: int) -> tuple[int, OutputRequest]:
        count = min(row_budget, output_budget)
        return count, OutputRequest(count, logits=True)

    def receive(self, result: Array) -> None:
        self.logits[self._filled : self._filled + len(result)] = result
        self._filled += len(result)
