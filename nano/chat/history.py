"""A conversation: its replies, what stays when the context fills, and what is recalled."""

import logging
import os
import sys
import time
from dataclasses import replace
from functools import cache, partial
from typing import Any

from nano.arguments import check_integer
from nano.arrays import Array
from nano.backends.response import AttributeDict, StreamingResponse
from nano.backends.saved_cache import Unusable, is_saved_cache, restore_cache, save_cache
from nano.cache.eviction import LONGEST_SEQUENCE
from nano.chat.asker import Asker
from nano.chat.continuity import Continuity
from nano.chat.fields import start_field_reply
from nano.chat.message import ChatMessage
from nano.chat.recall.archive import MAX_RECALLED_TOKENS, Archive, Window, choose_quotes, quoted
from nano.chat.storage import SavedChat, cache_file, load_chat, save_chat
from nano.chat.tools.functions import as_tools
from nano.chat.tools.loop import ToolLoop, ToolTurn, answer_calls
from nano.chat.tools.toolbox import MAX_TOOL_CALLS, Confirm, Toolbox, check_confirm
from nano.chat.transcript import Transcript, stop_replies
from nano.chat.wrapping import Estimates, fit, system_count, wrap_start
from nano.decoding.options import Options, check_thinking
from nano.errors import InputError, unknown
from nano.files import user_path
from nano.model.facade import NanoLLM, deliver
from nano.prompt.calls import parse
from nano.prompt.rendering import Part
from nano.prompt.rows import Continuation, Rows

logger = logging.getLogger(__name__)

_OPTIONS = (
    "chat_template",
    "system_prompt",
    "wrap_tokens",
    "tools",
    "max_tool_calls",
    "tool_choice",
    "confirm",
    "recall",
    "thinking",
    "print_stats",
    "debug",
)


@cache
def _warn_of_no_thinking(model: str) -> None:
    logger.warning("The chat template of %s has no thinking, so turning it on has no effect.", model)


