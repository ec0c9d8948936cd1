"""NanoLLM's two plugins for a chat, which number their channels differently."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import nano
from nano.chat.tools.loop import calls_this_turn
from nano.chat.tools.toolbox import MAX_TOOL_CALLS
from nano.decoding.options import Options
from nano.media.picture_files import names_picture
from nano.model.defaults import TEXT_MODEL
from nano_llm import model as models
from nano_llm.chat.history import ChatHistory
from nano_llm.chat.stream import StreamingResponse
from nano_llm.functions import BotFunctions
from nano_llm.options import GENERATION, SAMPLING, pick
from nano_llm.plugin import Plugin
from nano_llm.utils import load_prompts, print_table


class _Chat(Plugin):
    """Takes text, a picture, or a list of those in order. Each text gets a reply, and a picture waits for one."""

    OutputFinal = 2
    OutputWords: int
    _RESETS: tuple[str, ...]

    def __init__(self, model: Any, outputs: list[str], functions: Any, options: dict[str, Any]) -> None:
        super().__init__(**{**options, "outputs": outputs})
        if not isinstance(model, nano.NanoLLM):
            model = models.NanoLLM.from_pretrained(model or TEXT_MODEL, **options)
        self.model = model
        self.functions = functions
        self.config = model.config
        self.history = ChatHistory(model, **options)
        self.max_context_len = model.config.max_length
        self.stream: StreamingResponse | None = None
        self.print_stats = options.get("print_stats", options.get("debug"))
        self._generation = pick(options, GENERATION)
        self.add_parameters(**{name: self._generation.get(name, getattr(Options, name)) for name in SAMPLING})

    @property
    def chat_history(self) -> list[dict[str, Any]]:
        return self.history.to_list()

    @property
    def chat_tokens(self) -> int:
        return self.history.num_tokens

    @property
    def chat_state(self) -> tuple[list[dict[str, Any]], int, int]:
        return self.chat_history, self.chat_tokens, self.max_context_len

    @property
    def tool_spec(self) -> str | None:
        return getattr(self.history.template, "tool_spec", None)

    def reset(self) -> None:
        self.history.reset()

    def process(self, input: Any, **metadata: Any) -> None:
        self.set_parameters(**{name: metadata[name] for name in SAMPLING if name in metadata})
        for item in input if isinstance(input, list | tuple) else [input]:
            if item is not None and not self.interrupted:
                self._take(item)

    def _take(self, item: Any) -> None:
        history = item if isinstance(item, ChatHistory) else self.history
        if isinstance(item, str) and item.strip().lower() in self._RESETS:
            return self.reset()
        if isinstance(item, str) and not (self.model.has_vision and names_picture(item)):
            history.append("user", text=item)
        elif item is not history:
            history.append("user", item)
        if history.turn("bot") and history[-1].type == "text":
            self._converse(history)

    def _converse(self, history: ChatHistory) -> None:
        functions = self._functions()
        in_json = bool(functions) and getattr(history.template, "tool_spec", None) == "openai"
        self._reply(history, None if in_json else functions)
        while in_json and not self.interrupted and calls_this_turn(history.messages) <= MAX_TOOL_CALLS:
            if not history.run_tools(history[-1], functions):
                break
            self._reply(history, None)

    def _reply(self, history: ChatHistory, functions: Any) -> None:
        options = self._generation | {name: getattr(self, name) for name in SAMPLING} | {"functions": functions}
        reply = history.generate(**options)
        self.stream = reply
        try:
            self._on_reply_start(reply)
            unsent = ""
            for delta in reply:
                if self.interrupted:
                    reply.stop()
                self._on_delta(reply, delta)
                words, space, unsent = (unsent + delta).rpartition(" ")
                if space:
                    self.output(words + space, self.OutputWords, delta=True, partial=True)
            # The last words carry the stop token, by which programs know that even an interrupted reply is over.
            self.output(unsent, self.OutputWords, delta=True, partial=True, survives_interrupt=self.interrupted)
        finally:
            reply.stop()
            self.stream = None
        self.output(reply.text, self.OutputFinal, survives_interrupt=self.interrupted)
        if self.print_stats:
            print_table(reply.stats)

    def _functions(self) -> Any:
        return self.functions

    def _on_reply_start(self, reply: StreamingResponse) -> None:
        pass

    @abstractmethod
    def _on_delta(self, reply: StreamingResponse, delta: str) -> None: ...


class ChatQuery(_Chat):
    """NanoLLM's older chat plugin."""

    OutputToken = 0
    OutputWords = 1
    OutputStream = 3
    OutputImageEmbedding = 4
    _RESETS = ("/reset", "/clear", "reset", "clear")

    def __init__(self, model: Any = None, functions: Any = None, warmup: Any = True, **kwargs: Any) -> None:
        """A model is ready once it has loaded, so `warmup` has nothing to do."""
        super().__init__(model, ["token", "words", "final", "stream", "image_embedding"], functions, kwargs)

    def _on_reply_start(self, reply: StreamingResponse) -> None:
        self.output(copy.copy(reply), self.OutputStream)

    def _on_delta(self, reply: StreamingResponse, delta: str) -> None:
        self.output(delta, self.OutputToken)


