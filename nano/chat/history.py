"""A conversation: its replies, what stays when the context fills, and what is recalled."""

import copy
import logging
import os
import sys
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from nano.arguments import check_integer
from nano.arrays import Array
from nano.backends.cache_file import UnusableCache, is_saved_cache
from nano.backends.embedder import ChatEmbeddings
from nano.backends.response import AttributeDict, StreamingResponse
from nano.cache.eviction import LONGEST_SEQUENCE
from nano.chat.asker import Asker
from nano.chat.evicting import EvictingCache
from nano.chat.fields import start_field_reply
from nano.chat.message import ChatMessage
from nano.chat.pictures import shelve_old_pictures
from nano.chat.prompts import ChatPrompts
from nano.chat.recall.archive import MAX_RECALLED_TOKENS, Archive, Window, choose_quotes, quoted
from nano.chat.storage import SavedChat, cache_file, load_chat, save_chat
from nano.chat.tools.functions import as_tools
from nano.chat.tools.loop import ToolLoop, ToolTurn, answer_calls
from nano.chat.tools.toolbox import MAX_TOOL_CALLS, Confirm, Toolbox, check_confirm
from nano.chat.transcript import Transcript, stop_replies
from nano.chat.wrapping import Budget, Estimates, fit, system_count, wrap_start
from nano.decoding.options import Options, check_thinking
from nano.errors import InputError, unknown
from nano.files import user_path
from nano.model.facade import NanoLLM, deliver
from nano.prompt.calls import parse
from nano.prompt.rendering import Part
from nano.prompt.rows import Rows