class ChatHistory(Transcript):
    """For one thread at a time. Several histories may share a model."""

    def __init__(
        self,
        model: NanoLLM,
        chat_template: Any = None,
        system_prompt: str | None = None,
        wrap_tokens: int | None = None,
        *,
        tools: Any = None,
        max_tool_calls: int | None = MAX_TOOL_CALLS,
        tool_choice: Any = None,
        confirm: Confirm | None = None,
        recall: bool | str = False,
        thinking: bool | None = None,
        print_stats: bool = False,
        debug: bool = False,
        **unexpected: Any,
    ) -> None:
        """When the context fills, the newest turns that fit in `wrap_tokens` stay. The default is half the context.

        With `recall`, the others are kept as text, and those that bear on a later question are quoted before it.
        `thinking`, `tool_choice` and `confirm` are the defaults for the options of `generate` that have those names.
        """
        for name in unexpected:
            raise unknown("chat option", name, _OPTIONS)
        toolbox = Toolbox(as_tools(tools), MAX_TOOL_CALLS if max_tool_calls is None else max_tool_calls)
        toolbox.read_choice(tool_choice)
        self._tool_choice, self._confirm = tool_choice, check_confirm(confirm)
        super().__init__(model, model.backend.template(chat_template), toolbox)
        self.thinking = self._prompt_thinking = check_thinking(thinking)
        self.print_stats = print_stats or debug
        self.wrap_tokens = None if wrap_tokens is None else check_integer("wrap_tokens", wrap_tokens, 1)
        self._system_prompt = self.template.system_prompt if system_prompt is None else system_prompt
        self._archive = Archive.empty(recall)
        self._estimates: Estimates | None = None
        self._continuity = Continuity(model.backend.scheduler) if model.backend.evicts else None
        self.reset()

    def _record(self, reply: StreamingResponse, message: ChatMessage) -> None:
        super()._record(reply, message)
        if self._estimates and self._last_reply == (reply, message):
            asked = quoted(self._messages[: self._messages.index(message)], self._quotes)
            self._estimates.learn(reply, asked, self._length)

    @property
    def system_prompt(self) -> str | None:
        """None leaves it to the template. Setting another starts a new chat."""
        return self._system_prompt

    @system_prompt.setter
    def system_prompt(self, text: str | None) -> None:
        if text != self._system_prompt:
            self.reset(text or False)
            self._system_prompt = text

    def add_system_prompt(self, system_prompt: str | None = None, use_cache: bool = True) -> ChatMessage | None:
        """Puts the system prompt first, in place of any that is there."""
        text = self._system_prompt if system_prompt is None else system_prompt
        message = ChatMessage("system", text, history=self) if text else None
        self._system_prompt = text
        self._messages[: system_count(self._messages)] = [message] if message else []
        return message

    def reset(
        self, system_prompt: str | bool | None = True, use_cache: bool = True, wrap_tokens: int | None = None
    ) -> None:
        """Starts afresh, or from the newest turns that fit in `wrap_tokens`.

        A string replaces the system prompt, and False leaves it out.
        """
        first = None if wrap_tokens is None else self.find_wrap_entry(wrap_tokens)
        if isinstance(system_prompt, str):
            self._system_prompt = system_prompt
        stop_replies(self._messages)
        self._archive = self._archive.plus(self._messages[: first.index]) if first else self._archive.holding([])
        self._messages[:], self._quotes = self._messages[first.index :] if first else [], {}
        self.kv_cache, backend = None, self.model.backend
        self._estimates = None if backend.counts_tokens else Estimates(backend.context)
        if system_prompt is not False:
            self.add_system_prompt()

    def save(self, path: str | os.PathLike[str], cache: bool = False) -> None:
        """With `cache`, a second file holds the KV cache, so that `load` leaves nothing to compute again."""
        save_chat(file := user_path(path), SavedChat(self._settled(), self._archive.passages, self._quotes))
        if cache:
            save_cache(self.model.backend.local("Saving the cache").scheduler, self.rows(), cache_file(file))
        elif is_saved_cache(cache_file(file)):
            cache_file(file).unlink()  # it holds the tokens of the chat that has just been replaced

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replaces the messages with a saved chat's. If that cannot be read, nothing changes."""
        saved = load_chat(user_path(path))
        messages, archive = saved.messages, self._archive.holding(saved.earlier)
        for message in messages:
            self._check(message)
            message.history = self
        stop_replies(self._messages)
        self._messages[:], self.kv_cache = messages, None
        self._archive, self._quotes = archive, saved.quotes if archive.index else {}
        if saved.earlier and not archive.index:
            logger.warning("%s has earlier turns that only recall=True (--recall) brings back.", path)
        if system_count(messages) and messages[0].type == "text":
            self._system_prompt = messages[0].content
        if is_saved_cache(cached := cache_file(user_path(path))) and self.model.backend.counts_tokens:
            try:
                restore_cache(self.model.backend.scheduler, cached)
            except Unusable as reason:
                logger.warning("%s %s, so the cache will be computed from the text.", cached, reason)

    def find_wrap_entry(self, wrap_tokens: int) -> ChatMessage | None:
        """The first message of the most turns that fit in `wrap_tokens` beside the system prompt, or of the last."""
        start = wrap_start(self._settled(), self._length, wrap_tokens)
        return None if start is None else self._messages[start]

    def _limits(
        self, options: Options, max_tokens: int | None = None, wrap_tokens: int | None = None
    ) -> tuple[int, int, int]:
        """For `fit`: the length that leaves room for a reply, what a wrap keeps, and the longest that can run."""
        context, least = self.model.backend.context, max(options.min_new_tokens, 1)
        longest = options.max_new_tokens
        if self.template.with_thinking(self._prompt_thinking).thinks:
            longest += options.max_thinking_tokens or 0
        limit, hard_limit = context - max(min(longest, context // 2), least), context - least
        wrap_tokens = wrap_tokens or self.wrap_tokens or context // 2 - self._room_for_quotes
        if self._continuity:
            limit, hard_limit = max(limit, context // 2), LONGEST_SEQUENCE
        if self._estimates:
            limit, wrap_tokens, hard_limit = self._estimates.limits(limit, wrap_tokens)
        if max_tokens is not None:
            limit = hard_limit = min(check_integer("max_tokens", max_tokens, 1), hard_limit)
        return limit, wrap_tokens, hard_limit

    @property
    def _room_for_quotes(self) -> int:
        return min(self.model.backend.context // 4, MAX_RECALLED_TOKENS) if self._archive.index else 0

    def _fit(self, limit: int, wrap_tokens: int, hard_limit: int) -> Window:
        """The messages that stay, and what is recalled beside them. Nothing changes until `_keep`."""
        if not (messages := self._settled()):
            raise InputError("The chat is empty. Append a message first.")
        archive, room = self._archive, self._room_for_quotes
        if not room or (not archive.passages and self._length(messages) <= limit):
            return Window(fit(messages, self._length, limit, wrap_tokens, hard_limit), archive)
        kept = fit(messages, self._length, limit - min(room, limit // 2), wrap_tokens, hard_limit)
        staying = set(kept)
        archive = archive.plus([message for message in messages if message not in staying])
        return Window(kept, archive, choose_quotes(archive, kept, self._quotes, self._length, limit))

    def _keep(self, window: Window) -> None:
        if dropped := len(self._messages) - len(window.messages):
            logger.info("The context is full, so %d earlier messages were dropped.", dropped)
        self._messages[:], self._archive, self._quotes = window.messages, window.archive, window.quotes
        if self.print_stats:
            print(f"[chat: {len(window.messages)} messages, {self._length(window.shown)} tokens]", file=sys.stderr)

    def embed_chat(
        self, use_cache: bool = True, max_tokens: int | None = None, wrap_tokens: int | None = None
    ) -> tuple[Array, int]:
        """The embeddings that `kv_cache` lacks, as [1, N, width], and the number of rows that it has.

        Old turns are dropped first if the chat is over `max_tokens`, which by default leaves room for a reply.
        """
        embedder = self.model.backend.local("embed_chat").embedder
        self._settled()
        self._prompt_thinking = self.thinking
        window = self._fit(*self._limits(Options.parse({}), max_tokens, wrap_tokens))
        rows = self._prompt(window.shown)
        self._keep(window)
        position = self._trim_cache(rows[:-1] if use_cache else Rows())
        embeddings = embedder.embed(rows[position:]).view(Continuation)
        embeddings.preceding = rows[:position]
        embeddings.thinking = rows.thinking
        return embeddings, position

    def generate(
        self, streaming: bool = True, *, tool_choice: Any = None, confirm: Confirm | None = None, **kwargs: Any
    ) -> Any:
        """Starts the next reply and records it. Takes the options of `NanoLLM.generate`, and returns the same.

        `tool_choice` and `confirm` take the place of the chat's own for this turn.
        """
        choice = self._toolbox.read_choice(self._tool_choice if tool_choice is None else tool_choice)
        confirm = check_confirm(confirm) or self._confirm
        if "kv_cache" in kwargs:
            raise InputError("A ChatHistory finds its own cache. Leave out kv_cache.")
        if kwargs.get("thinking") is None:
            kwargs["thinking"] = self.thinking
        options = Options.parse(kwargs, self.model.backend.sampling_defaults)
        if not options.typed:
            options = replace(options, stop_tokens=[*self.template.stop, *options.stop_tokens])
        self._settled()
        if not self.turn("bot"):
            raise InputError("There is nothing to reply to. Append a user message first.")
        if options.thinking and not self.template.can_think:
            _warn_of_no_thinking(self.model.config.name)
        self._prompt_thinking = options.template_thinking
        uses_tools = bool(self._toolbox.specs) and not options.typed
        if tool_choice is not None and choice.must_call and options.typed:
            raise InputError("No tool runs in a typed answer. Leave out tool_choice, or schema, regex and choices.")
        if uses_tools and not options.detokenize:
            raise InputError("Tool calls are read from the reply's text. Leave out detokenize=False.")
        started = time.perf_counter()
        window = self._fit(*self._limits(options))
        if self._continuity:
            self._continuity.follow(self._messages, window.messages, self.rows)
        question = window.shown[-1].content if window.shown[-1].type == "text" else None
        asker = Asker(
            self.model, self.template, question, new_cache=self._continuity.cache if self._continuity else None
        )
        response: StreamingResponse
        if uses_tools:
            as_parts = partial(self._fitting_parts, options=options)
            turn = ToolTurn(asker, self._toolbox.narrowed(choice), choice, confirm, options, as_parts)
            response = ToolLoop(turn, window.shown)
        else:
            response = self._start(asker, window.shown, options, started)
        self._keep(window)  # only now, so that a request that is refused costs no messages
        self._last_reply = response, self.append("bot", response)
        return deliver(response, options, streaming)

    def _fitting_parts(self, messages: list[ChatMessage], options: Options) -> list[Part]:
        """For a round of a turn with tools. The history is left alone, so any thread may call it."""
        if not self._continuity or options.plan:  # eviction makes room without computing the rest again
            messages = fit(messages, self._length, *self._limits(options))
        return self._parts(messages)

    def _start(self, asker: Asker, messages: list[ChatMessage], options: Options, started: float) -> StreamingResponse:
        if options.schema is not None and (by_field := start_field_reply(asker, self._parts(messages), options)):
            return by_field
        prompt = self._prompt(messages)
        return asker.start(prompt, options, time.perf_counter() - started)

    def run_tools(self, message: ChatMessage | StreamingResponse | str | None = None) -> list[AttributeDict]:
        """Runs the calls in a reply, by default the last message, and appends a `tool_response` for each."""
        messages = self._settled()
        reply = messages[-1] if message is None and messages else message
        if isinstance(reply, ChatMessage):  # what users and tools wrote is never a call
            reply = reply.content if reply.role == "bot" and reply.type == "text" else None
        elif isinstance(reply, StreamingResponse):
            reply = reply.wait().text
        if not isinstance(reply, str | None):
            raise InputError(f"run_tools takes a reply, its message or its text, not {type(reply).__name__}.")
        calls, records = parse(reply or "", specs=self._toolbox.specs).calls, []
        for result, record in answer_calls(calls, self._parts(messages), self._toolbox, self._confirm):
            self.append("tool_response", text=result)
            records += [record] if record else []
        return records
