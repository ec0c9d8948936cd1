"""What all jobs that write a reply have in common: their request, their statistics and their end."""

import logging
import time

from nano.decoding.request import FinishReason, Request, reply_stats
from nano.scheduler.job import Job

logger = logging.getLogger(__name__)


class ReplyJob(Job):
    """A job whose rows are a prompt followed by the tokens that it adds to a response."""

    def __init__(self, request: Request, max_tokens: int) -> None:
        self.request = request
        self.response = request.response
        self.rows = request.prompt[:]  # It adds to this copy.
        self.max_rows = min(len(request.prompt) + max_tokens, request.limits.context)
        self.priority = request.priority
        self.salt = request.salt
        self.pinned = request.pinned
        self.chosen_tokens = 0
        """How many times the model has chosen a token. Inserted tokens do not count, and accepted drafts do."""
        self.reason: FinishReason = "length"
        self.thinking_job: ReplyJob | None = None
        """The job that generated the reply's thinking block, if another did. It keeps the reply's statistics."""
        self._cached = 0
        self._encoding_seconds = 0.0
        self._began_at = 0.0
        self._first_step_at = 0.0
        self._last_step_at = 0.0

    @property
    def max_cached(self) -> int:
        return len(self.rows) - 1  # The last row is computed again, for its logits.

    def cancelled(self) -> bool:
        return self.response.stopping

    def begin(self, cached: int) -> None:
        if self._began_at:  # It was preempted, and the rows that it lost meanwhile do not count as cached.
            self._cached = min(self._cached, cached)
            return
        self._cached = cached
        self._began_at = time.perf_counter()
        if cached < self.request.edited_rows - 1:
            logger.warning("An edited KV cache lost its pages to another request. Its remaining tokens are recomputed.")

    def count_encoding(self, seconds: float) -> None:
        if not self.chosen_tokens:
            self._encoding_seconds += seconds

    def count_chosen_token(self) -> None:
        self.chosen_tokens += 1
        self._last_step_at = time.perf_counter()
        self._first_step_at = self._first_step_at or self._last_step_at

    def add(self, tokens: list[int], may_stop: bool = True) -> bool:
        """Adds tokens to the rows and to the response. Returns whether the reply has reached a stop."""
        self.rows.keys.extend(tokens)
        return self.response.add_tokens(tokens, may_stop=may_stop)

    def finish(self, error: BaseException | None) -> None:
        if self.thinking_job:
            self.thinking_job._count_answer(self)
            self.thinking_job._write_stats()
        else:
            self._write_stats()
        if error:
            self.request.on_end("error", error)
        elif self.cancelled() and not self.done:
            self.request.on_end("cancelled", None)
        else:
            self.request.on_end(self.reason, None)

    def _count_answer(self, answer: "ReplyJob") -> None:
        """Adds the steps of the job that wrote the answer after this job's thinking."""
        self.chosen_tokens = min(self.chosen_tokens + answer.chosen_tokens, len(self.response.tokens))
        self._last_step_at = answer._last_step_at or self._last_step_at

    def _write_stats(self) -> None:
        computed = 0
        prefill_time = 0.0
        if self._began_at:
            computed = len(self.request.prompt) - self._cached
            prefill_ended_at = self._first_step_at or time.perf_counter()
            prefill_time = prefill_ended_at - self._began_at - self._encoding_seconds
        decode_time = self._last_step_at - self._first_step_at
        stats = self.response.stats
        stats["embed_time"] += self._encoding_seconds
        stats.update(
            reply_stats(
                computed, self._cached, len(self.response.tokens), self.chosen_tokens, prefill_time, decode_time
            )
        )
