"""Starts a model's reply to a conversation. Chats and the server both ask through this."""

import time
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any

from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.decoding.options import Options
from nano.model.facade import NanoLLM
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools


@dataclass(frozen=True)
class Asker:
    """A model, with the template and the priority of whoever is asking. Any thread may use it."""

    model: NanoLLM
    template: Template
    input: Any = None
    """What the responses show as their input."""
    gives_way: bool = False
    """Whether the replies come after those that do not give way."""
    new_cache: Callable[[], KVCache] | None = None
    """With eviction, it gives the cache from which each reply goes on."""

    @property
    def is_local(self) -> bool:
        return self.model.backend.counts_tokens

    def render(self, parts: Sequence[Part], options: Options, tools: Tools = ()) -> Sized:
        template = self.template.with_thinking(options.template_thinking)
        prompt: Sized = self.model.backend.render(parts, template, True, tools)
        return prompt

    def start(self, prompt: Sized, options: Options, embed_time: float = 0.0) -> StreamingResponse:
        reply = self.model.backend.reply
        if self.new_cache:
            reply = partial(self.model.backend.local("Eviction").reply, kv_cache=self.new_cache())
        trim = self.template.spaces_replies
        return reply(
            self.model, self.input, prompt, options, embed_time=embed_time, trim=trim, gives_way=self.gives_way
        )

    def ask(self, parts: Sequence[Part], options: Options, tools: Tools = ()) -> StreamingResponse:
        started = time.perf_counter()
        prompt = self.render(parts, options, tools)
        return self.start(prompt, options, time.perf_counter() - started)