class NanoLLM(_Chat):
    """NanoLLM's newer chat plugin. The model may call the tools of the plugins on its last channel."""

    OutputDelta = 0
    OutputPartial = 1
    OutputWords = 3
    OutputHistory = 4
    OutputTools = 5
    _RESETS = ("/reset", "/clear", "<reset>", "<clear>")

    def __init__(self, model: Any = None, api: str | None = None, quantization: Any = None, **kwargs: Any) -> None:
        options = {"use_cache": True, **kwargs, "api": api, "quantization": quantization}
        options["system_prompt"] = load_prompts(kwargs.get("system_prompt"), concat=True)
        super().__init__(model, ["delta", "partial", "final", "words", "history", "tools"], None, options)
        self.add_parameter("system_prompt", type=str, default=self.history.system_prompt)

    @property
    def system_prompt(self) -> str | None:
        return self._system_prompt

    @system_prompt.setter
    def system_prompt(self, text: str | None) -> None:
        self._system_prompt: str | None = load_prompts(text, concat=True)
        self.reset()

    @property
    def toolset(self) -> Mapping[str, Any]:
        providers = self.outputs[self.OutputTools]
        return {name: tool for plugin in providers for name, tool in getattr(plugin, "tools", {}).items()}

    @property
    def tool_docs(self) -> str:
        return BotFunctions.generate_docs(False, False, self.tool_spec or "python", self.toolset)

    def start(self) -> "NanoLLM":
        if not self._was_started:
            self.reset()  # The plugins that the system prompt refers to are connected by now.
        super().start()
        return self

    def reset(self) -> None:
        """Starts a new chat. Only the system prompt is filled in, so what users say cannot read any attribute."""
        self.history.reset(self.apply_substitutions(self._system_prompt) or False)
        self.send_history()

    def send_history(self, html: bool = True, **metadata: Any) -> None:
        if self.outputs[self.OutputHistory]:
            self.output(self.history.to_list(html=html), self.OutputHistory, **metadata)

    def process(self, input: Any, partial: bool = False, **metadata: Any) -> None:
        if isinstance(input, str) and input.lower() in ("/refresh", "<refresh>"):
            self.send_history()
        elif not partial:  # A partial input is a transcript that is still changing.
            super().process(input, **metadata)

    def _converse(self, history: ChatHistory) -> None:
        super()._converse(history)
        self.send_history()

    def _functions(self) -> Any:
        return self.toolset

    def _on_delta(self, reply: StreamingResponse, delta: str) -> None:
        self.output(delta, self.OutputDelta, delta=True, partial=True)
        self.output(reply.text, self.OutputPartial, partial=True)
        self.send_history(partial=True)
