"""What every kind of reply has in common: its request, its statistics and its end."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from nano.backends.kv_cache import KVCache
from nano.backends.response import AttributeDict, FinishReason, StreamingResponse, statistics
from nano.decoding.options import Options
from nano.decoding.speculation import Guesser
from nano.engines.protocol import Limits
from nano.prompt.rows import Rows
from nano.scheduler.job import Job

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    prompt: Rows
    options: Options
    limits: Limits
    response: StreamingResponse
    kv_cache: KVCache
    """Acquired by the caller, and released when the reply ends. A failure leaves it as it was."""
    report: Callable[[AttributeDict], None]
    gives_way: bool
    guesser: Guesser | None = None
    earlier: "Answer | None" = None
    """The job that generated this reply's thinking block. It keeps the statistics, and ends the response."""


class Answer(Job):
    def __init__(self, request: Request, longest: int) -> None:
        self.request, self.response = request, request.response
        self.rows, self.lineage = request.prompt[:], request.kv_cache.lineage
        self.most_rows = min(len(request.prompt) + longest, request.limits.context)
        self.steps, self.gives_way = 0, request.gives_way
        self.reason: FinishReason = "length"
        self._cached = 0
        self._began = self._first_step = self._last_step = 0.0

    @property
    def reusable(self) -> int:
        return len(self.rows) - 1  # the last row is computed again, for its logits

    def cancelled(self) -> bool:
        return self.response.stopping

    def begin(self, cached: int) -> None:
        if self._began:  # after a preemption, rows that had to be computed after all no longer count as cached
            self._cached = min(self._cached, cached)
            return
        self._cached, self._began = cached, time.perf_counter()
        if self.lineage and cached < len(self.request.kv_cache) - 1:
            logger.warning("An edited KV cache lost its pages to another request. Its remaining tokens are recomputed.")

    def count_step(self) -> None:
        self.steps += 1
        self._last_step = time.perf_counter()
        self._first_step = self._first_step or self._last_step

    def add(self, tokens: list[int], may_stop: bool = True) -> bool:
        """Whether the reply has reached a stop."""
        self.rows.keys.extend(tokens)
        return self.response.add_tokens(tokens, may_stop=may_stop)

    def finish(self, error: BaseException | None) -> None:
        first = self.request.earlier or self
        if first is not self:
            first.steps = min(first.steps + self.steps, len(self.response.tokens))
            first.done, first.reason = self.done, self.reason
            first._last_step = self._last_step or first._last_step
        first._end_response(error)

    def _end_response(self, error: BaseException | None) -> None:
        now, prompt = time.perf_counter(), self.request.prompt
        computed = len(prompt) - self._cached if self._began else 0
        prefill_time = (self._first_step or now) - (self._began or now)
        output, decode_time = len(self.response.tokens), self._last_step - self._first_step
        self.response.stats.update(statistics(computed, self._cached, output, self.steps, prefill_time, decode_time))
        self.request.report(self.response.stats)
        if error is None:
            self.request.kv_cache.rows = prompt + Rows(self.response.tokens)
        reason = "error" if error else "cancelled" if self.cancelled() and not self.done else self.reason
        self.response.finish(reason, error)
        self.request.kv_cache.release()
