"""One response that takes several replies of the model, such as a question for each field or a round of tool calls."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable

from nano.backends.response import StreamingResponse
from nano.decoding.reply_text import Detokenizer
from nano.decoding.request import FinishReason

_SUMMED_STATS = (
    "embed_time",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "prefill_time",
    "decode_time",
    "guessed_tokens",
)


class StagedResponse(StreamingResponse, ABC):
    """Runs its stages on a thread of its own, so that waiting between them delays no other request.

    The caller starts the first reply, and so gets at once the error of a request that cannot run.
    """

    def __init__(self, first: StreamingResponse) -> None:
        super().__init__(first.model, first.input, kv_cache=first.kv_cache, reply_text=Detokenizer.without_tokens())
        self.stats.update(dict.fromkeys((*_SUMMED_STATS, "prefill_rate", "decode_rate"), 0))
        self._current = first
        self._thread = threading.Thread(target=self._serve, name="nano-stages", daemon=True)
        self._thread.start()

    @abstractmethod
    def _run(self, first: StreamingResponse) -> FinishReason:
        """Runs the stages, and returns why the response has ended."""

    def stop(self) -> None:
        super().stop()
        self._current.stop()

    def _serve(self) -> None:
        try:
            reason = self._run(self._current)
        except BaseException as error:  # Even SystemExit from a tool must reach the reader.
            self._current.stop()
            self.finish("error", error)
        else:
            self.finish(reason)

    def _follow(self, reply: StreamingResponse, show: Callable[[str], None] = lambda piece: None) -> StreamingResponse:
        """Waits for a stage's reply, passes on its reasoning, and calls `show` with each piece of its text."""
        self._current = reply
        if self.stopping:  # stop() may have reached only the reply before this one.
            reply.stop()
        reply.on_change = self._reasoning_relay(reply)
        for piece in reply:
            show(piece)
        reply.on_change()  # The producer's last call may come after the reply has ended.
        reply.on_change = lambda: None  # The relay refers to the reply, and that cycle would keep its pictures alive.
        self.kv_cache = reply.kv_cache
        self.reasoning_tokens += reply.reasoning_tokens
        self.reasoning_truncated |= reply.reasoning_truncated
        self._add_stats(reply)
        return reply

    def _reasoning_relay(self, reply: StreamingResponse) -> Callable[[], None]:
        """Returns a function that adds what is new in the reply's reasoning, since its iterator gives only text."""
        relayed = 0

        def relay() -> None:
            nonlocal relayed
            with self._changed:
                new = reply.reasoning[relayed:]
                if new:
                    separator = "\n\n" if self.reasoning and not relayed else ""
                    self.add_reasoning(separator + new)
                    relayed += len(new)

        return relay

    def _add_stats(self, reply: StreamingResponse) -> None:
        stats = self.stats
        for name in _SUMMED_STATS:
            stats[name] += reply.stats.get(name, 0)
        stats["prefill_rate"] = stats.input_tokens / stats.prefill_time if stats.prefill_time else 0.0
        stats["decode_rate"] = reply.stats.decode_rate or stats.decode_rate
