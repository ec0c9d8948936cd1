"""The job that lets a model think freely before a typed answer."""

from collections.abc import Callable
from dataclasses import replace

from nano.decoding.reply_job import ReplyJob
from nano.decoding.request import Request
from nano.decoding.token_jobs import FreeTextJob
from nano.prompt.rows import Rows
from nano.prompt.vocabulary import Vocabulary


class ThinkingJob(FreeTextJob):
    """Generates the thinking block, and then hands its response to the job that generates the typed answer.

    That job's prompt ends with the block, whose rows it finds in the cache.
    """

    def __init__(
        self, request: Request, ends: set[int], tokenizer: Vocabulary, start_answer: Callable[[Request, ReplyJob], None]
    ) -> None:
        super().__init__(request, ends, tokenizer)
        self._ends = ends
        self._start_answer = start_answer

    def _add_chosen(self, token: int) -> bool:
        if token in self._ends:  # The model would end its turn without an answer.
            self._close_block()
        else:
            self.add([token])
            self._apply_budget()
        return not self.response.is_thinking

    def _add_separator(self) -> None:
        """Adds nothing, since `finish` adds the separator however the block was closed."""

    def finish(self, error: BaseException | None) -> None:
        # The end of the block is not the end of the reply.
        self.done = False
        self.reason = "length"
        if error or self.cancelled() or self.response.is_thinking:
            return super().finish(error)
        try:
            request = self._answer_request()
            if request:
                return self._start_answer(request, self)
        except BaseException as failure:  # The reader must get it.
            error = failure
        return super().finish(error)

    def _answer_request(self) -> Request | None:
        """Returns the request for the answer, or None if the thinking has left no room for one."""
        request = self.request
        options = request.options
        assert request.prompt.thinking
        separator = self._tokenizer.encode(request.prompt.thinking.tags.separator)
        prompt = self.rows + Rows(separator)
        remaining = options.max_new_tokens - (self.chosen_tokens if options.max_thinking_tokens is None else 0)
        if remaining <= 0 or len(prompt) >= request.limits.context:
            return None
        self.response.add_tokens(separator, detokenize=False)
        return replace(request, prompt=prompt, options=replace(options, max_new_tokens=remaining))
