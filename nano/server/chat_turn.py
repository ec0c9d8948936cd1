"""One turn of the web chat: a message, the reply to it, and the saving of both."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nano.backends.response import StreamingResponse
from nano.chat.history import ChatHistory
from nano.chat.message import ChatMessage
from nano.decoding.options import THINKING_TOKENS
from nano.model import NanoLLM
from nano.server.chat_store import ChatStore
from nano.server.http import picture_from_url
from nano.server.hub import Client
from nano.server.voice.speaking import SpokenReply

MAX_REPLY_TOKENS = 1024
_RECORDS_ROLE = "tool_response"
"""The role under which an answer from the records is saved. Unlike a tool's result, it directly follows a question."""


def is_from_records(messages: list[ChatMessage], index: int) -> bool:
    return 0 < index < len(messages) and (messages[index - 1].role, messages[index].role) == ("user", _RECORDS_ROLE)


def _for_model(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Leaves out the turns that the records answered. A model would imitate them, and a remote one would learn them."""
    return [
        message
        for index, message in enumerate(messages)
        if not (is_from_records(messages, index) or is_from_records(messages, index + 1))
    ]


def _latest_record_questions(messages: list[ChatMessage]) -> list[str]:
    """Returns the questions that the records have answered since the model last did, oldest first."""
    start = len(messages)
    while is_from_records(messages, start - 1):
        start -= 2
    return [message.content for message in messages[start::2] if message.type == "text"]


@dataclass
class Turn:
    """One message from a user, and the reply to it.

    Its steps run on worker threads. After a disconnect, `end` may run before the others.
    """

    store: ChatStore
    chat: str
    client: Client
    dropped_count: int
    """How many of the chat's messages, after any system prompt, no longer fit the context."""
    stopped: bool = False
    reply: StreamingResponse | None = None
    speech: SpokenReply | None = None
    heard: str | None = None
    """The start of the reply that had been spoken when the user interrupted it. Only this is kept."""
    _saved: list[ChatMessage] | None = None
    _messages: list[ChatMessage] = field(default_factory=list)
    _ended: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self) -> None:
        self.stopped = True
        if self.reply:
            self.reply.stop()

    def stop_speech(self, played: float | None = None) -> None:
        """Stops reading the reply aloud. With `played`, the reply is cut to what those seconds of its sound said."""
        speech, self.speech = self.speech, None
        if speech and played is not None:
            speech.note_played(played)
            self.heard = speech.stop()
        elif speech:
            speech.stop()

    @property
    def text(self) -> str:
        """The model's reply, as far as it is kept."""
        if self.heard is not None:
            return self.heard
        return self.reply.text if self.reply else ""

    def _load(self, is_new: bool) -> list[ChatMessage]:
        """Returns the chat's earlier messages. The file, which may hold many pictures, is read only once."""
        if self._saved is None:
            self._saved = [] if is_new else self.store.load(self.chat)
        return list(self._saved)

    def answer_from_records(
        self, answerers: list[Callable[[Sequence[str]], str | None]], is_new: bool, text: str
    ) -> str | None:
        """Returns the first answer that a feature has, and saves the chat with it. With none, it saves nothing."""
        messages = self._load(is_new)
        questions = [*_latest_record_questions(messages), text]
        answer = next(filter(None, (answerer(questions) for answerer in answerers)), None)
        with self._lock:
            if answer and not self._ended:
                self.store.check_room(self.chat)
                self.store.save(self.chat, [*messages, ChatMessage("user", text), ChatMessage(_RECORDS_ROLE, answer)])
        return answer

    def _history(
        self, model: NanoLLM, is_new: bool, text: str, images: list[str]
    ) -> tuple[ChatHistory, list[ChatMessage]]:
        """Returns what the model is shown, and all of the chat's messages. Both end with the new one."""
        history = ChatHistory(model)
        messages = self._load(is_new)
        if not _for_model(messages):
            messages = [*history, *messages]  # The model's first turn brings its system prompt.
        for url in images:
            picture = picture_from_url(url)
            picture.compact()
            messages.append(ChatMessage("user", image=picture))
        if text.strip():
            messages.append(ChatMessage("user", text))
        prompt = _for_model(messages)
        system_count = 1 if prompt[0].role == "system" else 0
        history.reset(system_prompt=False)
        for message in prompt[:system_count] + prompt[system_count + self.dropped_count :]:
            history.append(message)
        return history, messages

    def prefill(self, model: NanoLLM, is_new: bool, text: str, images: list[str]) -> StreamingResponse:
        """Starts a reply of one token, which leaves the prompt in the cache. It saves nothing."""
        history, _ = self._history(model, is_new, text, images)
        reply: StreamingResponse = history.generate(max_new_tokens=1, max_thinking_tokens=THINKING_TOKENS)
        return reply

    def begin(self, model: NanoLLM, is_new: bool, text: str, images: list[str]) -> None:
        """Starts the reply, and saves the chat with the user's message."""
        with self._lock:
            if self._ended:
                return
            self.store.check_room(self.chat)
            history, messages = self._history(model, is_new, text, images)
            max_new_tokens = min(MAX_REPLY_TOKENS, model.config.max_length // 4)
            reply = history.generate(max_new_tokens=max_new_tokens, max_thinking_tokens=THINKING_TOKENS)
            try:
                self.store.save(self.chat, messages)
            except BaseException:
                reply.stop()
                raise
            kept = set(history)
            self.dropped_count = sum(1 for message in _for_model(messages) if message not in kept)
            self.reply = reply
            self._messages = messages
            if self.stopped:
                reply.stop()

    def end(self) -> None:
        """Saves the chat with as much of the reply as has been written, or heard."""
        with self._lock:
            self._ended = True
            if self.reply:
                self.reply.join(0.5)
                if self.text or self.reply.reasoning:
                    answer = ChatMessage("bot", self.text, reasoning=self.reply.reasoning)
                    self.store.save(self.chat, [*self._messages, answer])
