"""Paces messages. Unlike nano's RateLimit it delays them, and drops none unless it has `drop_inputs`."""

import math
import time
from typing import Any

from nano_llm.plugin import Plugin

_POLL_SECONDS = 0.01


class RateLimit(Plugin, delivery="queued"):
    """Sends its inputs on at a steady rate, whole or in chunks."""

    rate: float | None
    chunk: int | None
    on_demand: bool

    def __init__(
        self,
        rate: float | None = None,
        chunk: int | None = None,
        drop_inputs: bool = False,
        on_demand: bool = False,
        **kwargs: Any,
    ) -> None:
        """`rate` counts messages a second, or with `chunk` their members. `on_demand` waits for idle receivers."""
        super().__init__(**{**kwargs, "outputs": "items"}, drop_inputs=drop_inputs)
        self.add_parameters(rate=rate, chunk=chunk, on_demand=on_demand)
        self._due = self._paused_until = 0.0

    def pause(self, duration: float | None = None, until: float | None = None) -> None:
        """Pauses for some seconds, up to a time of `time.perf_counter`, or with neither until `unpause`."""
        if until:
            self._paused_until = until
        elif duration:
            self._paused_until = time.perf_counter() + duration
        else:
            self._paused_until = math.inf

    def unpause(self) -> None:
        self._paused_until = 0.0

    def _must_wait(self) -> bool:
        busy = self.on_demand and not all(receiver.runner.inbox.idle for receiver in self.outputs[0])
        return busy or time.perf_counter() < max(self._due, self._paused_until)

    def process(self, input: Any, **metadata: Any) -> None:
        size = self.chunk or 0
        is_chunked = size > 0
        pieces = [input[at : at + size] for at in range(0, len(input), size)] if is_chunked else [input]
        for piece in pieces:
            while self._must_wait() and not self.interrupted:
                time.sleep(_POLL_SECONDS)
            if self.interrupted:
                return
            count = len(piece) if is_chunked else 1
            self._due = time.perf_counter() + (count / self.rate if self.rate else 0)
            self.output(piece, **{key: value for key, value in metadata.items() if key != "channel"})
