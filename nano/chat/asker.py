"""Starts a model's reply to a conversation. Chats and the server both ask through this."""

import time
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.decoding.options import Options
from nano.model.facade import NanoLLM
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools
from nano.scheduler.job import Priority


@dataclass(frozen=True)
class Asker:
    """A model, with the template and the priority of whoever is asking. Any thread may use it."""

    model: NanoLLM
    template: Template
    input: Any = None
    """What the responses show as their input."""
    priority: Priority = Priority.HIGH
    new_cache: Callable[[], KVCache] | None = None
    """With eviction, this returns a handle on the cached rows that each reply continues."""

    @property
    def is_local(self) -> bool:
        """Whether the model runs in this process, so that its prompts' tokens can be counted."""
        return self.model.backend.counts_tokens

    def render(self, parts: Sequence[Part], options: Options, tools: Tools = ()) -> Sized:
        template = self.template.with_thinking(options.template_thinking)
        prompt: Sized = self.model.backend.render(parts, template, True, tools)
        return prompt

    def start(self, prompt: Sized, options: Options, embed_time: float = 0.0) -> StreamingResponse:
        """Starts the reply to a prompt that is already rendered."""
        return self.model.backend.reply(
            self.model,
            self.input,
            prompt,
            options,
            embed_time=embed_time,
            trim=self.template.spaces_replies,
            priority=self.priority,
            kv_cache=self.new_cache() if self.new_cache else None,
        )

    def ask(self, parts: Sequence[Part], options: Options, tools: Tools = ()) -> StreamingResponse:
        """Renders a conversation, and starts the reply to it."""
        started = time.perf_counter()
        prompt = self.render(parts, options, tools)
        return self.start(prompt, options, time.perf_counter() - started)
