"""A reply as it is being generated."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from nano.arrays import to_numpy
from nano.backends.kv_cache import KVCache
from nano.decoding.reply_text import Detokenizer
from nano.decoding.request import FinishReason
from nano.decoding.scores import Token, TokenScore

logger = logging.getLogger(__name__)

CUT_OFF_WHILE_THINKING = (
    "The reply was cut off while the model was thinking, so it has no text. Raise max_new_tokens, "
    "give max_thinking_tokens, or set thinking=False (--no-thinking)."
)


class AttributeDict(dict[str, Any]):
    """A dict whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class StreamingResponse:
    """A reply that is being generated. Iterate over it for each new piece of text.

    The reply goes on whether or not anybody reads it. `add_tokens`, `add_text`, `add_reasoning` and `finish` are for
    the producer, which runs on another thread.
    """

    def __init__(
        self,
        model: Any,
        input: Any,
        *,
        kv_cache: KVCache | None = None,
        detokenize: bool = True,
        reply_text: Detokenizer | None = None,
    ) -> None:
        self.model = model
        self.input = input
        self.kv_cache = kv_cache
        self.tokens: list[int] = []
        """The reply so far, with the token that stopped it."""
        self.text = ""
        """The reply so far, without its thinking and without what stopped it."""
        self.reasoning = ""
        """The model's thinking so far, without the tags around it."""
        self.reasoning_tokens = 0
        """How many of the first `tokens` belong to the thinking block."""
        self.reasoning_truncated = False
        """Whether the thinking used up its budget, so that the model was made to answer."""
        self.scores: list[TokenScore] = []
        """With `logprobs`, this has a score for each token of the answer. A score arrives before its token's text."""
        self.stopping = False
        self.stopped = False
        self.finish_reason: FinishReason | None = None
        self.data: Any = None
        """The value of an answer to a schema, a regex or choices, once it is complete. A cut-off reply has none."""
        self.probabilities: dict[str, Any] | None = None
        """The probability of each choice, or of each value of each boolean and enum field about a picture."""
        self.tool_calls: list[AttributeDict] = []
        """The name, arguments and result of each tool call so far."""
        self.stats = AttributeDict()
        self.on_change: Callable[[], None] = lambda: None
        """This is called on the producer's thread when there is more to read, and at the end. It must not block."""
        self._yields_text = detokenize
        self._reply_text = reply_text or Detokenizer(model.detokenize)
        self._unread: deque[Any] = deque()
        self._changed = threading.Condition()
        self.error: BaseException | None = None
        """The error that ended the reply, which reading it raises."""

    def __iter__(self) -> "StreamingResponse":
        return self

    def __next__(self) -> Any:
        """Returns the next piece of text, or the next token if `detokenize` is off. Raises the reply's error."""
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self.stopped)
            if self._unread:
                return self._unread.popleft()
        raise self.error or StopIteration

    def drain(self) -> list[Any]:
        """Returns all that the iterator could return without waiting."""
        with self._changed:
            return [self._unread.popleft() for _ in range(len(self._unread))]

    @property
    def delta(self) -> str:
        """The text that the iterator has yet to return."""
        with self._changed:
            return "".join(self._unread) if self._yields_text else ""

    @property
    def eos(self) -> bool:
        """Whether the reply has ended. `finish_reason` says why."""
        return self.stopped

    @property
    def is_thinking(self) -> bool:
        """Whether the reply is inside its thinking block, or has ended there."""
        return self._reply_text.splitter.is_thinking

    @property
    def unshown_characters(self) -> int:
        """How many characters at the start of the first scored token belong to the thinking block, not to `text`."""
        return self._reply_text.splitter.skipped

    def score_records(self) -> list[dict[str, Any]]:
        """Returns `scores` as JSON data, with tokens as text. Those from a remote server have only logprobs."""

        def record(token: Token, logprob: float) -> dict[str, Any]:
            return {"token": self.model.backend.token_bytes(token).decode(errors="replace"), "logprob": logprob}

        return [
            record(score.token, score.logprob)
            | (score.metrics() if isinstance(score.token, int) else {})
            | {"top": [record(*each) for each in score.top.items()]}
            for score in self.scores
        ]

    def stop(self) -> None:
        """Asks for the reply to end after the current step."""
        self.stopping = True

    def join(self, timeout: float | None = None) -> bool:
        """Waits for the end, and says whether it came in time. Unlike `wait`, it never raises the request's error."""
        with self._changed:
            return self._changed.wait_for(lambda: self.stopped, timeout)

    def wait(self, timeout: float | None = None) -> "StreamingResponse":
        """Waits for the end of the reply. Raises the request's error, or TimeoutError."""
        if not self.join(timeout):
            raise TimeoutError(f"The reply did not end within {timeout} s.")
        if self.error:
            raise self.error
        return self

    def add_tokens(self, tokens: Any, detokenize: bool = True, event: bool = False, *, may_stop: bool = True) -> bool:
        """Adds tokens, and returns whether the reply has reached a stop. `event` is NanoLLM's, and is ignored."""
        ids = tokens if isinstance(tokens, list) else to_numpy(tokens).ravel().tolist()
        with self._changed:
            for token in ids:
                self.tokens.append(token)
                if not self._yields_text:
                    self._unread.append(token)
                if detokenize:
                    self._add_token_text(token, may_stop)
            self._changed.notify_all()
        self.on_change()
        return self._reply_text.stopped

    def add_text(self, text: str) -> None:
        """Adds to the text, for a producer that has no tokens."""
        with self._changed:
            self._add_text(text)
            self._changed.notify_all()
        self.on_change()

    def add_reasoning(self, text: str) -> None:
        """Adds to the reasoning, for a producer that has no tokens."""
        with self._changed:
            self.reasoning += text
        self.on_change()

    def finish(self, reason: FinishReason, error: BaseException | None = None) -> None:
        """Ends the reply, and releases any text that was held back."""
        with self._changed:
            self._add_text(self._reply_text.flush())
            self._update_reasoning()
            if self.is_thinking:
                self.reasoning_tokens = len(self.tokens)
                self.scores.clear()
                if reason == "length":
                    logger.warning(CUT_OFF_WHILE_THINKING)
            self.finish_reason = "stop" if self._reply_text.stopped and not error else reason
            if isinstance(error, StopIteration):  # A reader would take it for the end of the reply.
                error = RuntimeError("A function raised StopIteration.")
            self.error = error
            self.stopped = True
            self._changed.notify_all()
        self.on_change()

    def _add_token_text(self, token: int, may_stop: bool) -> None:
        text = self._reply_text.add(token, may_stop)
        self._update_reasoning()
        if self._reply_text.was_thinking:
            self.reasoning_tokens = len(self.tokens)
            self.scores.clear()
        self._add_text(text)

    def _update_reasoning(self) -> None:
        self.reasoning = self._reply_text.splitter.reasoning or self.reasoning

    def _add_text(self, text: str) -> None:
        self.text += text
        if text and self._yields_text:
            self._unread.append(text)
