"""The jobs that generate a reply token by token: freely, or within a grammar."""

import logging
from abc import abstractmethod

from nano.arrays import Array
from nano.decoding.grammar import Constraint
from nano.decoding.reply_job import ReplyJob
from nano.decoding.request import Request
from nano.decoding.sampling import Sampler, token_mask
from nano.decoding.scores import score
from nano.engines.protocol import OutputRequest
from nano.prompt.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

FUNCTION_TOKENS = 1024
"""The room for what a caller's functions insert into one reply."""
_CLOSING_TOKENS = 16
"""The room for the tokens that close a thinking block."""


def thinking_budget(request: Request) -> int | None:
    """Returns how many tokens the reply may think for, or None if they count towards `max_new_tokens`.

    In a short context, the answer keeps its `max_new_tokens` or half of the room.
    """
    options = request.options
    if request.prompt.thinking is None or options.max_thinking_tokens is None:
        return None
    room = request.limits.context - len(request.prompt) - _CLOSING_TOKENS
    return min(options.max_thinking_tokens, max(room - options.max_new_tokens, room // 2, 1))


class _TokenJob(ReplyJob):
    """Chooses one token from each row of results. With speculation, a step also has rows for some draft tokens."""

    allowed: Array | None = None
    """The mask of the tokens that may come next, or None for all."""

    def __init__(self, request: Request, extra_room: int = 0) -> None:
        """`extra_room` is for tokens that do not count towards `max_new_tokens`."""
        super().__init__(request, request.options.max_new_tokens + extra_room)
        self._sampler = Sampler(request.options, request.prompt.keys)
        self._max_chosen = request.options.max_new_tokens
        self._needs_logits = self._sampler.needs_logits or request.options.logprobs is not None
        self._drafts: list[int] = []
        self.response.stats.setdefault("guessed_tokens", 0)

    def propose(self, limit: int) -> list[int]:
        limit = min(limit, self._max_chosen - self.chosen_tokens - 1, self.max_rows - len(self.rows) - 1)
        self._drafts = []
        if self.request.proposer and self.chosen_tokens and limit > 0:
            self._drafts = self.request.proposer.propose(self.rows.keys, limit, self.ask_draft_head)
        return self._drafts

    def plan(self, start: int, row_budget: int, output_budget: int) -> tuple[int, OutputRequest]:
        reaches_last_row = start + row_budget == len(self.rows)
        if not reaches_last_row or not self._max_chosen:
            return row_budget, OutputRequest(0)
        # The engine has one mask for a whole chunk, but the mask changes from token to token.
        masks_on_host = bool(self._drafts) and self.allowed is not None
        return row_budget, OutputRequest(1 + len(self._drafts), self._needs_logits or masks_on_host, self.allowed)

    def receive(self, result: Array) -> None:
        """Chooses the next token. While the reply matches the drafts, their rows give the tokens after it too."""
        drafts_start = len(self.rows)
        self._choose(result[0])
        accepted = 0
        while accepted < len(self._drafts) and self.rows.keys[drafts_start:] == self._drafts[: accepted + 1]:
            if self.done or self.cancelled():
                break
            accepted += 1
            self._choose(result[accepted])
        if self.request.proposer and self._drafts:
            self.request.proposer.learn(len(self._drafts), accepted)
            self.response.stats["guessed_tokens"] += accepted
            self.rewrote_rows = accepted < len(self._drafts)

    def _choose(self, result: Array) -> None:
        """Adds one token, given either a row of logits or the engine's own argmax."""
        options = self.request.options
        token = self._sampler.choose(result, self.allowed) if result.ndim else int(result)
        if options.logprobs is not None:
            self.response.scores.append(score(result, token, options.logprobs, options.temperature))
        self.count_chosen_token()
        is_last = self.chosen_tokens == self._max_chosen or len(self.rows) + 1 == self.max_rows
        if self.accept(token, is_last):
            self.done = True
            self.reason = "stop"
        else:
            self.done = self.chosen_tokens == self._max_chosen or len(self.rows) == self.max_rows

    @abstractmethod
    def accept(self, token: int, is_last: bool) -> bool:
        """Adds the token, and returns whether the reply is complete. `is_last` says that no other will fit."""


class FreeTextJob(_TokenJob):
    """Generates text until a stop. It limits the model's thinking, and inserts what the caller's functions return."""

    def __init__(self, request: Request, stop_tokens: set[int], tokenizer: Vocabulary) -> None:
        self._budget = thinking_budget(request)
        thinking_room = 0 if self._budget is None else self._budget + _CLOSING_TOKENS
        function_room = FUNCTION_TOKENS if request.options.functions else 0
        super().__init__(request, thinking_room + function_room)
        self._tokenizer = tokenizer
        if request.options.min_new_tokens > 0:
            self.allowed = token_mask(request.limits.vocab_size, banned=stop_tokens)

    def accept(self, token: int, is_last: bool) -> bool:
        return self._add_chosen(token)

    def _add_chosen(self, token: int) -> bool:
        """Adds the model's token and any that must be inserted after it. Returns whether the reply has stopped."""
        text_length = len(self.response.text)
        may_stop = self.allowed is None  # Until `min_new_tokens`, a mask bans the stop tokens.
        if self.chosen_tokens >= self.request.options.min_new_tokens:
            self.allowed = None
        if self.add([token], may_stop):
            return True
        self._apply_budget()
        if len(self.response.text) > text_length:
            self._call_functions()
        return False

    def _apply_budget(self) -> None:
        """Keeps thinking from counting towards `max_new_tokens`, and closes a block that has used up its budget."""
        response = self.response
        has_only_thought = response.is_thinking or response.reasoning_tokens == len(response.tokens)
        if self._budget is None or not has_only_thought:
            return
        self._max_chosen = self.chosen_tokens + self.request.options.max_new_tokens
        if response.is_thinking and self.chosen_tokens >= self._budget:
            logger.info("The thinking reached its budget of %d tokens, so the model must answer now.", self._budget)
            response.reasoning_truncated = True
            self._close_block()

    def _close_block(self) -> None:
        assert self.request.prompt.thinking
        self._insert(self._tokenizer.encode("\n" + self.request.prompt.thinking.tags.closing))
        self._add_separator()

    def _add_separator(self) -> None:
        assert self.request.prompt.thinking
        self._insert(self._tokenizer.encode(self.request.prompt.thinking.tags.separator))

    def _insert(self, tokens: list[int]) -> None:
        """Adds tokens that the model did not choose, as far as they fit."""
        self.add(tokens[: self.max_rows - len(self.rows)], may_stop=False)

    def _call_functions(self) -> None:
        for function in self.request.options.functions:
            result = function(self.response.text)
            text = "" if result is None else str(result)
            if text:
                self._insert(self._tokenizer.encode(text if text[0].isspace() else f" {text}", literal=True))


class ConstrainedJob(_TokenJob):
    """Generates a reply that follows a JSON Schema or a regular expression."""

    def __init__(self, request: Request, constraint: Constraint) -> None:
        super().__init__(request)
        self._constraint = constraint
        self.allowed = constraint.mask()

    def accept(self, token: int, is_last: bool) -> bool:
        self.add([token])
        is_complete = self._constraint.accept(token)
        if is_complete:
            self.response.data = self._constraint.data()
        elif not is_last:
            self.allowed = self._constraint.mask()
        return is_complete
