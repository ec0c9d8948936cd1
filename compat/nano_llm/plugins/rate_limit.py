"""Paces messages. Unlike nano's RateLimit it delays them, and drops none unless it has `drop_inputs`."""

import math
import time
from typing import Any

import nano
from nano_llm.plugin import Plugin

_POLL_SECONDS = 0.01
_HIGHEST_SPEED = 16
_SOUND_LEAD_SECONDS = 0.1
"""How early a chunk of sound is sent, so that a speaker never runs out between two."""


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
        """`rate` counts messages a second, or with `chunk` their members. `on_demand` waits for idle receivers.

        For chunks of sound, a rate under 16 is a speed, where 1 is real time.
        """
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

    def pause_duration(self) -> float:
        return max(self._paused_until - time.perf_counter(), 0)

    def is_paused(self) -> bool:
        return self.pause_duration() > 0

    def _must_wait(self, lead: float) -> bool:
        busy = self.on_demand and not all(receiver.runner.inbox.idle for receiver in self.outputs[0])
        return busy or time.perf_counter() < max(self._due - lead, self._paused_until)

    def process(self, input: Any, **metadata: Any) -> None:
        metadata.pop("channel", None)
        if input is None:  # A VADFilter's turn has ended.
            nano.Plugin.output(self, None, **metadata)
            return
        size = self.chunk or 0
        is_chunked = size > 0
        is_sound = is_chunked and bool(metadata.get("sample_rate"))
        rate = self.rate
        if is_sound and rate and rate < _HIGHEST_SPEED:
            rate *= metadata["sample_rate"]
        pieces = [input[at : at + size] for at in range(0, len(input), size)] if is_chunked else [input]
        for piece in pieces:
            while self._must_wait(_SOUND_LEAD_SECONDS if is_sound else 0) and not self.interrupted:
                time.sleep(_POLL_SECONDS)
            if self.interrupted:
                return
            count = len(piece) if is_chunked else 1
            self._due = max(self._due, time.perf_counter()) + (count / rate if rate else 0)
            self.output(piece, **metadata)