if TYPE_CHECKING:
    from nano.model.text_encoder import TextEncoderModel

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
    """A conversation with a model. One thread may use it at a time, and several histories may share a model."""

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
        recall: "bool | str | TextEncoderModel" = False,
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
        self._tool_choice = tool_choice
        self.confirm = check_confirm(confirm)
        super().__init__(model, model.backend.template(chat_template), toolbox)
        self.thinking = check_thinking(thinking)
        self._prompt_thinking = self.thinking
        self.print_stats = print_stats or debug
        self.wrap_tokens = None if wrap_tokens is None else check_integer("wrap_tokens", wrap_tokens, 1)
        self._system_prompt = self.template.system_prompt if system_prompt is None else system_prompt
        self._archive = Archive.empty(recall)
        self._estimates: Estimates | None = None
        self._evicting_cache: EvictingCache | None = None
        if model.backend.evicts:
            self._evicting_cache = EvictingCache(model.backend.cache_control.require("Eviction"))
        self.reset()

    def _record(self, reply: StreamingResponse, message: ChatMessage) -> None:
        super()._record(reply, message)
        if self._estimates and self._last_reply == (reply, message):
            asked = quoted(self._messages[: self._messages.index(message)], self._quotes)
            self._estimates.learn(reply, asked, self._new_prompts().length)

    @property
    def system_prompt(self) -> str | None:
        """The system prompt, or None to leave it to the template. Setting another starts a new chat."""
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
        if first:
            self._archive = self._archive.plus(self._messages[: first.index])
            del self._messages[: first.index]
        else:
            self._archive = self._archive.holding([])
            self._messages.clear()
        self._quotes = {}
        self.kv_cache = None
        backend = self.model.backend
        self._estimates = None if backend.counts_tokens else Estimates(backend.context)
        if system_prompt is not False:
            self.add_system_prompt()

    @property
    def has_tools(self) -> bool:
        return bool(self._toolbox.specs)

    def branch(self) -> "ChatHistory":
        """Returns a chat that goes on from here and leaves this one as it is. It waits for any reply."""
        branch = copy.copy(self)
        branch._messages = list(self._settled())
        branch._evicting_cache = copy.copy(self._evicting_cache)
        branch.kv_cache = None
        return branch

    def adopt(self, branch: "ChatHistory") -> None:
        """Makes a branch's messages this chat's own."""
        self._messages[:] = branch._settled()
        for message in self._messages:
            message.history = self
        self._archive = branch._archive
        self._quotes = branch._quotes
        self._evicting_cache = copy.copy(branch._evicting_cache)
        self.kv_cache = branch.kv_cache

    def save(self, path: str | os.PathLike[str], cache: bool = False) -> None:
        """Saves the chat. With `cache`, a second file holds its KV cache, so that `load` need compute nothing."""
        file = user_path(path)
        save_chat(file, SavedChat(self._settled(), self._archive.passages, self._quotes))
        if cache:
            self.model.backend.cache_control.require("Saving the cache").save(self.rows(), cache_file(file))
        elif is_saved_cache(cache_file(file)):
            cache_file(file).unlink()  # It holds the tokens of the chat that has just been replaced.

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replaces the messages with a saved chat's. If that cannot be read, nothing changes."""
        file = user_path(path)
        saved = load_chat(file)
        messages = saved.messages
        archive = self._archive.holding(saved.earlier)
        for message in messages:
            self._check(message)
            message.history = self
        stop_replies(self._messages)
        self._messages[:] = messages
        shelve_old_pictures(messages)
        self.kv_cache = None
        self._archive = archive
        self._quotes = saved.quotes if archive.index else {}
        if saved.earlier and not archive.index:
            logger.warning("%s has earlier turns that only recall=True (--recall) brings back.", path)
        if system_count(messages) and messages[0].type == "text":
            self._system_prompt = messages[0].content
        self._restore_cache(cache_file(file))

    def _restore_cache(self, file: Path) -> None:
        cache_control = self.model.backend.cache_control.provider
        if cache_control is None or not is_saved_cache(file):
            return
        try:
            cache_control.restore(file, self.rows)
        except UnusableCache as reason:
            logger.warning("%s %s, so the cache will be computed from the text.", file, reason)

    def find_wrap_entry(self, wrap_tokens: int) -> ChatMessage | None:
        """Returns the message from which the most turns fit in `wrap_tokens`, or the first of the last turn."""
        start = wrap_start(self._settled(), self._new_prompts().length, wrap_tokens)
        return None if start is None else self._messages[start]

    def _budget(self, options: Options, max_tokens: int | None = None, wrap_tokens: int | None = None) -> Budget:
        """Returns the lengths that a prompt must keep to, to leave room for a reply with these options."""
        context = self.model.backend.context
        shortest_reply = max(options.min_new_tokens, 1)
        longest_reply = options.max_new_tokens
        if self.template.with_thinking(self._prompt_thinking).thinks:
            longest_reply += options.max_thinking_tokens or 0
        limit = context - max(min(longest_reply, context // 2), shortest_reply)
        wrap_tokens = wrap_tokens or self.wrap_tokens or context // 2 - self._tokens_for_quotes

        if self._evicting_cache:
            budget = Budget(max(limit, context // 2), wrap_tokens, LONGEST_SEQUENCE)
        elif self._estimates:
            budget = self._estimates.budget(limit, wrap_tokens)
        else:
            budget = Budget(limit, wrap_tokens, context - shortest_reply)
        if max_tokens is None:
            return budget
        limit = min(check_integer("max_tokens", max_tokens, 1), budget.hard_limit)
        return Budget(limit, budget.wrap_tokens, limit)

    @property
    def _tokens_for_quotes(self) -> int:
        """The number of tokens that a prompt sets aside for recalled passages."""
        return min(self.model.backend.context // 4, MAX_RECALLED_TOKENS) if self._archive.index else 0

    def _fit(self, prompts: ChatPrompts, budget: Budget) -> Window:
        """Returns the messages that stay, and what is recalled beside them. Nothing changes until `_keep`."""
        messages = self._settled()
        if not messages:
            raise InputError("The chat is empty. Append a message first.")
        archive = self._archive
        room = self._tokens_for_quotes
        if not room or (not archive.passages and prompts.length(messages) <= budget.limit):
            return Window(fit(messages, prompts.length, budget), archive)
        kept = fit(messages, prompts.length, budget._replace(limit=budget.limit - min(room, budget.limit // 2)))
        staying = set(kept)
        archive = archive.plus([message for message in messages if message not in staying])
        return Window(kept, archive, choose_quotes(archive, kept, self._quotes, prompts.length, budget.limit))

    def _keep(self, window: Window, prompts: ChatPrompts) -> None:
        """Drops the messages that `_fit` left out."""
        dropped = len(self._messages) - len(window.messages)
        if dropped:
            logger.info("The context is full, so %d earlier messages were dropped.", dropped)
        self._messages[:] = window.messages
        self._archive = window.archive
        self._quotes = window.quotes
        if self.print_stats:
            print(f"[chat: {len(window.messages)} messages, {prompts.length(window.shown)} tokens]", file=sys.stderr)

    def embed_chat(
        self, use_cache: bool = True, max_tokens: int | None = None, wrap_tokens: int | None = None
    ) -> tuple[Array, int]:
        """Returns the embeddings that `kv_cache` lacks, as [1, N, width], and the number of rows that it has.

        Old turns are dropped first if the chat is over `max_tokens`, which by default leaves room for a reply.
        """
        embedder = self.model.backend.embeddings.require("embed_chat")
        self._settled()
        self._prompt_thinking = self.thinking
        prompts = self._new_prompts()
        window = self._fit(prompts, self._budget(Options.parse({}), max_tokens, wrap_tokens))
        rows = cast(Rows, prompts.render(window.shown))
        self._keep(window, prompts)
        position = self._trim_cache(rows[:-1] if use_cache else Rows())
        embeddings = embedder.embed(rows[position:]).view(ChatEmbeddings)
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
        confirm = check_confirm(confirm) or self.confirm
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
        prompts = self._new_prompts()
        window = self._fit(prompts, self._budget(options))
        asker = self._asker(window)
        response: StreamingResponse | None = None
        if uses_tools:
            as_parts = partial(self._fitting_parts, options=options)
            turn = ToolTurn(asker, self._toolbox.narrowed(choice), choice, confirm, options, as_parts)
            response = ToolLoop(turn, window.shown)
        elif options.schema is not None:
            response = start_field_reply(asker, prompts.parts(window.shown), options)
        if response is None:
            prompt = prompts.render(window.shown)
            response = asker.start(prompt, options, embed_time=time.perf_counter() - started)
        self._keep(window, prompts)  # This comes last, so that a request that is refused costs no messages.
        message = self.append("bot", response)
        self._last_reply = (response, message)
        return deliver(response, options, streaming)

    def _asker(self, window: Window) -> Asker:
        """Returns what starts the replies of this turn. With eviction, it first prepares the cache for the window."""
        last = window.shown[-1]
        question = last.content if last.type == "text" else None
        if self._evicting_cache is None:
            return Asker(self.model, self.template, question)
        self._evicting_cache.drop_turns(self._messages, window.messages, self.rows)
        return Asker(self.model, self.template, question, new_cache=self._evicting_cache.new_handle)

    def _fitting_parts(self, messages: list[ChatMessage], options: Options) -> list[Part]:
        """Returns the parts that fit for a round of tool calls. It changes nothing, so any thread may call it."""
        prompts = self._new_prompts()
        if not self._evicting_cache or options.plan:  # Eviction makes room by itself, except in a search.
            messages = fit(messages, prompts.length, self._budget(options))
        return prompts.parts(messages)

    def run_tools(self, message: ChatMessage | StreamingResponse | str | None = None) -> list[AttributeDict]:
        """Runs the calls in a reply, by default the last message, and appends a `tool_response` for each."""
        messages = self._settled()
        reply = messages[-1] if message is None and messages else message
        if isinstance(reply, ChatMessage):  # What users and tools wrote is never a call.
            reply = reply.content if reply.role == "bot" and reply.type == "text" else None
        elif isinstance(reply, StreamingResponse):
            reply = reply.wait().text
        if not isinstance(reply, str | None):
            raise InputError(f"run_tools takes a reply, its message or its text, not {type(reply).__name__}.")
        calls = parse(reply or "", specs=self._toolbox.specs).calls
        parts = self._new_prompts().parts(messages)
        records = []
        for result, record in answer_calls(calls, parts, self._toolbox, self.confirm):
            self.append("tool_response", text=result)
            if record:
                records.append(record)
        return records
