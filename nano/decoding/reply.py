"""The jobs that generate a reply token by token: freely, or within a grammar."""

import logging
from abc import abstractmethod

from nano.arrays import Array
from nano.decoding.answer import Answer, Request
from nano.decoding.grammar import Constraint
from nano.decoding.sampling import Sampler, token_mask
from nano.decoding.scores import score
from nano.engines.protocol import Want
from nano.prompt.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

FUNCTION_TOKENS = 1024
"""Room for what functions add to one reply."""
_CLOSING_TOKENS = 16
"""Room for the tokens that close a thinking block."""


def thinking_budget(request: Request) -> int | None:
    """Returns how many tokens the reply may think for, or None if they count towards `max_new_tokens`.

    In a short context, the answer keeps its `max_new_tokens` or half of the room.
    """
    options = request.options
    if request.prompt.thinking is None or options.max_thinking_tokens is None:
        return None
    room = request.limits.context - len(request.prompt) - _CLOSING_TOKENS
    return min(options.max_thinking_tokens, max(room - options.max_new_tokens, room // 2, 1))


class _Sampled(Answer):
    allowed: Array | None = None
    """The mask for the next token."""

    def __init__(self, request: Request, extra_room: int = 0) -> None:
        super().__init__(request, request.options.max_new_tokens + extra_room)
        self._sampler, self._longest = Sampler(request.options, request.prompt.keys), request.options.max_new_tokens
        self._needs_logits = self._sampler.needs_logits or request.options.logprobs is not None
        self._guesses: list[int] = []
        self.response.stats.setdefault("guessed_tokens", 0)

    def guess(self, most: int) -> list[int]:
        most = min(most, self._longest - self.steps - 1, self.most_rows - len(self.rows) - 1)
        if self.request.guesser and self.steps and most > 0:
            self._guesses = self.request.guesser.guess(self.rows.keys, most)
        return self._guesses

    def plan(self, start: int, rows: int, outputs: int) -> tuple[int, Want]:
        if start + rows < len(self.rows) or not self._longest:
            return rows, Want(0)
        # The mask for a token depends on those before it, so the engine cannot apply it to guesses.
        logits = self._needs_logits or (bool(self._guesses) and self.allowed is not None)
        return rows, Want(1 + len(self._guesses), logits, self.allowed)

    def receive(self, result: Array) -> None:
        guesses, self._guesses, known, right = self._guesses, [], len(self.rows), 0
        self._choose(result[0])
        while right < len(guesses) and self.rows.keys[known:] == guesses[: right + 1]:
            if self.done or self.cancelled():
                break
            right += 1
            self._choose(result[right])
        if self.request.guesser and guesses:
            self.request.guesser.learn(len(guesses), right)
            self.response.stats["guessed_tokens"] += right
            self.rewinds = right < len(guesses)

    def _choose(self, result: Array) -> None:
        """From a row of logits, or from the engine's own choice."""
        token = self._sampler.choose(result, self.allowed) if result.ndim else int(result)
        if (alternatives := self.request.options.logprobs) is not None:
            self.response.scores.append(score(result, token, alternatives, self.request.options.temperature))
        self.count_step()
        if self.take(token, last=self.steps == self._longest or len(self.rows) + 1 == self.most_rows):
            self.done, self.reason = True, "stop"
        else:
            self.done = self.steps == self._longest or len(self.rows) == self.most_rows

    @abstractmethod
    def take(self, token: int, last: bool) -> bool:
        """Adds the token, and says whether the reply is complete. After the `last` there is no room for another."""


class FreeReply(_Sampled):
    def __init__(self, request: Request, stop_tokens: set[int], tokenizer: Vocabulary) -> None:
        self._budget = thinking_budget(request)
        thinking_room = 0 if self._budget is None else self._budget + _CLOSING_TOKENS
        super().__init__(request, thinking_room + (FUNCTION_TOKENS if request.options.functions else 0))
        self._tokenizer = tokenizer
        if request.options.min_new_tokens > 0:
            self.allowed = token_mask(request.limits.vocab_size, banned=stop_tokens)

    def take(self, token: int, last: bool) -> bool:
        return self._extend(token)

    def _extend(self, token: int) -> bool:
        before, may_stop = len(self.response.text), self.allowed is None
        if self.steps >= self.request.options.min_new_tokens:
            self.allowed = None
        if self.add([token], may_stop):
            return True
        self._apply_budget()
        if len(self.response.text) > before:
            self._call_functions()
        return False

    def _apply_budget(self) -> None:
        """Keeps thinking from counting towards `max_new_tokens`, and closes a block that has used up its budget."""
        response = self.response
        if self._budget is None or not (response.is_thinking or response.reasoning_tokens == len(response.tokens)):
            return
        self._longest = self.steps + self.request.options.max_new_tokens
        if response.is_thinking and self.steps >= self._budget:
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
        """Adds as many as fit of some tokens that the model did not choose."""
        self.add(tokens[: self.most_rows - len(self.rows)], may_stop=False)

    def _call_functions(self) -> None:
        for function in self.request.options.functions:
            result = function(self.response.text)
            if text := "" if result is None else str(result):
                self._insert(self._tokenizer.encode(text if text[0].isspace() else f" {text}", literal=True))


class ConstrainedReply(_Sampled):
    def __init__(self, request: Request, constraint: Constraint) -> None:
        super().__init__(request)
        self._constraint, self.allowed = constraint, constraint.mask()

    def take(self, token: int, last: bool) -> bool:
        self.add([token])
        if complete := self._constraint.accept(token):
            self.response.data = self._constraint.data()
        elif not last:
            self.allowed = self._constraint.mask()
        return complete
