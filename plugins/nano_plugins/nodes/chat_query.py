"""A conversation with a model, as a node."""

import logging
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from PIL import Image

from nano import ChatHistory, NanoLLM, StreamingResponse, Video
from nano.arguments import as_list
from nano.chat.message import ChatMessage
from nano.chat.pictures import surplus_pictures, unasked_pictures
from nano.chat.prompts import ChatPrompts
from nano.chat.tools.functions import as_tools
from nano.chat.tools.toolbox import Toolbox, check_confirm
from nano.media.pictures import Picture
from nano.model.defaults import TEXT_MODEL
from nano_plugins.nodes.event_fields import TEXT_FIELDS, Fields, reply_fields
from nano_plugins.nodes.frame_window import FrameClip
from nano_plugins.nodes.model_node import ModelNode
from nano_plugins.nodes.ros.tool import ros_tool
from nano_vision.frame import Frame

logger = logging.getLogger(__name__)

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")

PictureInput = Picture | Image.Image | np.ndarray | bytes | Path
"""The forms of a picture, other than a frame, that a chat takes."""


class Reset:
    """An input that starts a new chat. It is not text, so nothing that anybody says can be taken for it."""


@dataclass(eq=False)
class _SpokenReply:
    """A reply whose receiver may say that only its start was heard."""

    reply: StreamingResponse
    message: ChatMessage
    is_cut: bool = False

    def keep_only(self, heard: str, history: ChatHistory) -> None:
        """Cuts the reply's message to what was heard. Only the first call counts."""
        self.reply.join()
        if self.is_cut or self.message.role != "bot" or self.message not in history.messages:
            return
        self.is_cut = True
        # The reply may also have text from before a tool call, which is in another message.
        earlier = len(self.reply.text) - len(self.message.content)
        self.message.content = self.message.content[: max(len(heard) - earlier, 0)]
        before = self.message.prev
        if not self.message.content and before and before.role == "user":
            del history[self.message]


class ChatQuery(
    ModelNode,
    accepts=str | Frame | list | Reset | tuple | PictureInput | Video,
    produces={"delta": str, "sentence": str, "final": str, "tool_calls": dict},
):
    """Keeps a chat. It takes text, a picture, a clip, a Reset, or a list of those, and replies if the last was text."""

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
        self.drop_inputs = drop_inputs
        self._tools = [*as_list(tools), *map(ros_tool, ros_tools or ())]
        Toolbox(as_tools(self._tools)).read_choice(tool_choice)  # A mistake shows before the model loads.
        self._chat_options: dict[str, Any] = {
            "chat_template": chat_template,
            "system_prompt": system_prompt,
            "recall": recall,
            "tool_choice": tool_choice,
            "confirm": check_confirm(confirm),
        }
        self.history: ChatHistory | None = None
        self._windows: WeakValueDictionary[str, Video] = WeakValueDictionary()
        """Each camera's latest clip from a `FrameWindow`."""
        self._has_dropped_pictures = False
        self._cuts: deque[tuple[_SpokenReply, str]] = deque()
        """The replies that were cut short while they were spoken, each with what was heard. Any thread adds to it."""

    def largest_frame_side(self) -> int | None:
        if self.is_remote or self.history is None:
            return None
        embedder = self.model.backend.embeddings.provider
        return embedder.pictures.max_side if embedder and embedder.pictures else 0

    def event_fields(self, output: str) -> Fields:
        if output == "tool_calls":
            return None
        if output == "final":
            return TEXT_FIELDS | {"data": {}} | reply_fields(self.options, self.is_remote)
        return TEXT_FIELDS

    def open(self) -> None:
        if self.history is None:  # A restart keeps the conversation.
            self.history = ChatHistory(self.model, tools=self._tools, **self._chat_options)

    def process(self, input: Any, **metadata: Any) -> None:
        assert self.history is not None
        while self._cuts:
            spoken, heard = self._cuts.popleft()
            spoken.keep_only(heard, self.history)
        if isinstance(input, FrameClip):
            input = self._replace_window(self.history, input)
        items = input if isinstance(input, list | tuple) else [input]
        if items and all(isinstance(item, str) for item in items):
            self._drop_surplus_pictures(self.history, [ChatMessage("user", text) for text in items])
        try:
            self._take(self.history, items)
        finally:
            if not all(isinstance(item, str | Reset) for item in items):
                self._drop_surplus_pictures(self.history, [])

    def _replace_window(self, history: ChatHistory, window: FrameClip) -> Video:
        """Returns a camera's window as a clip, and drops its last one unless that has been asked about."""
        camera = window[0].camera
        earlier = self._windows.get(camera)
        for message in unasked_pictures(history.messages):
            if message.value is earlier:
                history.messages.remove(message)
        self._windows[camera] = clip = window.as_video()
        return clip

    def _take(self, history: ChatHistory, items: Sequence[Any]) -> None:
        for item in items:
            if isinstance(item, Reset):
                history.reset()
            elif isinstance(item, str):
                history.append("user", text=item)
            elif isinstance(item, Video):
                history.append("user", video=item)
            else:
                history.append("user", image=item.pixels if isinstance(item, Frame) else item)
        if items and isinstance(items[-1], str):
            self._reply(history, "".join(item for item in items if isinstance(item, str)))

    def _drop_surplus_pictures(self, history: ChatHistory, question: list[ChatMessage]) -> None:
        """Drops the oldest pictures, so that a camera can send frames for as long as nobody asks anything."""
        backend = self.model.backend
        prompts = ChatPrompts(backend, history.template, Toolbox(as_tools(self._tools)), history.thinking)
        surplus = surplus_pictures(history.messages, lambda kept: prompts.length([*kept, *question]), backend.context)
        for message in surplus:
            history.messages.remove(message)
        if surplus and not self._has_dropped_pictures:
            self._has_dropped_pictures = True
            logger.warning("%s gets more pictures than a chat can hold, so it keeps only the newest.", self.name)

    def _reply(self, history: ChatHistory, prompt: str) -> None:
        reply = history.generate(**self.options)
        spoken = _SpokenReply(reply, history[-1])

        def on_cut(heard: str) -> None:
            self._cuts.append((spoken, heard))

        pending = ""
        try:
            for delta in reply:
                if self.interrupted:
                    reply.stop()
                    return
                self.output(delta, "delta", partial=True, on_cut=on_cut)
                *sentences, pending = _SENTENCE_END.split(pending + delta)
                for sentence in filter(str.strip, sentences):
                    self.output(sentence.strip(), "sentence")
        finally:  # However the reply ended, its line must end, and a call that ran has had its effect.
            cut: dict[str, Any] = {"on_cut": on_cut} if self.interrupted else {}  # No earlier piece may have arrived.
            self.output("", "delta", partial=False, survives_interrupt=True, **cut)
            for call in list(getattr(reply, "tool_calls", ())):
                self.output(call, "tool_calls", survives_interrupt=True)
        if pending.strip():
            self.output(pending.strip(), "sentence")
        details = {"scores": reply.score_records(), "reasoning": reply.reasoning, "probabilities": reply.probabilities}
        present = {name: value for name, value in details.items() if value}
        self.output(reply.text, "final", prompt=prompt, data=reply.data, finish_reason=reply.finish_reason, **present)
