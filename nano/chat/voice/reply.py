"""`Reply`, the answer to one question, which is written on a branch of the chat so that it can be thrown away."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nano.backends.response import StreamingResponse
from nano.chat.history import ChatHistory
from nano.chat.tools.loop import ToolLoop
from nano.chat.voice.delivery import Delivery
from nano.chat.voice.events import Asked
from nano.chat.voice.scene import Scene, View
from nano.chat.wrapping import system_count

SYSTEM_PROMPT = "You are Nano, a voice assistant. Answer in one short sentence."
REPLY_TOKENS = 80
"""The longest reply by default, which takes about twenty seconds to say."""
NO_PICTURE = "I have no picture from the camera. "
"""This is said first while the camera is lost, since the model would describe a scene all the same."""
_MARGIN_WORDS = 2
"""How far the voice may be beyond the estimate of what was heard."""
_WHOLE_SENTENCES = re.compile(r".*(?:[^\d\s][.!?]+[\"')]*(?=\s)|[\u3002\uff01\uff1f\n])", re.DOTALL)


class Reply:
    """A reply that may be written and synthesized at any time, but sounds and runs tools only while it is *released*.

    Any thread may use `hold`, `release` and `played`. All else belongs to the conversation's.
    """

    def __init__(
        self,
        question: Asked,
        chat: ChatHistory,
        view: View,
        scene: Scene,
        options: Mapping[str, Any],
        make_delivery: Callable[[], Delivery | None],
        on_change: Callable[[], None],
    ) -> None:
        """`chat` is a branch that this reply may change."""
        self.question = question
        self.text = ""
        """The text that is to be said, so far."""
        self.has_acted = False
        """Whether a tool has been allowed to run."""
        self._chat = chat
        self._changed = threading.Condition()
        self._is_released = False
        self._is_stopped = False
        self._is_written = False
        self._hidden = scene.hide_earlier(chat)
        self.scene = replace(scene, hidden=len(self._hidden))
        self._frame = None if view.frame is None else chat.append("user", image=view.frame)
        self._preface = NO_PICTURE if view.is_lost else ""
        chat.append("user", text=question.text)
        self.response: StreamingResponse = chat.generate(confirm=self._confirm, **options)
        self.response.on_change = on_change
        self._delivery = make_delivery()

    def _confirm(self, name: str, arguments: dict[str, Any]) -> bool:
        """Keeps a tool from running until the turn is certain, and while the person speaks."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_released or self._is_stopped)
            if self._is_stopped:
                return False
            self.has_acted = True
        return self._chat.confirm is None or bool(self._chat.confirm(name, arguments))

    def release(self) -> None:
        with self._changed:
            if not self._is_released and not self._is_stopped:
                self._is_released = True
                self._changed.notify_all()
                if self._delivery:
                    self._delivery.play()

    def hold(self) -> None:
        """Silences it at once, until `release`."""
        with self._changed:
            if self._is_released and self._delivery:
                self._delivery.stop()
            self._is_released = False

    def stop(self) -> None:
        """Ends it for good. A tool that is running finishes."""
        self.response.stop()
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
            if self._delivery:
                self._delivery.stop()

    def update(self) -> None:
        """Passes what the model has written on to `text` and to the voice."""
        if self._is_written:
            return
        has_ended = self.response.stopped
        written = self.response.text
        if self.response.finish_reason != "stop" or not has_ended:
            # The length limit may yet cut a later sentence off, and half of one is better left unsaid.
            whole = _WHOLE_SENTENCES.match(written)
            written = whole[0] if whole else written
        new = (self._preface + written)[len(self.text) :]
        self.text += new
        with self._changed:
            self._is_written = has_ended
            if self._delivery:
                self._delivery.feed(new)
                if has_ended:
                    self._delivery.finish()

    @property
    def is_written(self) -> bool:
        return self._is_written

    @property
    def is_over(self) -> bool:
        """Whether it has been written and said in full, or as far as it can be."""
        with self._changed:
            return self._is_written and (self._delivery is None or self._delivery.is_done)

    @property
    def voice_error(self) -> Exception | None:
        with self._changed:
            return self._delivery.error if self._delivery else None

    @property
    def heard(self) -> str:
        """The text that has reached the person, once the reply is held or stopped. Without a voice it was read."""
        with self._changed:
            return self._delivery.heard if self._delivery and not self._delivery.error else self.text

    @property
    def played(self) -> str:
        """The text that may have been played when the reply was held. It is empty if the reply was over by then."""
        with self._changed:
            heard = self._delivery.heard if self._delivery and not self.is_over else ""
        return heard and " ".join(self.text.split()[: len(heard.split()) + _MARGIN_WORDS])

    @property
    def has_had_effect(self) -> bool:
        return self.has_acted or bool(self.heard.strip())

    def chat_with(self, said: str) -> ChatHistory:
        """Returns a branch that ends with this turn, without its frame and with only `said` as its reply."""
        chat = self._chat.branch()
        if self.response.finish_reason != "error":
            chat.pop()
        said = said[len(self._preface) :]
        if isinstance(self.response, ToolLoop):  # Words from before a call are stored with the call.
            said = said[len(self.response.text) - len(self.response.answer) :]
        chat.append("bot", text=said)
        if self._frame:
            del chat[self._frame]
        first = system_count(chat.messages)
        chat.messages[first:first] = self._hidden
        return chat
