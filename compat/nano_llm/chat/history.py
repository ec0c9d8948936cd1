"""NanoLLM's `ChatHistory`, on top of nano's."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import nano
from nano.arrays import Array
from nano.chat.message import role_name
from nano.chat.tools.loop import calls_this_turn
from nano_llm.chat.stream import StreamingResponse, deliver, without_ending
from nano_llm.chat.templates import resolve_template
from nano_llm.functions import generation_options, run_json_calls
from nano_llm.options import pick
from nano_llm.uncovered import SPEECH, NotCovered

_CONTENT = ("text", "image", "tokens", "embedding")


class _Reply(nano.ChatMessage):
    """A bot message that a program fills in as the reply streams.

    It drops a stop token at the end of its text, since the template adds one and there would be two.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "content" and isinstance(value, str):
            value = without_ending(value)
        if name not in ("tokens", "cached"):  # Programs set these, but nano works them out itself.
            super().__setattr__(name, value)


class ChatHistory(nano.ChatHistory):
    """A history that takes NanoLLM's templates and replies that end in a stop token, and ignores unknown keywords."""

    def __init__(
        self, model: nano.NanoLLM, chat_template: Any = None, system_prompt: str | None = None, **kwargs: Any
    ) -> None:
        if model.backend.counts_tokens:  # a remote server has its own template
            chat_template = partial(resolve_template, chat_template, model.config.name)
        super().__init__(model, chat_template, system_prompt, **pick(kwargs, ("wrap_tokens", "print_stats", "debug")))

    def append(self, role: Any = "user", msg: Any = None, **kwargs: Any) -> nano.ChatMessage:
        if "audio" in kwargs:
            raise NotCovered("audio message", SPEECH)
        content = pick(kwargs, _CONTENT)
        text = content.get("text", msg)
        if isinstance(text, StreamingResponse):
            return super().append(role, text.reply)
        if isinstance(text, str) and role_name(role) == "bot":
            return super().append(_Reply(role, text))
        message = super().append(role, msg, **content)
        if message.role == "bot" and isinstance(message.value, str):  # The reply was given as a ChatMessage.
            message.content = without_ending(message.value)
        return message

    def embed_chat(
        self, use_cache: Any = True, max_tokens: int | None = None, wrap_tokens: int | None = None, **kwargs: Any
    ) -> tuple[Array, int]:
        return super().embed_chat(bool(use_cache), max_tokens, wrap_tokens)

    def generate(self, streaming: bool = True, **kwargs: Any) -> Any:
        options = generation_options(kwargs)
        return deliver(super().generate(**options), streaming, options)

    def run_tools(  # type: ignore[override]
        self, message: Any, tools: Mapping[str, Any] | None = None, append: bool = True
    ) -> str | None:
        """Runs the JSON calls in a reply, and returns their results, or None. `tools` defaults to `BotFunctions()`."""
        if isinstance(message, nano.ChatMessage):  # Text from a user or a tool is never run as a call.
            message = message.content if message.role == "bot" else ""
        text = message.wait().text if isinstance(message, StreamingResponse) else message
        results = run_json_calls(text, self.template, tools, calls_this_turn(self.messages))
        if append:
            for result in results:
                self.append("tool_response", text=result)
        return "\n".join(results) or None
