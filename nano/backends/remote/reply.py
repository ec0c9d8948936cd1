"""A remote server's reply, read on a thread of its own."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from nano.backends.remote.call import Call
from nano.backends.remote.chunks import Choice, Chunk, Usage
from nano.backends.remote.endpoint import Endpoint
from nano.backends.remote.typed import read_answer
from nano.backends.response import CUT_OFF_WHILE_THINKING, FinishReason, StreamingResponse, statistics
from nano.decoding.options import Options
from nano.decoding.reply_text import ReplyText
from nano.errors import NanoError, RemoteError
from nano.prompt.call_text import written
from nano.prompt.thinking import ThinkingBlock, ThinkingSplitter

logger = logging.getLogger(__name__)

_ENDINGS: dict[str | None, FinishReason] = {"stop": "stop", "tool_calls": "stop", "length": "length"}
_MOST_CHARACTERS = 8_000_000


class RemoteReply(StreamingResponse):
    """It has no `tokens` and no `kv_cache`. The server's tool calls join its text, as a local model writes them."""

    def __init__(
        self, model: Any, inputs: Any, options: Options, endpoint: Endpoint, call: Call, is_chat: bool
    ) -> None:
        super().__init__(model, inputs, reply_text=ReplyText.without_tokens())
        self._options, self._endpoint, self._call = options, endpoint, call
        self._splitter = ThinkingSplitter(ThinkingBlock() if is_chat else None)
        """Finds the thinking block of a server that leaves it in the content."""
        self._quoted = options.typed and options.schema is None
        """Whether the answer comes as a JSON string, which is shown only once it is whole."""
        self._received, self._calls = "", dict[int, tuple[str, str]]()
        self._ending: str | None = None
        self._usage, self._pieces, self._characters = Usage(), 0, 0
        self._began, self._first_piece, self._last_piece = time.perf_counter(), 0.0, 0.0
        self._abandoned: NanoError | None = None

    def stop(self) -> None:
        super().stop()
        self._call.cancel()

    def abandon(self, error: NanoError) -> None:
        self._abandoned = error
        self._call.cancel()

    def run(self, report: Callable[["RemoteReply", BaseException | None], None]) -> None:
        """`report` is called just before readers learn of the end."""
        reason: FinishReason
        try:
            self._read()
            reason, error = self._conclude(), None
        except Exception as failure:
            reason, error = ("cancelled", None) if self.stopping else ("error", self._abandoned or failure)
        self._count()
        report(self, error)
        self.finish(reason, error)

    def _failure(self, problem: str, detail: object) -> RemoteError:
        return RemoteError(f"The server at {self._endpoint} {problem}: {self._endpoint.quote(detail)}.")

    def _read(self) -> None:
        most_events = 4 * (self._options.max_new_tokens + (self._options.max_thinking_tokens or 0)) + 1000
        with closing(self._call.events()) as events:
            for count, event in enumerate(events):
                if self.stopping:
                    raise InterruptedError  # what had arrived before the hang-up is not wanted
                try:
                    chunk = Chunk.model_validate(event)
                    for choice in chunk.choices:
                        self._take(choice)
                except ValueError:
                    raise self._failure("sent an event that is not OpenAI's", event) from None
                self._usage = chunk.usage or self._usage
                if count > most_events or self._characters > _MOST_CHARACTERS:
                    raise self._failure("does not stop", "its reply is far beyond max_new_tokens")

    def _take(self, choice: Choice) -> None:
        text, calls = choice.delta.content or choice.text or "", choice.delta.tool_calls or []
        reasoning = choice.delta.reasoning_content or choice.delta.reasoning or ""
        self._ending = choice.finish_reason or self._ending
        if choice.logprobs and self._options.logprobs is not None and (text or not reasoning):
            self.scores += choice.logprobs.scores(self._options.logprobs)
        for call in calls:
            name, arguments = self._calls.get(call.index, ("", ""))
            self._calls[call.index] = name or call.function.name or "", arguments + (call.function.arguments or "")
        if text or calls or reasoning:
            self._characters += len(text) + len(reasoning) + sum(len(call.function.arguments or "") for call in calls)
            self._pieces, self._last_piece = self._pieces + 1, time.perf_counter()
            self._first_piece = self._first_piece or self._last_piece
        known = len(self._splitter.reasoning)
        answer = self._splitter.feed(text)
        if self._splitter.awaits_answer:
            self.scores.clear()
        if reasoning := reasoning + self._splitter.reasoning[known:]:
            self.add_reasoning(reasoning)
        self._add_answer(answer)

    def _add_answer(self, text: str) -> None:
        self._received += text
        if text and not self._quoted:
            self.add_text(text)

    def _conclude(self) -> FinishReason:
        self._add_answer(self._splitter.flush())
        if self._ending not in _ENDINGS:
            raise self._failure("did not finish its reply", self._ending or "the stream ended early")
        if self._options.logprobs is not None and self._received and not self.scores:
            raise self._failure("ignored an option", "it sent no logprobs")
        if _ENDINGS[self._ending] == "length":  # whatever was cut off is neither a call nor data
            if self.reasoning and not self._received and not self._calls:
                logger.warning(CUT_OFF_WHILE_THINKING)
            return "length"
        for call in self._calls.values():
            self.add_text("\n" * bool(self.text) + written(*call))
        if self._options.typed:
            try:
                self.data = read_answer(self._options, self._received)
            except (RecursionError, ValueError) as cause:
                raise self._failure("did not keep its reply to the schema, regex or choices", cause) from None
            if self._quoted:
                self.add_text(self.data)
        return "stop"

    def _count(self) -> None:
        """The times include the network. A reply that ended early has no usage, so its pieces stand for tokens."""
        usage = self._usage
        computed, output = usage.prompt_tokens - usage.cached_tokens, usage.completion_tokens or self._pieces
        prefill_time = (self._first_piece or time.perf_counter()) - self._began
        self.stats.update(
            statistics(
                computed, usage.cached_tokens, output, output, prefill_time, self._last_piece - self._first_piece
            )
        )
