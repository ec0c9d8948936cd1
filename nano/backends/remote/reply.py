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
from nano.backends.response import CUT_OFF_WHILE_THINKING, StreamingResponse
from nano.decoding.options import Options
from nano.decoding.reply_text import Detokenizer
from nano.decoding.request import FinishReason, reply_stats
from nano.errors import NanoError, RemoteError
from nano.prompt.call_text import written
from nano.prompt.thinking import ThinkingBlock, ThinkingSplitter

logger = logging.getLogger(__name__)

_FINISH_REASONS: dict[str | None, FinishReason] = {"stop": "stop", "tool_calls": "stop", "length": "length"}
_MAX_CHARACTERS = 8_000_000


class RemoteReply(StreamingResponse):
    """A reply that streams from a remote server. It has no `tokens` and no `kv_cache`.

    The server's tool calls are appended to its text, in the form in which a local model writes them.
    """

    def __init__(
        self, model: Any, inputs: Any, options: Options, endpoint: Endpoint, call: Call, is_chat: bool
    ) -> None:
        super().__init__(model, inputs, reply_text=Detokenizer.without_tokens())
        self._options = options
        self._endpoint = endpoint
        self._call = call
        self._splitter = ThinkingSplitter(ThinkingBlock() if is_chat else None)
        """Finds the thinking block of a server that leaves it in the content."""
        self._is_json_string = options.typed and options.schema is None
        """Whether the answer comes as a JSON string, which is shown only once it is whole."""
        self._answer = ""
        self._tool_call_parts: dict[int, tuple[str, str]] = {}
        """The name and the arguments so far of each tool call, by its index."""
        self._server_reason: str | None = None
        self._usage = Usage()
        self._delta_count = 0
        self._character_count = 0
        self._start_time = time.perf_counter()
        self._first_delta_time = 0.0
        self._last_delta_time = 0.0
        self._abandoned: NanoError | None = None

    def stop(self) -> None:
        super().stop()
        self._call.cancel()

    def abandon(self, error: NanoError) -> None:
        """Ends the reply with `error`."""
        self._abandoned = error
        self._call.cancel()

    def run(self, report: Callable[["RemoteReply", BaseException | None], None]) -> None:
        """Reads the reply to its end. `report` is called just before readers learn of that end."""
        reason: FinishReason
        error: BaseException | None = None
        try:
            self._read()
            reason = self._conclude()
        except Exception as failure:
            if self.stopping:
                reason = "cancelled"
            else:
                reason = "error"
                error = self._abandoned or failure
        self._record_stats()
        report(self, error)
        self.finish(reason, error)

    def _failure(self, problem: str, detail: object) -> RemoteError:
        return RemoteError(f"The server at {self._endpoint} {problem}: {self._endpoint.quote(detail)}.")

    def _read(self) -> None:
        max_events = 4 * (self._options.max_new_tokens + (self._options.max_thinking_tokens or 0)) + 1000
        with closing(self._call.events()) as events:
            for count, event in enumerate(events):
                if self.stopping:
                    raise InterruptedError  # what had arrived before the hang-up is not wanted
                try:
                    chunk = Chunk.model_validate(event)
                    for choice in chunk.choices:
                        self._add_choice(choice)
                except ValueError:
                    raise self._failure("sent an event that is not OpenAI's", event) from None
                self._usage = chunk.usage or self._usage
                if count > max_events or self._character_count > _MAX_CHARACTERS:
                    raise self._failure("does not stop", "its reply is far beyond max_new_tokens")

    def _add_choice(self, choice: Choice) -> None:
        text = choice.delta.content or choice.text or ""
        calls = choice.delta.tool_calls or []
        reasoning = choice.delta.reasoning_content or choice.delta.reasoning or ""
        self._server_reason = choice.finish_reason or self._server_reason
        if choice.logprobs and self._options.logprobs is not None and (text or not reasoning):
            self.scores += choice.logprobs.scores(self._options.logprobs)
        for call in calls:
            name, arguments = self._tool_call_parts.get(call.index, ("", ""))
            name = name or call.function.name or ""
            arguments += call.function.arguments or ""
            self._tool_call_parts[call.index] = (name, arguments)
        if text or calls or reasoning:
            self._character_count += len(text) + len(reasoning)
            self._character_count += sum(len(call.function.arguments or "") for call in calls)
            self._delta_count += 1
            self._last_delta_time = time.perf_counter()
            self._first_delta_time = self._first_delta_time or self._last_delta_time
        known = len(self._splitter.reasoning)
        answer = self._splitter.feed(text)
        if self._splitter.awaits_answer:
            self.scores.clear()
        reasoning += self._splitter.reasoning[known:]
        if reasoning:
            self.add_reasoning(reasoning)
        self._add_answer(answer)

    def _add_answer(self, text: str) -> None:
        self._answer += text
        if text and not self._is_json_string:
            self.add_text(text)

    def _conclude(self) -> FinishReason:
        """Checks a stream that has ended, adds its tool calls and typed answer, and returns why it ended."""
        self._add_answer(self._splitter.flush())
        if self._server_reason not in _FINISH_REASONS:
            raise self._failure("did not finish its reply", self._server_reason or "the stream ended early")
        if self._options.logprobs is not None and self._answer and not self.scores:
            raise self._failure("ignored an option", "it sent no logprobs")
        if _FINISH_REASONS[self._server_reason] == "length":  # whatever was cut off is neither a call nor data
            if self.reasoning and not self._answer and not self._tool_call_parts:
                logger.warning(CUT_OFF_WHILE_THINKING)
            return "length"
        for call in self._tool_call_parts.values():
            separator = "\n" if self.text else ""
            self.add_text(separator + written(*call))
        if self._options.typed:
            try:
                self.data = read_answer(self._options, self._answer)
            except (RecursionError, ValueError) as cause:
                raise self._failure("did not keep its reply to the schema, regex or choices", cause) from None
            if self._is_json_string:
                self.add_text(self.data)
        return "stop"

    def _record_stats(self) -> None:
        """Fills in `stats`, whose times include the network. A reply without usage counts each delta as a token."""
        usage = self._usage
        computed = usage.prompt_tokens - usage.cached_tokens
        output = usage.completion_tokens or self._delta_count
        prefill_time = (self._first_delta_time or time.perf_counter()) - self._start_time
        decode_time = self._last_delta_time - self._first_delta_time
        self.stats.update(reply_stats(computed, usage.cached_tokens, output, output, prefill_time, decode_time))
