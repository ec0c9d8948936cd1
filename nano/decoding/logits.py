"""The job behind `NanoLLM.logits`."""

from nano.arrays import Array
from nano.decoding.reply_size import planned_array
from nano.engines.protocol import OutputRequest
from nano.prompt.rows import Rows
from nano.scheduler.job import Prefill


class LogitsJob(Prefill):
    """Computes a prompt, and keeps the logits after each of its rows."""

    def __init__(self, rows: Rows, vocab_size: int) -> None:
        super().__init__(rows)
        self.logits = planned_array(f"The result of logits for {len(rows):,} positions", len(rows), vocab_size)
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
