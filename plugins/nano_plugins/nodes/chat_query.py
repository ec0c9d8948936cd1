"""A conversation with a model, as a node."""

import re
from collections.abc import Callable
from typing import Any

from nano import ChatHistory, NanoLLM
from nano.arguments import as_list
from nano.chat.tools.functions import as_tools
from nano.chat.tools.toolbox import Toolbox, check_confirm
from nano.cli.flags import TEXT_MODEL
from nano_plugins.nodes.model_node import ModelNode
from nano_plugins.nodes.ros.tool import ros_tool
from nano_vision.frame import Frame

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")


class Reset:
    """An input that starts a new chat. It is not text, so nothing that anybody says can be taken for it."""


class ChatQuery(ModelNode):
    """Takes text, a picture, a Reset, or a list of those. It replies if the last was text."""

    def __init__(
        self,
        model: str | NanoLLM = TEXT_MODEL,
        system_prompt: str | None = None,
        chat_template: str | None = None,
        drop_inputs: bool = False,
        load: dict[str, Any] | None = None,
        tools: list[Callable[..., Any]] | None = None,
        ros_tools: list[dict[str, Any]] | None = None,
        recall: bool | str = False,
        *,
        tool_choice: str | None = None,
        confirm: Callable[[str, dict[str, Any]], object] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, load, options, outputs=["delta", "sentence", "final", "tool_calls"])
        self.drop_inputs, self._chat_options = drop_inputs, (chat_template, system_prompt)
        self._tools = [*as_list(tools), *map(ros_tool, ros_tools or ())]
        Toolbox(as_tools(self._tools)).read_choice(tool_choice)  # so that a mistake shows before the model loads
        self._keywords: dict[str, Any] = {
            "recall": recall,
            "tool_choice": tool_choice,
            "confirm": check_confirm(confirm),
        }
        self.history: ChatHistory | None = None

    def open(self) -> None:
        if self.history is None:  # a restart keeps the conversation
            self.history = ChatHistory(self.model, *self._chat_options, tools=self._tools, **self._keywords)

    def process(self, input: Any, **metadata: Any) -> None:
        assert self.history is not None
        items = input if isinstance(input, list | tuple) else [input]
        for item in items:
            if isinstance(item, Reset):
                self.history.reset()
            elif isinstance(item, str):
                self.history.append("user", text=item)
            else:
                self.history.append("user", image=item.pixels if isinstance(item, Frame) else item)
        if items and isinstance(items[-1], str):
            self._reply(self.history, "".join(item for item in items if isinstance(item, str)))

    def _reply(self, history: ChatHistory, prompt: str) -> None:
        reply, pending = history.generate(**self.options), ""
        try:
            for delta in reply:
                if self.interrupted:
                    reply.stop()
                    return
                self.output(delta, "delta", partial=True)
                *sentences, pending = _SENTENCE_END.split(pending + delta)
                for sentence in filter(str.strip, sentences):
                    self.output(sentence.strip(), "sentence")
        finally:  # a call that ran has had its effect, however the reply ended
            self.output("", "delta", partial=False)
            for call in list(getattr(reply, "tool_calls", ())):
                self.output(call, "tool_calls")
        if pending.strip():
            self.output(pending.strip(), "sentence")
        details = {"scores": reply.score_records(), "reasoning": reply.reasoning, "probabilities": reply.probabilities}
        present = {name: value for name, value in details.items() if value}
        self.output(reply.text, "final", prompt=prompt, data=reply.data, finish_reason=reply.finish_reason, **present)
